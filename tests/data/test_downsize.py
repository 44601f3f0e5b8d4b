from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys.data import downsize as module
from recsys.data.downsize import DownsizeSettings, downsize, k_core
from recsys.data.generate import planted
from recsys.errors import SettingsError
from tests.examples import interactions, pairs_of, small_data


def plain_core(pairs, for_users, for_items):
    users, items = Counter(u for u, _ in pairs), Counter(i for _, i in pairs)
    kept = [(u, i) for u, i in pairs if users[u] >= for_users and items[i] >= for_items]
    return pairs if kept == pairs else plain_core(kept, for_users, for_items)


@given(small_data(6, 6), st.integers(1, 4), st.integers(1, 4))
def test_the_core_is_what_repeated_dropping_leaves(data, for_users, for_items):
    core = k_core(data, for_users, for_items)
    kept = data.select(core.holds(data))
    assert pairs_of(kept) == plain_core(pairs_of(data), for_users, for_items)
    assert kept.counts().items() <= core.summary().items()


def test_a_minimum_that_leaves_nothing_names_the_largest_that_works():
    data = interactions(*((user, item) for user in "abc" for item in "wxyz"))
    with pytest.raises(SettingsError, match="largest that works is 3"):
        downsize(data, DownsizeSettings(min_ratings=40))
    with pytest.raises(SettingsError, match="min_user_ratings = 4 and min_item_ratings = 2"):
        downsize(data, DownsizeSettings(min_user_ratings=9, min_item_ratings=2))


@pytest.mark.parametrize(("users", "minimum"), [(300, 5), (2500, 2), (5800, 1)])
def test_the_default_minimum_falls_until_enough_is_left(monkeypatch, users, minimum):
    data = planted(users, 1500, 6000, activity_spread=0.3).ratings
    assert downsize(data, DownsizeSettings()).ratings == len(data)
    monkeypatch.setattr(module, "_KEEP_ALL_UP_TO", 1000)
    assert downsize(data, DownsizeSettings()).min_user_ratings == minimum


@pytest.mark.parametrize(
    ("name", "minimum", "counts"),
    [
        ("movielens-2015", 5, [90_318, 718, 3_414]),
        ("movielens-2015", 40, [39_867, 349, 512]),
        ("movielens-2018", 5, [90_274, 610, 3_650]),
        ("movielens-2018", 40, [38_891, 321, 534]),
    ],
)
def test_real_cores_have_their_known_sizes(shared_data, name, minimum, counts):
    data = recsys.read_ratings(shared_data / name / "ratings.csv")
    core = downsize(data, DownsizeSettings(min_ratings=minimum))
    assert list(core.summary().values())[:3] == counts


def test_the_default_minimum_doubles_while_the_core_is_too_wide(monkeypatch):
    data = planted(2000, 1500, 30_000, activity_spread=1.5).ratings
    monkeypatch.setattr(module, "_KEEP_ALL_UP_TO", 1000)
    narrower = k_core(data, 10, 10)
    monkeypatch.setattr(module, "MOST_VECTORS", narrower.users.sum() + narrower.items.sum())
    assert downsize(data, DownsizeSettings()).summary() == narrower.summary()
    assert downsize(data, DownsizeSettings(min_ratings=5)).min_user_ratings == 5
    monkeypatch.setattr(module, "MOST_VECTORS", 1)
    assert downsize(data, DownsizeSettings()).ratings >= len(data) / 4
