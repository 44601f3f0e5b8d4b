"""What the gate holds back, and what it says and keeps when it does."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flows.cli import releases
from recsys.data.rows import DAY
from recsys.errors import HeldError, InputError
from recsys.publishing.gate import Gate
from recsys.publishing.settings import PublishSettings
from recsys.publishing.sketch import SKETCH, Sketch
from recsys.publishing.workspace import Workspace
from tests.flows.shop import RATINGS

QUICK = {"models": "rp3beta"}
INVERTED = RATINGS.assign(rating=6 - RATINGS["rating"])


def listed(shop, capsys):
    capsys.readouterr()
    releases.releases(as_json=True, workspace=shop.workspace)
    return json.loads(capsys.readouterr().out)


def test_a_held_run_is_kept_and_listed_with_its_remedy(shop, capsys):
    good = shop.run(**QUICK)
    shop.export(INVERTED)
    for start in (shop.run, shop.refresh):
        with pytest.raises(HeldError, match=r"another value.*--force"):
            start(**QUICK)
    held, _, current = listed(shop, capsys)
    assert (held["kind"], current["release"], current["current"]) == ("held", good.release, True)
    assert "--force" in held["remedy"]
    report = Path(held["report"]).read_text()
    assert "This run was held back" in report
    with pytest.raises(InputError, match="was held back"):
        releases.rollback(held["release"], workspace=shop.workspace)


def test_the_same_model_must_keep_some_of_the_top_of_its_lists(shop):
    draft = shutil.copytree(shop.run(**QUICK).folder, shop.folder / "draft")
    store, sketch = Workspace(shop.workspace).store, Sketch.read(draft / SKETCH)
    gate = Gate.of(store, store.current().manifest, sketch, PublishSettings())
    assert gate.moved_lists(draft) == []
    shop.table().query("rank > 10").to_parquet(draft / "recommendations.parquet", index=False)
    assert gate.moved_lists(draft) == ["the lists keep 0% of the items that were at their top"]


def test_a_refresh_with_one_rating_throughout_is_held_whatever_scale_that_suggests(shop):
    shop.export(RATINGS.assign(rating=2 * RATINGS["rating"]))
    shop.run(**QUICK)
    shop.export(RATINGS.assign(rating=5))
    with pytest.raises(HeldError, match="every rating is now 5"):
        shop.refresh(**QUICK)
    shop.export(RATINGS)
    with pytest.raises(InputError, match="scale has changed"):
        shop.refresh(force=True, **QUICK)


def test_a_good_night_after_a_forced_bad_one_names_the_release_to_go_back_to(shop):
    good = shop.run(**QUICK)
    shop.export(INVERTED)
    shop.run(force=True, **QUICK)
    shop.export(RATINGS)
    with pytest.raises(HeldError, match=f"recsys rollback {good.release}"):
        shop.run(**QUICK)
    releases.rollback(good.release, workspace=shop.workspace)
    assert shop.run(**QUICK).release == good.release


def test_no_refresh_publishes_the_new_rows_that_a_run_found_harmful(shop):
    shop.run(models="ease")
    random, more = np.random.default_rng(0), RATINGS[: len(RATINGS) * 2 // 5]
    noise = more.assign(
        user=random.choice(RATINGS["user"].unique(), len(more)),
        item=random.choice(RATINGS["item"].unique(), len(more)),
        rating=random.choice([1, 5], len(more)),
        timestamp=RATINGS["timestamp"].max() + random.integers(DAY, 400 * DAY, len(more)),
    )
    rows = pd.concat([RATINGS, noise]).drop_duplicates(["user", "item"])
    shop.export(rows)
    with pytest.raises(HeldError, match="quality dropped"):
        shop.run(models="ease")
    for day in range(4):  # longer than the held run itself is kept
        shop.export(rows[: len(rows) - day])
        with pytest.raises(HeldError, match="same new rows, as quality dropped"):
            shop.refresh(models="ease")
    shop.export(RATINGS[1:])
    assert shop.refresh(models="ease").new_release


def test_small_losses_add_up_until_one_is_forced(shop):
    def refresh(users, force=False):
        shop.export(RATINGS[RATINGS["user"] < f"U{users}"])
        return shop.refresh(force, **QUICK)

    shop.run(**QUICK)
    refresh(170)
    with pytest.raises(HeldError, match="over several releases"):
        refresh(140)
    refresh(140, force=True)
    assert refresh(130).new_release


@pytest.mark.parametrize("lost", ["manifest.json", "sketch.npz", "SHA256SUMS", "the link"])
def test_damage_does_not_turn_the_gate_off(shop, lost):
    shop.run(**QUICK)
    if lost == "the link":
        shop.current.unlink()
    else:
        (shop.current / lost).write_bytes((shop.current / lost).read_bytes()[:100])
    shop.export(INVERTED)
    with pytest.raises(HeldError, match="another value"):
        shop.run(**QUICK)
    shop.export(RATINGS)
    assert shop.run(**QUICK).new_release
    assert Workspace(shop.workspace).store.current().is_whole()
