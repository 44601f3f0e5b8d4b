import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys.compute.top_k import largest, lower_bound, reaching


@given(st.integers(0, 1000), st.integers(1, 300), st.integers(1, 40))
def test_the_largest_few_are_among_those_that_reach_the_lower_bound(seed, size, rank):
    values = np.random.default_rng(seed).normal(size=size).round(1).astype(np.float32)
    floor, places = lower_bound(values, rank), np.empty(size, np.int32)
    near = places[: reaching(values, np.float32(floor), places)]
    np.testing.assert_equal(near, np.flatnonzero(values >= floor))
    best = np.sort(values[values > 0])[::-1][:rank]
    np.testing.assert_equal(np.sort(values[near])[::-1][:rank], best)
    assert largest(values[near], rank) == (best[-1] if len(best) == rank else 0)
