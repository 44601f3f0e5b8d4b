import json

import pandas as pd

from recsys.publishing.release import Release
from tasks.artifacts import artifacts_of
from tests.flows.shop import RATINGS, computed


def test_runs_and_refreshes_keep_a_record_that_evaluate_agrees_with(shop):
    settings = {"models": "ease", "experiment": {"control": 0.2}, "lists": {"email": {"top": 3}}}
    earlier = RATINGS[RATINGS["timestamp"] <= RATINGS["timestamp"].quantile(0.8)]
    shop.export(earlier)
    shop.run(**settings)
    lists = shop.table()
    control = set(lists.loc[lists["source"] == "control", "user"])
    assert set(shop.table("lists/email").query("source == 'control'")["user"]) == control != set()
    shop.export(RATINGS)
    assert "evaluate as served" not in computed(shop.refresh(**settings))

    outcomes = shop.table("outcomes").set_index(["list", "metric"])
    assert outcomes.loc["lists/email", "k"].max() == 3
    lists[~lists["user"].isin(control)].to_csv(shop.folder / "lists.csv", index=False)
    RATINGS.drop(earlier.index).to_csv(shop.folder / "later.csv", index=False)
    scores = json.loads(
        shop.call("evaluate", "lists.csv", "--against", "later.csv", "--json").stdout
    )
    for metric in ("ndcg", "recall"):
        assert abs(scores[metric] - outcomes.loc[("recommendations", metric), "value"]) < 1e-12

    before = shop.table("outcomes")
    shop.call("forget", min(control))
    pd.testing.assert_frame_equal(shop.table("outcomes"), before)
    assert "What they caused" in (shop.current / "report.html").read_text()


def test_a_reason_comes_with_its_title(published):
    row = published.table().dropna(subset="because").iloc[0]
    named = f"Book {row['because']} ({row['because']})"
    assert named in published.call("recommend", row["user"]).stdout
    assert named in artifacts_of(Release(published.current.resolve()))[-3]["data"]
