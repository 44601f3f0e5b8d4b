from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recsys.core.arrays import UNKNOWN
from recsys.data.crowd import Crowd
from recsys.data.generate import planted
from recsys.data.split import TEST, TRAIN, VALIDATION, SplitSettings, split
from recsys.errors import SettingsError
from recsys.models.base import Context
from recsys.models.blend import Blend
from recsys.models.blend.features import BlendFeatures
from recsys.models.blend.gradient import UNITS, loss_gradient
from recsys.models.blend.network import Examples, Reranker, learn
from recsys.models.registry import model_settings
from recsys.models.trained import train
from recsys.scoring.metrics import hits
from tests.examples import interactions

DATA = planted(400, 300, 6000, genres=5, tail=0.6).ratings
EVERYTHING = np.ones(300, bool)


@cache
def small(**settings):
    return train(Blend(candidates=20, hold_outs=1, **settings), DATA)


def top(model, history, length=10):
    return model.scores(history).top(length, history, np.ones(history.n_items, bool)).item


def fashions():
    """Users come and go for 300 days, and choose among the items of the last few."""
    random = np.random.default_rng(0)
    rows = {}
    for user in range(900):
        start = random.uniform(0, 300)
        for day in random.uniform(start, min(start + random.exponential(60), 300), 10):
            item = int(day / 2 - random.exponential(8)) % 200
            rows[f"u{user}", f"i{item:03}"] = None, int(day * 86_400)
    return interactions(*[(*pair, *row) for pair, row in rows.items()])


@pytest.mark.parametrize("method", ["latest", "cutoff"])
def test_it_uses_time_whether_users_carry_on_or_come_back_later(method):
    parts = split(fashions(), SplitSettings(method=method, validation=0, test=0.15))
    known = parts.rows(TRAIN)
    blend, ease = (
        hits(top(train(settings, known), known.history()), parts.rows(TEST)).sum()
        for settings in (Blend(hold_outs=2), model_settings("ease"))
    )
    assert blend > 1.1 * ease


def test_time_features_know_nothing_after_now():
    data = fashions()
    now = int(np.median(data.time))
    # Rows after `now` are given to other items, which changes what is about to rise.
    shuffled = replace(data, item=np.where(data.time > now, data.item[::-1], data.item))
    early = np.flatnonzero(data.last_times <= now).astype(np.int32)
    history = data.history(early, np.full(len(early), now))
    items = np.tile(np.arange(data.n_items, dtype=np.int32), (len(early), 1))
    real, other = (
        dict(BlendFeatures.fit(Crowd(d), True).of_pairs(history, items)) for d in (data, shuffled)
    )
    timed = [name for name in real if name.startswith(("trend", "age", "debut", "unknown"))]
    assert len(timed) > 10
    for name in timed:
        np.testing.assert_allclose(real[name], other[name], atol=1e-5, err_msg=name)


def test_lists_are_full_beyond_the_candidates_and_under_a_narrow_mask():
    history = DATA.history(np.flatnonzero(DATA.user_sizes < 15).astype(np.int32))
    scores = small().scores(history)
    assert (scores.top(250, history, EVERYTHING).item != UNKNOWN).all()
    rarest = np.isin(np.arange(300), np.argsort(DATA.item_sizes)[:25])
    lists = scores.top(10, history, rarest)
    assert (lists.item != UNKNOWN).all()
    assert rarest[lists.item].all()
    np.testing.assert_allclose(scores.at(*lists.pairs()), lists.score.ravel(), atol=1e-4)


def test_short_histories_get_item_neighbours_and_long_ones_are_reranked():
    history, light = DATA.history(), DATA.user_sizes < 10
    blend, neighbours = small(min_history=10), train(model_settings("rp3beta"), DATA)
    listed = top(blend, history)
    same = (listed == top(neighbours, history)).all(axis=1)
    assert same[light].all()
    assert same[~light].mean() < 0.05
    assert (blend.scores(history).because(history, listed) != UNKNOWN).mean() > 0.9


@pytest.mark.parametrize("members", [("rp3beta", "baseline"), ("baseline",), ("trending",)])
def test_any_model_can_be_a_member(members):
    model = small(members=members)
    assert tuple(model.scorer.members.models) == members
    assert (top(model, DATA.history()) != UNKNOWN).all()


@pytest.mark.parametrize(("member", "message"), [("eas", "mean 'ease'"), ("blend", "own member")])
def test_a_bad_member_is_a_clear_error(member, message):
    with pytest.raises(SettingsError, match=message):
        model_settings("blend", members=[member])


@pytest.mark.parametrize(("method", "by_time"), [("latest", True), ("random", False)])
def test_the_refit_holds_out_rows_as_validation_did(method, by_time):
    parts = split(DATA, SplitSettings(method=method))
    settings = Blend(members=("rp3beta",), hold_outs=0)
    model = train(settings, parts.rows(TRAIN), Context(validation=parts.rows(VALIDATION)))
    assert settings.for_refit(model.scorer).by_time is by_time


def test_weights_follow_their_features_names_and_not_their_order():
    model, history = small(), DATA.history()
    old = model.scorer.reranker
    reversed_ = replace(
        old, features=old.features[::-1], linear=old.linear[::-1], hidden=old.hidden[:, ::-1]
    )
    reordered = replace(model, scorer=replace(model.scorer, reranker=reversed_))
    assert (top(reordered, history) == top(model, history)).mean() > 0.999


def choices(n_users, utility):
    random = np.random.default_rng(n_users)
    features = random.standard_normal((n_users, 6, 30), np.float32)
    chosen = (utility(features) + random.gumbel(size=(n_users, 30))).argmax(axis=1)
    gain = np.eye(30, dtype=np.float32)[chosen]
    return Examples(tuple("abcdef"), features.transpose(0, 2, 1).copy(), gain, np.zeros_like(gain))


def test_the_network_learns_a_curve_from_many_users_and_keeps_to_its_prior_with_few():
    def utility(features):
        return 2 * np.abs(features[:, 1])

    def likeness(one, other):
        return np.corrcoef(one.ravel(), other.ravel())[0, 1]

    prior, fresh = (
        Reranker.plain({"a": 1} | dict.fromkeys("bcdef", 0)),
        choices(200, utility).features.transpose(0, 2, 1),
    )
    few, many = (learn(choices(n, utility), prior, 1, 0)(fresh) for n in (5, 5000))
    assert likeness(few, prior(fresh)) > 0.95
    assert likeness(many, utility(fresh)) > 0.95


def test_the_gradient_equals_finite_differences():
    examples, random = choices(5, lambda features: features[:, 0]), np.random.default_rng(0)
    shapes = 6, (2 * UNITS, 6), 2 * UNITS, 2 * UNITS
    network = Reranker(tuple("abcdef"), *(random.normal(0, 0.4, shape) for shape in shapes))
    given = examples.features, examples.gain, examples.offset, np.arange(5)
    slopes = loss_gradient(*given, *(part.astype(np.float32) for part in network.parts))

    def loss():
        score = network(examples.features.transpose(0, 2, 1))
        return -(examples.gain * (score - np.log(np.exp(score).sum(1, keepdims=True)))).sum() / 5

    for part, slope in zip(network.parts, slopes, strict=True):
        step, before = 1e-7 * random.normal(size=part.shape), loss()
        part += step
        assert loss() - before == pytest.approx((slope * step).sum(), rel=1e-3)


def test_a_night_keeps_the_members_and_the_reranker_though_the_data_now_suits_others(monkeypatch):
    first = small()
    monkeypatch.setattr("recsys.models.blend.recipe._MOST_ROWS_FOR_ALL", 0)
    night = train(first.for_night(), DATA, start=first)
    assert night.scorer.members.models.keys() == first.scorer.members.models.keys()
    assert night.scorer.reranker is first.scorer.reranker
