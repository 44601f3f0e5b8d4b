"""One user with an enormous number of events changes nothing for the others."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.data.bots import bots
from recsys.data.generate import planted

PEOPLE = planted(200, 120, 4000).ratings.to_table().drop_columns("count").to_pandas()
KNOWN = sorted(set(PEOPLE["item"]))[::2]


def with_bot(items):
    times = PEOPLE["timestamp"].max() + np.arange(len(items))
    bot = pd.DataFrame({"user": "bot", "item": items, "rating": 5, "timestamp": times})
    return pd.concat([PEOPLE, bot])


CRAWLED = with_bot([*KNOWN, *map("only-{}".format, range(11_000))])


@pytest.mark.parametrize("model", ["popular", "trending", "ease", "matfac-als"])
def test_a_bot_changes_nobodys_list_and_is_not_offered_what_it_has(model):
    lists = recsys.fit(CRAWLED, model).recommend(top=5)
    is_own = lists["user"] == "bot"
    expected = recsys.fit(PEOPLE, model).recommend(top=5)
    assert lists["item"][~is_own].tolist() == expected["item"].tolist()
    assert is_own.sum() == 5
    assert set(lists["item"][is_own]) <= set(PEOPLE["item"]) - set(KNOWN)


@pytest.mark.parametrize("tuning", [{}, {"folds": 3, "trials": 4}])
def test_no_model_is_judged_on_a_bot(tuning):
    how = {"models": ["baseline"], "effort": "quick", "split": {"method": "cutoff"}}
    how["tuning"] = tuning
    ours, expected = (recsys.compare(rows, **how) for rows in (CRAWLED, PEOPLE))
    for metric in ("ndcg", "rmse"):
        pd.testing.assert_series_equal(ours["test", metric], expected["test", metric])


def test_repeats_make_a_bot_unless_others_are_as_busy():
    one = with_bot(KNOWN * 200).drop(columns="rating")
    data = recsys.read_ratings(one)
    assert data.users.ids.filter(bots(data)).to_pylist() == ["bot"]
    alike = [one[one["user"] == "bot"].assign(user=name) for name in "abc"]
    assert not bots(recsys.read_ratings(pd.concat([*alike, one[:30]]))).any()
