"""Each stage on ratings in parts gives what it gives on one machine."""

import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.dataset import RATINGS, Dataset
from recsys.data.downsize import DownsizeSettings, downsize, k_core
from recsys.data.generate import planted
from recsys.data.generate_events import grocer
from recsys.data.profile import Profile
from recsys.data.split import SplitSettings
from recsys.errors import InputError, SettingsError
from recsys.evaluation.evaluate import evaluate
from recsys.evaluation.experiment import Experiment, hold_out
from recsys.evaluation.plan import Search
from recsys.evaluation.tuning import Earlier
from recsys.models.registry import model_settings
from recsys.models.trained import train
from recsys.reading.ratings import read_ratings
from recsys.reading.settings import InputSettings
from recsys.reading.writing import events_table
from recsys.spark import holding, reading
from recsys.spark.dataset import join
from recsys.spark.experiment import SpreadExperiment
from recsys.spark.parts import Parts

WORLD = planted(300, 200, 4000, genres=4)
ROWS = WORLD.ratings.to_table().to_pandas().drop(columns="count").sample(frac=1, random_state=0)
ROWS.loc[::17, "rating"] = None  # purchases


def assert_same_rows(ours, theirs):
    assert ours.users.ids == theirs.users.ids
    assert ours.items.ids == theirs.items.ids
    assert ours.scale == theirs.scale
    for name in ("indptr", "item", "rating", "count", "time"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def read_both_ways(machine, folder, sources, catalogue=None):
    """Returns the summary, once it and the rows and the rejects have been found equal."""
    how, listed = InputSettings(), [folder / "ours.csv", folder / "theirs.csv"]
    summary, _ = reading.read_ratings(machine, sources, how, folder / RATINGS, listed[0], catalogue)
    local = read_ratings(sources, how, listed[1], catalogue)
    assert_same_rows(files.read_interactions(folder / RATINGS), local.data)
    assert summary == local.summary
    ours, theirs = (path.exists() and path.read_text() for path in listed)
    assert ours == theirs
    assert len(files.parts_of(folder / RATINGS / files.ROWS)) > 1
    return summary


def test_messy_sources_of_each_format_read_as_on_one_machine(machine, tmp_path):
    lines = ROWS.to_csv(index=False).splitlines()
    lines[3000:3000] = ["only-a-stray,odd item,45,1400000000", "ragged", "Ünï,007,4,1400000000"]
    (tmp_path / "a.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    again = ROWS.assign(rating=6 - ROWS["rating"])  # with the same times, so file order decides
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(again[:900].to_csv(index=False).encode()))
    again[600:2000].assign(rating=3).to_json(tmp_path / "c.jsonl", orient="records", lines=True)
    again[1800:].drop(columns="timestamp").to_parquet(tmp_path / "d.parquet", row_group_size=500)
    ids = WORLD.ratings.items.ids.to_pylist()
    variants = Attributes.from_columns(id=ids[:20], parent=[ids[0]] * 10 + ["parent"] * 10)
    summary = read_both_ways(machine, tmp_path, sorted(tmp_path.iterdir()), variants)
    assert summary.rows_rejected == 2
    assert summary.repeats_merged > len(ROWS)


def test_a_file_is_never_cut_inside_a_quoted_cell(machine, tmp_path):
    review = "It looks like a row:\n" + "u1,i1,1,1400000000,no\n" * 3
    ROWS.drop(columns="rating").assign(review=review).to_csv(tmp_path / "a.csv", index=False)
    assert read_both_ways(machine, tmp_path, [tmp_path / "a.csv"]).rows_read == len(ROWS)


def test_a_return_cancels_a_purchase_that_another_task_read(machine, tmp_path):
    bought = ROWS.drop(columns="rating").assign(quantity=2)
    pd.concat([bought, bought[:100].assign(quantity=-2)]).to_csv(tmp_path / "a.csv", index=False)
    read_both_ways(machine, tmp_path, [tmp_path / "a.csv"])
    counts = files.read_interactions(tmp_path / RATINGS).count
    assert (np.count_nonzero(counts == 0), counts.sum()) == (100, 2 * (len(ROWS) - 100))


def test_kinds_orders_and_a_join_read_as_on_one_machine(machine, tmp_path):
    kinds = np.resize(["view", "cart", "purchase", "remove", "purchase"], len(ROWS))
    log = ROWS.drop(columns="rating").assign(event=kinds, order_id=ROWS["user"] + "-1")
    log.drop(columns="user").to_csv(tmp_path / "lines.csv", index=False)
    log[["order_id", "user"]].drop_duplicates().to_csv(tmp_path / "orders.csv", index=False)
    sources = [tmp_path / "lines.csv", tmp_path / "orders.csv"]
    read_both_ways(machine, tmp_path, sources)
    ours = files.read_interactions(tmp_path / RATINGS, 0).log
    assert set(ours.kind.tolist()) == {0, 1, 2, 3}
    assert ours.order.min() >= 0 < ours.order.max()


def test_a_log_is_split_and_judged_as_on_one_machine_though_some_parts_have_no_repeats(
    machine, tmp_path
):
    orders = events_table(grocer(60, 40, weeks=10).events, slice(None)).to_pandas()
    once = ROWS.drop(columns="rating")
    lines = pd.concat(
        [
            orders[["user", "item"]]
            .astype(str)
            .assign(
                timestamp=1_400_000_000 + 3600 * orders["order"].astype(str).str[1:].astype(int)
            ),
            once,
        ]
    )
    lines.to_csv(source := tmp_path / "orders.csv", index=False)
    reading.read_ratings(machine, [source], InputSettings(), tmp_path / "read")
    profile, _ = join(Parts(machine, tmp_path / "read"), None, None, None, tmp_path)
    dataset = Dataset.join(read_ratings([source], InputSettings()).data)
    assert profile == Profile.of(dataset)
    assert profile.activity.repeats > 500
    both = Parts(machine, tmp_path / RATINGS), dataset
    ours, theirs = (
        replace(one, allow_repeats=True) for one in experiments(both, tmp_path / "split", "latest")
    )
    model = model_settings("most-bought")
    found = ours.evaluate(trained(ours, model), 10).test.measures
    expected = evaluate(train(model, theirs.training), theirs, 10).test.measures
    for metric in ("ndcg", "repeat_recall", "new_recall"):
        assert found[metric].estimate().value == pytest.approx(expected[metric].estimate().value)


def test_a_damaged_archive_gets_its_usual_message(machine, tmp_path):
    packed = gzip.compress(pd.concat([ROWS] * 40).to_csv(index=False).encode(), 1)
    (tmp_path / "cut.csv.gz").write_bytes(packed[:-1000])
    with pytest.raises(InputError, match=r"cut\.csv\.gz is cut short or damaged"):
        reading.read_ratings(machine, [tmp_path / "cut.csv.gz"], InputSettings(), tmp_path / "out")


def test_a_plain_file_that_stops_inside_a_row_fails_as_on_one_machine(machine, tmp_path):
    (tmp_path / "cut.csv").write_text(ROWS.to_csv(index=False) + "U1,I")
    with pytest.raises(InputError, match=r"cut\.csv.* cut short"):
        reading.read_ratings(machine, [tmp_path / "cut.csv"], InputSettings(), tmp_path / "out")


@pytest.fixture(scope="module")
def both(machine, tmp_path_factory):
    """The same data set in parts and whole."""
    folder = tmp_path_factory.mktemp("parts")
    ROWS.to_csv(source := folder / "ratings.csv", index=False)
    ids = [*WORLD.ratings.items.ids.to_pylist()[5:], "0 never rated"]
    catalogue = Attributes.from_columns(id=ids, title=ids)
    reading.read_ratings(machine, [source], InputSettings(), folder / "read")
    profile, _ = join(Parts(machine, folder / "read"), catalogue, None, 3.0, folder)
    local = read_ratings([source], InputSettings()).data
    dataset = Dataset.join(local, catalogue).with_liked_from(3.0)
    assert profile == Profile.of(dataset)
    assert_same_rows(Dataset.read(folder).ratings, dataset.ratings)
    return Parts(machine, folder / RATINGS), dataset


@pytest.mark.parametrize("minimums", [(1, 1), (10, 11), (1, 30), (25, 1)])
def test_the_k_core_is_the_local_one(both, minimums):
    parts, dataset = both
    ours, theirs = holding.k_core(parts, *minimums), k_core(dataset.ratings, *minimums)
    assert ours.summary() == theirs.summary()
    assert ours.ratings > 0
    data = dataset.ratings
    np.testing.assert_array_equal(ours.within(data).holds(data), theirs.holds(data))


def test_a_minimum_that_leaves_nothing_is_refused(both):
    with pytest.raises(SettingsError, match="largest that work"):
        holding.downsize(both[0], DownsizeSettings(min_ratings=200))


def trained(experiment, settings):
    return experiment.tune_and_train(settings, Search(), None, Earlier()).model


def experiments(both, folder, method, dropped_users=True, max_users=10_000):
    parts, dataset = both
    how, minimum = SplitSettings(method=method), DownsizeSettings(min_ratings=6)
    core, local_core = holding.downsize(parts, minimum), downsize(dataset.ratings, minimum)
    used, _ = holding.split(parts, core, how, dropped_users, 3, folder)
    local = hold_out(dataset.ratings, local_core, how, dropped_users, 3)
    ours = SpreadExperiment(replace(parts, core=core, split=folder), used, max_users, 3, False)
    return ours, Experiment(dataset, local_core, local, max_users, 3)


@pytest.mark.parametrize(
    ("method", "dropped_users"),
    [("auto", True), ("random", False), ("rows", True), ("cutoff", False)],
)
def test_the_split_is_the_local_one(both, tmp_path, method, dropped_users):
    ours, theirs = experiments(both, tmp_path, method, dropped_users)
    sides = [ours.training.assignment(part) for part in range(len(ours.training))]
    np.testing.assert_array_equal(np.concatenate(sides), theirs.split.parts)
    assert ours.method == theirs.split.method


def test_the_yardsticks_get_the_local_figures_user_by_user(both, tmp_path):
    ours, theirs = experiments(both, tmp_path, "auto")
    for settings in map(model_settings, ("popular", "baseline")):
        spread = ours.evaluate(trained(ours, settings), 10)
        local = evaluate(train(settings, theirs.training), theirs, 10)
        for found, wanted in ((spread.validation, local.validation), (spread.test, local.test)):
            assert list(found.measures) == list(wanted.measures)
            for name, measure in wanted.measures.items():
                np.testing.assert_allclose(found.measures[name].total, measure.total, atol=1e-4)
                np.testing.assert_array_equal(found.measures[name].weight, measure.weight)


def test_only_a_bounded_sample_of_users_is_judged(both, tmp_path):
    ours, _ = experiments(both, tmp_path, "random", max_users=2)
    model = trained(ours, model_settings("popular"))
    assert len(ours.evaluate(model, 10).test.activity) == 2
