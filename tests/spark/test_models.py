"""Models learn from many parts what they learn from one. None of this starts Spark."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys.core import storage
from recsys.data.attributes import Attributes
from recsys.data.crowd import Crowd
from recsys.data.dataset import Dataset
from recsys.data.generate import planted
from recsys.data.generate_events import click_stream, grocer
from recsys.data.rows import DAY
from recsys.data.split import SplitSettings
from recsys.models import companions
from recsys.models.base import Context
from recsys.models.popular import popularity
from recsys.models.registry import model_class, model_names, model_settings
from recsys.models.trained import train
from recsys.reading.questions import Questions
from recsys.reading.settings import InputSettings
from recsys.reading.writing import events_table
from recsys.serving.roles import Models
from recsys.serving.rules import Rules
from recsys.serving.server import ListServer
from recsys.serving.tables import plain
from recsys.spark import holding, reading, spread, support, training
from recsys.spark.companions import bought_together
from recsys.spark.experiment import SpreadExperiment
from recsys.spark.sample import Sample
from recsys.spark.serving import StoredServer
from recsys.spark.settings import SparkSettings
from recsys.spark.spread import Spread
from tests.spark.conftest import both_ways

RATED = planted(250, 120, 5000, genres=4).ratings.to_table().to_pandas().drop(columns="count")
CLICKS, ORDERS = (
    events_table(world.events, slice(None)).to_pandas()
    for world in (click_stream(300, 80), grocer(120, 40, weeks=10))
)


@pytest.fixture(scope="module")
def worlds(machine, tmp_path_factory):
    frames = {"rated": RATED, "clicks": CLICKS, "orders": ORDERS}
    return {
        name: both_ways(machine, tmp_path_factory.mktemp(name), rows)[:2]
        for name, rows in frames.items()
    }


def all_scores(model, data):
    user, item = np.indices((data.n_users, data.n_items), np.int32).reshape(2, -1)
    return model.scores(data.history()).at(user, item)


def assert_alike(ours, theirs, data, tolerance=1e-4):
    found, wanted = all_scores(ours, data), all_scores(theirs, data)
    assert np.nanstd(wanted) > 0
    np.testing.assert_allclose(found, wanted, atol=tolerance * np.nanmax(np.abs(wanted)))


def test_the_listed_models_are_those_that_add_up():
    ours = [name for name in model_names() if model_class(name).__module__.startswith("recsys.")]
    assert {name for name in ours if model_class(name).adds_up} == set(support.MODELS)


@pytest.mark.parametrize("world", ["rated", "clicks"])
@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("popular", {}),
        ("most-bought", {}),
        ("rp3beta", {}),
        ("sequence", {"window": 1000}),
        ("ease", {}),
        ("ease", {"exact_size": 30}),
        ("graph-filter", {}),
    ],
)
def test_a_model_learns_from_everyone_though_the_driver_holds_few(worlds, world, name, given):
    (parts, data), settings = worlds[world], model_settings(name, **given)
    assert 0 < Sample.drawn(parts).data.n_users < 0.7 * data.n_users
    assert_alike(training.train(settings, parts), train(settings, data), data, 1e-3)


def test_links_are_pruned_only_when_every_batch_has_added_to_them(worlds, monkeypatch):
    monkeypatch.setattr(spread, "_LINES_IN_A_BATCH", 1)
    monkeypatch.setattr(spread, "_PAIRS_IN_A_RANGE", 3000)
    monkeypatch.setattr(spread, "_RANGES_A_SENDER", 2)
    parts, data = worlds["rated"]
    for name in ("rp3beta", "ease"):
        settings = model_settings(name, neighbours=5)
        ours = training.train(settings, parts)
        assert np.diff(ours.scorer.links.indptr).max() == 5
        assert_alike(ours, train(settings, data), data)


@pytest.mark.parametrize(
    ("world", "name", "given"),
    [
        ("rated", "trending", {}),
        ("rated", "content", {}),
        ("rated", "blend", {"members": ["rp3beta", "ials"], "hold_outs": 2, "min_history": 8}),
        ("clicks", "blend", {"members": ["rp3beta"], "hold_outs": 1}),
        ("orders", "buy-again", {"hold_outs": 2}),
    ],
)
def test_with_the_same_sample_many_parts_equal_one_though_one_is_empty(worlds, world, name, given):
    (parts, data), settings = worlds[world], model_settings(name, **given)
    last = parts.user_ids(len(parts) - 1)[0].as_py()

    def others(rows):
        return rows.select((rows.users.ids.to_numpy(False) < last)[rows.user])

    data, titles = others(data), [f"word{n % 7} word{n % 5}" for n in range(data.n_items)]
    context = Context(catalogue=Attributes.from_columns(id=data.items.ids, title=titles))
    whole = Crowd(data, Spread.of(parts).map(others))
    ours = train(settings, data, replace(context, whole=whole))
    assert_alike(ours, train(settings, data, context), data, 0.01)


def test_a_blends_members_know_the_items_that_its_sample_lacks(machine, tmp_path):
    drawn = Sample.drawn(both_ways(machine, tmp_path, RATED)[0]).data.users.ids.to_pylist()
    others = RATED[~RATED["user"].isin(drawn)].drop_duplicates("user")[:30]
    (folder := tmp_path / "more").mkdir()
    parts, data, _ = both_ways(machine, folder, pd.concat([RATED, others.assign(item="rare")]))
    blend = training.train(model_settings("blend", members=["rp3beta"], hold_outs=1), parts)
    (rare,) = data.items.codes(["rare"])
    assert Sample.drawn(parts).data.item_sizes[rare] == 0
    assert blend.scorer.members.retrievers["rp3beta"].item_code[rare] >= 0
    assert np.expm1(blend.scorer.members.features.of_items["size"][rare]) == pytest.approx(30)
    assert data.users.decode(blend.users) == Sample.drawn(parts).data.users.ids


def test_every_order_is_counted_for_bought_together(worlds, monkeypatch):
    monkeypatch.setattr(companions, "_HALF_LIVES", (0.3,))  # a sample might choose another
    parts, data = worlds["orders"]
    models = Models(train(model_settings("popular"), data))
    server = ListServer(Dataset.join(data), models, Rules.none(data.n_items))
    ours, theirs = (
        plain(pa.concat_tables(batches)).to_pandas().set_index(["item", "other_item"]).sort_index()
        for batches in (bought_together(parts, server, 40), server.bought_together(40))
    )
    pd.testing.assert_series_equal(ours["orders"], theirs["orders"])
    np.testing.assert_allclose(ours["score"], theirs["score"], atol=0.05)
    assert (ours["rank"] == theirs["rank"])[theirs["rank"] == 1].mean() > 0.9


def test_a_bot_is_neither_learned_from_nor_judged(machine, tmp_path):
    items = [*sorted(set(RATED["item"]))[::2], *map("only-{}".format, range(11_000))]
    times = RATED["timestamp"].min() + np.arange(len(items))
    bot = pd.DataFrame({"user": "U100 bot", "item": items, "rating": 5, "timestamp": times})
    parts, data, lines = both_ways(machine, tmp_path, pd.concat([RATED, bot]))
    assert "Taken for bots" in lines[0]
    np.testing.assert_array_equal(parts.totals.popularity, popularity(data))
    ours, theirs = (
        fit(model_settings("rp3beta"), rows)
        for fit, rows in ((training.train, parts), (train, data))
    )
    assert abs(ours.scorer.links - theirs.scorer.links).max() < 1e-5
    core = holding.k_core(parts, 1, 1)
    _, sizes = holding.split(parts, core, SplitSettings(), True, 0, tmp_path / "split")
    assert 0 < sizes[1:].sum() < 0.3 * len(RATED)


def test_a_part_whose_users_left_long_ago_is_served_and_judged_as_of_everyones_last_day(
    machine, tmp_path
):
    joined = RATED["user"].rank(method="dense").astype(int)
    rows = RATED.assign(timestamp=RATED["timestamp"] + joined * 30 * DAY)
    parts, data, _ = both_ways(machine, tmp_path, rows)
    assert parts.read(0).end < data.end

    storage.save(train(model_settings("trending"), data), tmp_path / "ranker.npz")
    storage.save(Rules.none(data.n_items), tmp_path / "rules.npz")
    files = {"ranker": tmp_path / "ranker.npz"}, tmp_path / "rules.npz"
    served = StoredServer.of_files(tmp_path, *files).of_part(0)
    assert set(served.dataset.ratings.history().now) == {data.end}

    core, sides = holding.k_core(parts, 1, 1), tmp_path / "split"
    holding.split(parts, core, SplitSettings(method="random"), True, 0, sides)
    known = replace(parts, core=core, split=sides)
    experiment = SpreadExperiment(known, "random", 1000, 0, False)
    nows = known.map(experiment._job(lambda part, _: set(part.validation.known.now)))
    assert set().union(*nows) == {known.totals.end}


def test_guests_under_one_id_are_asked_about_however_few_the_parts(machine, tmp_path):
    rows = RATED.assign(user=RATED["user"].where(RATED.index % 20 > 0, "guest"))
    rows.sample(frac=1, random_state=0).to_csv(source := tmp_path / "rows.csv", index=False)
    one_part = type(machine)(SparkSettings(), tmp_path)
    with pytest.raises(Questions, match="'guest' has many rows"):
        reading.read_ratings(one_part, [source], InputSettings(), tmp_path / "read")
