"""Several days of changing data, in which runs continue the last release or compare again."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import recsys
from flows.cli import releases
from flows.cli.summary import show_outcome
from recsys.core import storage
from recsys.errors import HeldError
from recsys.models.matfac.als import MatFacAls
from recsys.models.trained import Trained
from tests.flows.shop import RATINGS, computed

ROWS = RATINGS.sort_values("timestamp", ignore_index=True)
QUICK = {"models": "matfac-als"}


def day(shop, number):
    """New users and items arrive, whose ids sort first, and an item and a user go."""
    rows = ROWS[: 5400 + 100 * number]
    rows = rows[(rows["item"] != f"I{number:02}") & (rows["user"] != f"U{number:03}")]
    new = ROWS[-10 * number - 1 :]
    shop.export(pd.concat([rows, new.assign(user="A" + new["user"], item="A" + new["item"])]))


def told(outcome):
    """As the manifest has it."""
    lineage = json.loads((outcome.folder / "manifest.json").read_text())["lineage"]
    return lineage["reason"] or lineage["nights"]


def model(outcome, name="models/ranker"):
    return storage.load(outcome.folder / f"{name}.npz", Trained)


def trained(outcome):
    return [name.split()[1] for name in computed(outcome) if name.startswith("train ")]


def test_by_default_the_winners_go_on_alone_and_are_measured_as_before(shop, capsys):
    usual = {"models": [], "ranker": "blend", "effort": "standard", "tuning": {"trials": 0}}
    day(shop, 0)
    first = shop.run(**usual)
    for number in (1, 2):
        day(shop, number)
        night = shop.run(**usual)
    assert (told(first), told(night)) == ("first", 2)
    assert set(trained(night)) == {"popular", "baseline", "blend", first.rating_model}
    assert len(trained(first)) > len(trained(night))
    assert "A" + ROWS["user"].iloc[-1] in set(shop.table()["user"])

    for name in ("models/ranker", "measuring/blend"):
        before, now = (model(one, name).scorer.reranker.to_stored() for one in (first, night))
        np.testing.assert_equal(now, before)
    was, figure = (one.metrics["blend"]["test"]["ndcg"] for one in (first, night))
    assert was["low"] < figure["value"] < was["high"] and figure != was

    show_outcome(night)
    for text in (capsys.readouterr().out, (night.folder / "report.html").read_text()):
        assert "This is night 2 since the full comparison." in text


def test_a_night_run_again_is_cached_and_publishes_nothing(shop):
    def run(**changes):
        return shop.run(publish={"keep_releases": 1}, night={"compare_after": 1}, **QUICK | changes)

    for number in (0, 1):
        day(shop, number)
        night = run()
    again = run()
    assert (told(night), computed(again), again.new_release) == (1, ["publish"], False)
    shutil.rmtree(shop.workspace / "cache")
    assert not run().new_release
    shorter = run(top=3)
    assert (told(shorter), trained(shorter)) == (1, [])
    day(shop, 2)
    assert told(run()) == "cadence"
    assert len(list(shop.workspace.glob("published/releases/*"))) == 1


def test_weights_are_continued_and_never_meet_the_rows_that_judge_them(shop):
    """With ratings that are noise, only a model that has seen a row can foretell it."""
    noise = ROWS.assign(rating=np.random.default_rng(0).integers(1, 6, len(ROWS)))
    learner = {"factors": 32, "regularization": 0.01, "early_stopping": False, "epochs": 4}
    settings = QUICK | {"rating_model": "matfac-als", "model": {"matfac-als": learner}}
    # Without their latest rows, a plain split holds out rows that were trained on the day before.
    for rows in (noise, noise[noise.groupby("user").cumcount(ascending=False) >= 4]):
        shop.export(rows)
        night = shop.run(**settings, split={"validation": 1, "test": 5})
    assert told(night) == 1
    assert model(night).scorer.epochs == model(night, "measuring/matfac-als").scorer.epochs == 6
    assert model(night).curve[-1].train < 0.5
    errors = {
        name: of["test"]["rmse"]["value"] for name, of in night.metrics.items() if name != "popular"
    }
    assert errors["matfac-als"] > errors["baseline"]


def test_a_run_follows_the_current_release_through_refreshes_holds_and_rollbacks(shop):
    def run(number, **changes):
        day(shop, number)
        return shop.run(**QUICK | changes)

    first, second = run(0), run(1)
    day(shop, 2)
    shop.refresh(**QUICK)
    shop.export(ROWS.assign(rating=6 - ROWS["rating"]))
    with pytest.raises(HeldError):
        shop.run(**QUICK)
    assert run(3).lineage.continues == second.release
    releases.rollback(first.release, workspace=shop.workspace)
    night = run(3)
    assert (night.lineage.continues, told(night)) == (first.release, 1)

    (night.folder / "measuring/matfac-als.npz").write_text("damaged")
    assert recsys.load(shop.workspace).recommend(["U100"]).size
    assert told(run(4)) == "unusable"


def test_a_comparison_on_request_restarts_the_count_even_with_the_same_winner(shop):
    for number in (0, 1):
        day(shop, number)
        shop.run(models="popular")
    asked = shop.run(compare=True, models="popular")
    assert (told(asked), asked.new_release) == ("asked", True)


def test_after_a_forget_nothing_is_continued_or_kept(shop):
    day(shop, 0)
    assert (shop.run(**QUICK).folder / "measuring").exists()
    day(shop, 1)
    releases.forget(["U100"], workspace=shop.workspace)
    assert not list(shop.workspace.glob("published/*/*/measuring"))
    night = shop.run(**QUICK)
    assert told(night) == "forgotten"
    assert model(night).scorer.epochs == model(night).settings.epochs


@pytest.mark.parametrize("reason", ["quality", "failure"])
def test_a_night_that_goes_wrong_ends_with_a_comparison(shop, monkeypatch, reason):
    day(shop, 0)
    first = shop.run(**QUICK)
    spoiled = {"quality": {"regularization": 1e4}, "failure": {"factors": 1}}[reason]
    monkeypatch.setattr(MatFacAls, "for_night", lambda self, fitted: self.replace(**spoiled))
    day(shop, 1)
    night = shop.run(**QUICK)
    assert (told(night), night.failures) == (reason, {})
    assert night.model_settings == first.model_settings
