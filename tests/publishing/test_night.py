"""When a run continues the last winners, and what it then holds out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys.data.generate import planted
from recsys.data.split import TEST, TRAIN, SplitSettings, split
from recsys.evaluation.leaderboard import Figure
from recsys.evaluation.seen import following
from recsys.publishing.decline import declined
from recsys.publishing.lineage import Conditions
from recsys.publishing.night import Last, Tonight
from recsys.publishing.settings import NightSettings
from recsys.publishing.sketch import Sketch
from recsys.reading.loading import read_dataset
from recsys.settings import Settings

ROWS = planted(300, 100, 6000).ratings.to_table().to_pandas().drop(columns="count")
ROWS = ROWS.sort_values("timestamp", ignore_index=True)
USUAL = Conditions(version="a", settings="a", forgotten="", kind_of_data="a")


def figure(value, margin=0.001, users=500):
    return Figure(value=value, low=value - margin, high=value + margin, users=users)


def tonight(rows):
    name = str(pd.util.hash_pandas_object(rows).sum())
    return Tonight(USUAL, name, Sketch.of(read_dataset(rows, None, None)))


def nights(exports, **settings):
    """The lineage of each run after the first. Each finds a quality of its number."""
    first, *others = map(tonight, exports)
    last = Last("0", first.compared("first"), {"ranker": figure(0)}, first.sketch)
    for number, night in enumerate(others, 1):
        lineage = night.after(last, NightSettings(**settings))
        last = Last(str(number), lineage, {"ranker": figure(number)}, night.sketch)
        yield lineage


def test_runs_continue_until_the_cadence_and_remember_the_comparison():
    found = list(nights([ROWS[: 5000 + 10 * day] for day in range(5)], compare_after=2))
    assert [(one.reason, one.nights, one.continues, one.compared_in) for one in found] == [
        *((None, 1, "0", "0"), (None, 2, "1", "0")),
        *(("cadence", 0, None, None), (None, 1, "3", "3")),
    ]
    assert [found[at].quality["ranker"].value for at in (1, 3)] == [0, 3]
    assert next(nights([ROWS[:-1], ROWS], compare_after=0)).reason == "cadence"


@pytest.mark.parametrize(
    "export",
    [
        lambda day: ROWS[: 4000 + 350 * day],
        lambda day: ROWS[450 * day :],
        lambda day: ROWS[300 * day : 4000 + 300 * day],
        lambda day: ROWS.assign(rating=ROWS["rating"].mask(ROWS.index < 450 * day, 2.5)),
    ],
    ids=["growth", "loss", "a moving window", "other values"],
)
def test_small_changes_in_the_data_add_up_to_a_comparison(export):
    assert [one.reason for one in nights(map(export, range(4)))] == [None, None, "new_data"]


@pytest.mark.parametrize("condition", Conditions.model_fields)
def test_a_changed_condition_is_the_reason_to_compare(condition):
    first, second = tonight(ROWS[:-1]), tonight(ROWS)
    second = replace(second, conditions=USUAL.model_copy(update={condition: "b"}))
    lineage = second.after(Last("0", first.compared("first"), {}, first.sketch), NightSettings())
    assert (lineage.mode, lineage.reason) == ("compared", condition)
    assert lineage.sentence().startswith("The models were compared in full, as")


def test_only_settings_that_bear_on_training_count_as_changed():
    def differs(**changes):
        return Settings(**changes).for_comparison() != Settings().for_comparison()

    assert not differs(source="monday.csv", top=3, threads=1, rules={"max_per_category": 2})
    for change in ({"seed": 1}, {"rules": {"allow_repeats": True}}, {"split": {"test": 0.2}}):
        assert differs(**change)


def test_a_drop_counts_if_it_is_both_large_and_beyond_noise():
    def roles(ndcg, rmse, tolerance=1, **spread):
        now = {"ranker": figure(ndcg, **spread), "rating_model": figure(rmse, **spread)}
        return list(declined(now, {"ranker": figure(0.2), "rating_model": figure(1)}, tolerance))

    assert roles(0.18, 1.03) == ["ranker", "rating_model"]
    assert roles(0.22, 0.97) == roles(0.193, 1.015) == []
    assert roles(0.193, 1.015, tolerance=0.5) == ["ranker", "rating_model"]
    assert roles(0.18, 1.03, margin=0.03) == roles(0.18, 1.03, users=10) == []


def sides(made):
    """Each event's part, by its ids and time."""
    data, events = made.data, made.data.unmerged
    ids = data.users.decode(events.user).to_pylist(), data.items.decode(events.item).to_pylist()
    return pd.Series(made.parts, pd.MultiIndex.from_arrays([*ids, events.time]))


@pytest.mark.parametrize("method", ["latest", "random", "cutoff"])
@pytest.mark.parametrize("repeats", [False, True])
def test_no_row_that_was_trained_on_is_held_out_later(method, repeats):
    rows = ROWS
    if repeats:
        again = ROWS[::3].assign(timestamp=ROWS["timestamp"] + 10**7)
        rows = pd.concat([ROWS, again], ignore_index=True).drop(columns="rating")
    # Rows come and go anywhere, so that codes shift and a plain split would move some.
    before, plain = (
        split(read_dataset(one, None, None).ratings, SplitSettings(method=method))
        for one in (
            rows[rows["user"] > "U010"].drop(rows.index[-200::9], errors="ignore"),
            rows[:-300],
        )
    )
    was, usual, now = map(sides, (before, plain, following(plain, before)))
    shared = now.index.isin(was.index)
    assert ((was[now.index[shared]] == TRAIN) & (usual[shared] > TRAIN)).any()
    assert (now[shared] <= was[now.index[shared]]).all()
    assert (now[~shared] == usual[~shared]).mean() > 0.95
    if method == "random":
        assert np.mean(now == TEST) == pytest.approx(np.mean(usual == TEST), rel=0.1)


def test_an_item_that_is_rated_anew_is_not_held_out_and_the_rest_stays_in_order():
    user = ROWS["user"].mode()[0]
    first = ROWS.index[ROWS["user"] == user][0]
    again = ROWS.assign(timestamp=ROWS["timestamp"].mask(ROWS.index == first, 2 * 10**9))
    before, plain = (
        split(read_dataset(one, None, None).ratings, SplitSettings()) for one in (ROWS, again)
    )
    usual, now = sides(plain), sides(following(plain, before))
    assert usual[user].loc[ROWS["item"][first]].item() == TEST
    assert (now[user] == TRAIN).all()
    assert now.drop(user).equals(usual.drop(user))
