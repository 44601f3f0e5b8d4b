from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys.core.arrays import UNKNOWN
from recsys.data.generate import numbered, planted
from recsys.models.base import Context
from recsys.models.rp3beta import RP3Beta
from recsys.scoring.sparse import SparseScores

HISTORY = planted(300, 40, 1500).ratings.history()


def example(seed):
    """Small whole numbers, so that sums are exact and ties are common."""
    random = np.random.default_rng(seed)
    weights = HISTORY.matrix(random.integers(0, 3, len(HISTORY)).astype(np.float32))
    links = (random.integers(-2, 4, (40, 40)) * (random.random((40, 40)) < 0.2)).astype(np.float32)
    return SparseScores(weights, sparse.csr_array(links)), weights.toarray(), links, random


@given(st.integers(0, 1000), st.integers(1, 45))
def test_lists_equal_a_brute_force_ranking_of_the_positive_sums(seed, length):
    scores, weights, links, random = example(seed)
    allowed = random.random(40) < 0.7
    total = weights @ links * allowed * (HISTORY.matrix().toarray() == 0)
    order = np.argsort(-total, axis=1, kind="stable")[:, :length]
    expected = np.where(np.take_along_axis(total, order, 1) > 0, order, UNKNOWN)
    np.testing.assert_equal(scores.top(length, HISTORY, allowed).item[:, :40], expected)


@given(st.integers(0, 1000))
def test_any_pairs_get_their_sums(seed):
    scores, weights, links, random = example(seed)
    user = np.sort(random.integers(300, size=500, dtype=np.int32))
    item = random.integers(40, size=500, dtype=np.int32)
    np.testing.assert_equal(scores.at(user, item), (weights @ links)[user, item])


@given(st.integers(0, 1000))
def test_because_names_the_largest_positive_term(seed):
    scores, weights, links, _ = example(seed)
    items = scores.top(12, HISTORY, np.ones(40, bool)).item
    terms = weights[:, None, :] * links.T[items]
    expected = np.where(items == UNKNOWN, UNKNOWN, terms.argmax(axis=2))
    np.testing.assert_equal(scores.because(HISTORY, items), expected)


def test_because_tells_apart_items_whose_codes_end_alike():
    listed = np.array([[5, 5 + 2**16, UNKNOWN, 5 + 2**17]], np.int32)
    cells = [0, 1, 2], [5 + 2**16, 5, 5 + 3 * 2**16]
    links = sparse.csr_array((np.ones(3, np.float32), cells), (2**18, 2**18))
    weights = sparse.csr_array((np.ones(3, np.float32), ([0, 0, 0], cells[0])), (1, 2**18))
    reasons = SparseScores(weights, links).because(HISTORY, listed)
    assert reasons.tolist() == [[1, 0, UNKNOWN, UNKNOWN]]


@pytest.mark.parametrize("density", [0.002, 0.5], ids=["few items reached", "most reached"])
def test_long_catalogues_with_ties_give_the_lists_of_a_full_sort(density):
    random = np.random.default_rng(0)
    data = planted(40, 600, 800).ratings
    n_items, history = data.n_items, data.history()
    links = random.integers(-1, 4, (n_items, n_items)) * (random.random((n_items,) * 2) < density)
    allowed = random.random(n_items) < 0.8
    scores = SparseScores(data.matrix(), sparse.csr_array(links.astype(np.float32)))

    lists = scores.top(7, history, allowed)

    own = data.matrix().toarray()
    sums = np.where(allowed & (own == 0), own @ links, 0)
    best = np.argsort(-sums, axis=1, kind="stable")[:, :7]
    assert (lists.item == np.where(np.take_along_axis(sums, best, 1) > 0, best, UNKNOWN)).all()


def test_a_huge_catalogue_gives_the_lists_and_links_of_a_small_one():
    """There the sums are kept in a hash table."""
    data, stride = planted(200, 300, 2000).ratings, 1 << 10
    wide = replace(data, items=numbered("I", data.n_items * stride), item=data.item * stride)
    allowed = np.random.default_rng(0).random(data.n_items) < 0.8
    few, many = (RP3Beta(neighbours=20).fit(one, Context()) for one in (data, wide))
    links = many.links[::stride, ::stride]
    # Which of several equal links is dropped depends on the order in which they were met.
    np.testing.assert_equal(np.sort(links.toarray()), np.sort(few.links.toarray()))

    few = replace(few, links=links)
    expected = few.scores(data.history()).top(7, data.history(), allowed)
    found = many.scores(wide.history()).top(7, wide.history(), allowed.repeat(stride))
    np.testing.assert_equal(found.item // stride, expected.item)
    np.testing.assert_equal(found.score, expected.score)
