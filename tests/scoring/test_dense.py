import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys.core.arrays import UNKNOWN
from recsys.data.history import History
from recsys.data.scale import RatingScale
from recsys.scoring.blocks import BlockScores
from recsys.scoring.dense import ItemVectors


def history_of(ratings):
    """From users x items, with 0 for no rating."""
    user, item = np.nonzero(ratings)
    return History(
        indptr=np.searchsorted(user, np.arange(len(ratings) + 1)),
        item=item.astype(np.int32),
        rating=ratings[user, item].astype(np.float32),
        count=np.ones(len(item), np.float32),
        time=np.zeros(len(item), np.int64),
        scale=RatingScale.between(1, 5),
        code=np.arange(len(ratings), dtype=np.int32),
        now=np.zeros(len(ratings), np.int64),
        catalogue_size=ratings.shape[1],
    )


def brute_force(scores, length, seen, allowed):
    scores = np.where(allowed & ~seen, scores, -np.inf)
    scores = np.pad(scores, [(0, 0), (0, length)], constant_values=-np.inf)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :length]
    best = np.take_along_axis(scores, order, axis=1)
    return np.where(best == -np.inf, UNKNOWN, order), best


def top_of_everything(scores, n_users, n_items, length):
    return scores.top(length, history_of(np.zeros((n_users, n_items))), np.ones(n_items, bool))


@given(
    n_users=st.sampled_from([1, 5, 7, 200]),
    n_items=st.sampled_from([1, 17, 64, 65, 700, 1025, 2500]),
    factors=st.sampled_from([1, 3, 8, 21]),
    length=st.sampled_from([1, 2, 25, 90, 300]),
    biased=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_lists_equal_a_brute_force_ranking_ties_and_all(
    n_users, n_items, factors, length, biased, seed
):
    # Small whole numbers make every sum exact and many scores equal. Lengths vary, so tiles are
    # skipped.
    random = np.random.default_rng(seed)
    users = random.choice([-2, -1, 1, 2], (n_users, factors)).astype(np.float32)
    items = random.integers(-2, 3, (n_items, factors)) * random.geometric(0.4, (n_items, 1)) ** 2
    items = items.astype(np.float32)
    bias = random.integers(-40, 5, n_items).astype(np.float32) if biased else None
    seen, allowed = random.random((n_users, n_items)) < 0.2, random.random(n_items) < 0.8
    exact = users @ items.T + (bias if biased else 0)
    expected = brute_force(exact, length, seen, allowed)
    blocks = BlockScores(
        lambda start, stop: exact[start:stop], sparse.csr_array((n_users, n_items)), None
    )
    for scores in (ItemVectors(items, bias).scores(users), blocks):
        lists = scores.top(length, history_of(seen), allowed)
        np.testing.assert_equal((lists.item, lists.score), expected)


def test_lists_are_exact_with_narrow_registers_too(request):
    test = f"{__file__}::{test_lists_equal_a_brute_force_ranking_ties_and_all.__name__}"
    command = sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(command, env=generic, cwd=request.config.rootpath, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_an_item_that_just_reaches_its_bound_is_not_skipped():
    direction = np.random.default_rng(0).normal(size=50).astype(np.float32)
    items = np.outer(1 + np.arange(3000) % 3 * 1e-7, direction).astype(np.float32)
    scores = ItemVectors(items).scores(direction[None])
    short, whole = (top_of_everything(scores, 1, 3000, length) for length in (5, 3000))
    np.testing.assert_equal(short.item, whole.item[:, :5])


@pytest.mark.parametrize("size", [200, 2000])
def test_a_score_that_is_no_number_is_never_listed_and_hides_no_other(size):
    items = np.arange(size, dtype=np.float32)[:, None]
    items[-50] = np.nan
    lists = top_of_everything(ItemVectors(items).scores(np.ones((1, 1))), 1, size, 60)
    assert lists.item[0].tolist() == [size - back for back in range(1, 62) if back != 50]


@pytest.mark.parametrize(("bias", "expected"), [(None, UNKNOWN), (np.float32([0, 2, 1]), 1)])
def test_a_zero_vector_has_a_list_only_if_items_have_biases(bias, expected):
    scores = ItemVectors(np.eye(3, dtype=np.float32), bias).scores(np.zeros((1, 3)))
    assert top_of_everything(scores, 1, 3, 1).item[0, 0] == expected


def test_pairs_are_scored_with_both_biases_and_an_unknown_item_with_neither_part():
    items = ItemVectors(np.float32([[1, 2], [3, 4]]), np.float32([10, 20]))
    scores = items.scores(np.float32([[1, 0], [0, 1]]), np.float32([100, 200]))
    assert scores.at(np.int32([1, 0, 1]), np.int32([0, 1, UNKNOWN])).tolist() == [212, 123, 200]
    assert top_of_everything(scores, 2, 2, 1).score.tolist() == [[123], [224]]


def test_similarity_is_the_cosine():
    items = ItemVectors(np.float32([[2, 0], [3, 3], [-1, 0], [0, 0]]))
    lists = top_of_everything(items.similarity(np.int32([0])), 1, 4, 4)
    assert lists.item.tolist() == [[0, 1, 3, 2]]
    np.testing.assert_allclose(lists.score, [[1, 0.5**0.5, 0, -1]], atol=1e-6)


@pytest.mark.parametrize("places", [1, 6, 25])
def test_because_is_the_nearest_other_item_that_the_user_did_not_dislike(places):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 11)).astype(np.float32)
    ratings = random.integers(1, 6, (300, 60)) * (random.random((300, 60)) < 0.08)
    listed = random.integers(UNKNOWN, 60, (300, places)).astype(np.int32)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = (unit @ unit.T * (1 - np.eye(60)))[listed] * (ratings >= 3)[:, None]
    found = (cosines.max(axis=2) > 0) & (listed != UNKNOWN)
    reasons = ItemVectors(vectors).scores(np.ones((300, 11))).because(history_of(ratings), listed)
    np.testing.assert_equal(reasons, np.where(found, cosines.argmax(axis=2), UNKNOWN))


@pytest.mark.parametrize("blur", [0, 1e-7, 1e-4, 1])
def test_a_reason_is_the_same_in_a_large_batch_as_alone_even_among_near_copies(blur):
    random = np.random.default_rng(0)
    vectors = np.tile(random.normal(size=(50, 20)), (3, 1)) + blur * random.normal(size=(150, 20))
    density = random.uniform(0, 0.5, (120, 1))
    history = history_of(random.integers(1, 6, (120, 150)) * (random.random((120, 150)) < density))
    listed = random.integers(UNKNOWN, 150, (120, 10)).astype(np.int32)
    scores = ItemVectors(vectors.astype(np.float32)).scores(np.ones((120, 20)))
    alone = [scores.because(history.take(np.int32([u])), listed[[u]])[0] for u in range(120)]
    np.testing.assert_equal(scores.because(history, listed), alone)
