"""The rankers that link items, follow time or read the catalogue."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys.compute.gram import inverse_gram
from recsys.compute.groups import OneGroup
from recsys.compute.spectrum import leading_eigenpairs
from recsys.core.arrays import UNKNOWN
from recsys.data.attributes import Attributes
from recsys.data.generate import planted
from recsys.data.rows import NO_TIME
from recsys.data.split import TEST, TRAIN, SplitSettings, split
from recsys.errors import ModelError
from recsys.models.base import Context
from recsys.models.common import terms
from recsys.models.common.links import strongest_entries
from recsys.models.common.weights import ages, history_weights, strengths
from recsys.models.registry import model_settings
from recsys.models.trained import train
from recsys.scoring.metrics import hits
from tests.examples import interactions

WORLD = planted(500, 200, 12_000, genres=5, tail=0.6, activity_spread=0.5)
LINKED = ["ease", "graph-filter", "rp3beta", "sequence", "content"]


def fit(name, data, catalogue=None, **settings):
    if name == "blend":
        settings = {"hold_outs": 2, "candidates": 60}
    return train(model_settings(name, **settings), data, Context(catalogue=catalogue))


@cache
def fitted(name):
    return fit(name, WORLD.ratings, WORLD.catalogue)


def top(model, history, length=10):
    return model.scores(history).top(length, history, np.ones(history.n_items, bool)).item


def table(model, history):
    user, item = np.indices((history.n_users, history.n_items), np.int32).reshape(2, -1)
    return model.scores(history).at(user, item).reshape(history.n_users, -1)


def newcomers(items, ratings):
    """A row of `items` for each user, oldest first."""
    order = np.argsort(items, axis=1)
    nobody = WORLD.ratings.history(np.full(len(items), UNKNOWN, np.int32))
    return replace(
        nobody,
        indptr=np.arange(0, items.size + 1, items.shape[1]),
        item=np.take_along_axis(items, order, 1).ravel().astype(np.int32),
        rating=np.array(ratings, np.float32)[order].ravel(),
        count=np.ones(items.size, np.float32),
        time=WORLD.ratings.end - 100 + order.ravel(),
    )


def three_of(genre):
    """For each of 60 users, three items of a genre."""
    items = np.tile(np.flatnonzero(WORLD.genre == genre), (60, 1))
    return np.random.default_rng(genre).permuted(items, axis=1)[:, :3]


@pytest.mark.parametrize("name", [*LINKED, "blend"])
def test_disliked_items_pull_in_no_more_of_their_kind(name):
    def share(*history):
        listed = top(fitted(name), newcomers(*history), 25)
        return np.mean((WORLD.genre[listed] == 1) & (listed != UNKNOWN))

    both = np.hstack([three_of(0), three_of(1)])
    never_rated, liked = share(three_of(0), [5, 5, 5]), share(both, [5] * 6)
    slack = liked / 20 if name == "blend" else 0  # it learns what a low rating tells
    assert share(both, [5, 5, 5, 1, 1, 1]) <= never_rated + slack
    assert liked > never_rated + 0.2


@pytest.mark.parametrize("name", LINKED)
def test_recent_history_counts_more(name):
    def share_of_first_genre(*genres):
        items = np.hstack([three_of(genre) for genre in genres])
        return np.mean(WORLD.genre[top(fitted(name), newcomers(items, [5] * 6))] == 0)

    assert share_of_first_genre(1, 0) > share_of_first_genre(0, 1) + 0.1


@pytest.mark.parametrize("name", [*LINKED, "blend"])
def test_similar_items_share_a_genre(name):
    items = np.arange(200, dtype=np.int32)
    themselves = newcomers(items[:, None], [5])
    similar = fitted(name).similarity(items).top(3, themselves, np.ones(200, bool)).item
    assert np.mean(WORLD.genre[similar] == WORLD.genre[:, None]) > 0.7


@pytest.mark.parametrize("name", [*LINKED, "blend"])
def test_untimed_play_counts_beat_popularity(name):
    data = WORLD.ratings
    plays = np.minimum(np.random.default_rng(0).lognormal(5, 2.5, len(data)) // 1 + 1, 350_000)
    unrated = {"rating": data.rating * np.nan, "scale": None, "count": plays.astype(np.float32)}
    parts = split(replace(data, time=np.full(len(data), NO_TIME), **unrated), SplitSettings())
    known = parts.rows(TRAIN)
    found = [
        hits(top(fit(model, known, WORLD.catalogue), known.history()), parts.rows(TEST)).sum()
        for model in (name, "popular")
    ]
    assert found[0] > 1.3 * found[1]


def test_weights_follow_ratings_counts_and_age():
    data = interactions(("a", "w", 5, 9), ("a", "x", 3, 4), ("a", "y", 1, 4), ("a", "z", None, 1))
    assert ages(data).tolist() == [0, 1.5, 1.5, 3]
    np.testing.assert_allclose(history_weights(data, 1), [1, 0.6 / 2.5, 0, 1 / 4])
    played = replace(data, rating=data.rating * np.nan, count=np.array([1, 3, 7, 1023], "f4"))
    np.testing.assert_allclose(strengths(played), np.array([1, 2, 3, 10]) / 4)


@given(st.integers(0, 1000), st.integers(1, 12))
def test_pruning_keeps_the_entries_furthest_from_zero(seed, keep):
    dense = np.random.default_rng(seed).integers(-4, 5, (6, 10 + seed % 60)).astype(np.float32)
    kept = strongest_entries(sparse.csr_array(dense), keep).toarray()
    assert ((kept == dense) | (kept == 0)).all()
    np.testing.assert_equal(np.sort(abs(kept))[:, -keep:], np.sort(abs(dense))[:, -keep:])
    assert (np.count_nonzero(kept, axis=1) <= keep).all()


@pytest.mark.parametrize("size", [3, 256, 700])
def test_the_blocked_inverse_equals_numpys(size):
    rows = sparse.random_array((size, 400), density=0.1, dtype=np.float32, format="csr", rng=0)
    dense = rows.toarray().astype(float)
    expected = np.linalg.inv(dense @ dense.T + 2 * np.eye(size))
    np.testing.assert_allclose(inverse_gram(rows, 2), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(200, 40), (40, 120)], ids=["over items", "over users"])
def test_ease_equals_its_closed_form(shape):
    data = planted(*shape, 2000, tail=0.2).ratings
    rows = data.matrix(strengths(data)).toarray().astype(float)
    inverse = np.linalg.inv(rows.T @ rows + 30 * np.eye(data.n_items))
    links = np.eye(data.n_items) - inverse / inverse.diagonal()
    model, history = fit("ease", data, regularization=30, recency=0), data.history()
    unseen = data.matrix().toarray() == 0
    np.testing.assert_allclose(table(model, history)[unseen], (rows @ links)[unseen], atol=1e-4)

    listed = top(model, history, 3)
    terms = rows[:, None, :] * links.T[listed]
    reasons = model.scores(history).because(history, listed)
    assert (reasons == terms.argmax(axis=2))[listed != UNKNOWN].mean() > 0.99


def test_ease_too_large_to_invert_is_nearly_as_good_and_reaches_the_tail():
    parts = split(WORLD.ratings, SplitSettings(method="random", validation=0, test=0.2))
    known = parts.rows(TRAIN)
    exact, rough = (top(fit("ease", known, exact_size=n), known.history()) for n in (200, 40))
    assert hits(rough, parts.rows(TEST)).sum() > 0.9 * hits(exact, parts.rows(TEST)).sum()
    assert len(np.unique(rough)) > 60


def test_rp3beta_equals_its_equation():
    data = planted(80, 30, 700, tail=0.2).ratings
    rows = data.matrix(strengths(data)).toarray()
    size = rows.sum(axis=0) + 10
    links = (rows * size**-0.8).T @ (rows * data.user_sizes[:, None] ** -0.8 * size**-0.3)
    np.fill_diagonal(links, 0)
    model = fit("rp3beta", data, alpha=0.8, beta=0.3, recency=0)
    np.testing.assert_allclose(table(model, data.history()), rows @ links, rtol=1e-4)


@pytest.mark.parametrize("rank", [0, 3, 60])
def test_leading_eigenpairs_equal_numpys_and_stop_at_the_rank(rank):
    random = np.random.default_rng(0)
    rows = (random.normal(size=(90, rank)) * 0.8 ** np.arange(rank)) @ random.random((rank, 70))
    values, vectors = leading_eigenpairs(
        OneGroup(sparse.csr_array(rows, dtype=np.float32)), rows.shape[1], 5, seed=0
    )
    expected = np.linalg.eigvalsh(rows.T @ rows)[::-1][: min(rank, 5)]
    np.testing.assert_allclose(values, expected, rtol=1e-3)
    np.testing.assert_allclose(rows.T @ rows @ vectors / values, vectors, atol=1e-2)


def test_the_graph_filter_equals_its_equation():
    data = planted(120, 20, 900, tail=0.2).ratings
    rows = data.matrix(strengths(data)).toarray().astype(float)
    size = rows.sum(axis=0) + 10
    normalised = rows / np.sqrt(data.user_sizes[:, None] ** 0.8 * size)
    values, vectors = np.linalg.eigh(normalised.T @ normalised)
    last, penalty = values[-4], 0.7 * values[-4]
    filtered = np.minimum(values, values * (last + penalty) / (values + penalty))
    links = size[:, None] ** -0.1 * ((vectors * filtered) @ vectors.T) * size**0.2
    np.fill_diagonal(links, 0)
    settings = {"alpha": 0.6, "beta": 0.3, "activity": 0.8, "factors": 4, "regularization": 0.7}
    model = fit("graph-filter", data, recency=0, **settings)
    np.testing.assert_allclose(table(model, data.history()), rows @ links, atol=1e-4)


def test_the_graph_filters_aspects_equal_their_definitions():
    scorer = fitted("graph-filter").scorer
    history = WORLD.ratings.history(np.array([7, UNKNOWN, 20], np.int32))
    user, item = np.indices((3, 200), np.int32).reshape(2, -1)
    own, links = history.matrix(history_weights(history, 0.3)).toarray(), scorer.links.toarray()
    unseen = np.maximum(own @ links, 0) * (history.matrix().toarray() == 0)
    unit = scorer.tastes / np.linalg.norm(scorer.tastes, axis=1, keepdims=True)
    lengths = np.linalg.norm(own @ unit, axis=1, keepdims=True)
    expected = {
        "strongest link": (own[:, :, None] * links).max(axis=1),
        "second step": (unseen * (unseen >= np.sort(unseen)[:, [-30]])) @ links,
        "taste": own * scorer.damping @ scorer.tastes @ scorer.tastes.T,
        "direction": own @ unit @ unit.T / np.maximum(lengths, 1e-9),
    }
    found = scorer.aspects(history, user, item)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values.ravel(), atol=1e-5, err_msg=name)


def test_sequence_offers_what_came_next_and_not_what_came_before():
    series = [(f"u{n}", item, None, time) for n in range(9) for time, item in enumerate("abcde")]
    data = interactions(*series, ("z", "c", None, 1))
    assert top(fit("sequence", data), data.history(), 4)[-1].tolist() == [3, 4, 1, 0]


def fashions():
    """30 users choose `a`, then 20 choose `b`, then 10 choose `c`."""
    chosen = "a" * 30 + "b" * 20 + "c" * 10
    return interactions(*[(f"u{time}", item, None, time) for time, item in enumerate(chosen)])


def test_trending_gives_what_was_rising_at_each_moment_and_knows_nothing_later():
    data = fashions()
    history = data.history(np.full(3, UNKNOWN, np.int32), np.array([59, 29, 49]))
    model = fit("trending", data, half_life=0.05)
    assert top(model, history, 1)[:, 0].tolist() == [2, 0, 1]
    assert table(model, history)[1, 1:].tolist() == [0, 0]


def test_trending_finds_a_short_memory_where_fashions_change():
    data = interactions(*[(f"u{time}", f"i{time // 150:02}", None, time) for time in range(2900)])
    assert top(fit("trending", data), data.history(np.array([UNKNOWN], np.int32)))[0, 0] >= 18


def test_trending_without_times_is_popularity():
    data = replace(fashions(), time=np.full(60, NO_TIME))
    nobody = data.history(np.array([UNKNOWN], np.int32))
    assert table(fit("trending", data), nobody).tolist() == [[30, 20, 10]]


def test_trending_lists_equal_a_brute_force_ranking_in_a_long_tail():
    data = planted(300, 3000, 1500, activity_spread=0.1).ratings
    data = data.restricted(np.arange(300, dtype="i4"), np.flatnonzero(data.item_sizes).astype("i4"))
    history, model = data.history(now=data.last_times), fit("trending", data, half_life=0.01)
    scores = np.where(data.matrix().toarray() > 0, -1, table(model, history))
    expected = np.argsort(-scores, axis=1, kind="stable")
    for length in (5, 40, 3):  # each draws on what the one before found
        np.testing.assert_equal(top(model, history, length), expected[:, :length])


@pytest.mark.parametrize("column", ["title", "text"])
def test_content_reaches_an_item_that_nobody_rated(column, monkeypatch):
    monkeypatch.setattr(terms, "_BATCH", 2)
    everything = interactions(*[("a" if item in "vw" else "b", item, 5) for item in "vwxyz"])
    data = everything.select(everything.item < 3)
    words = ["Baking bread", "Война и мир", None, "Tax law", "ВОЙНА: миров"]
    catalogue = Attributes.from_columns(id=data.items.ids, **{column: words})
    model, history = fit("content", data, catalogue), data.history()
    listed = top(model, history, 2)
    assert listed[0].tolist() == [4, UNKNOWN]
    assert model.scores(history).because(history, listed)[0].tolist() == [1, UNKNOWN]


def test_content_without_a_catalogue_says_what_to_give():
    with pytest.raises(ModelError, match="--items"):
        fit("content", WORLD.ratings)
