"""The guides work as they are written. Their figures are free to change."""

import re
import shutil
import sqlite3
import sys
import time
from contextlib import closing

import pandas as pd
import pytest

from recsys.settings import Settings
from tests.flows.service.running import serving
from tests.flows.shop import Shop
from tests.manual import PAGES, examples

pytestmark = pytest.mark.skipif(
    not (shutil.which("sqlite3") and shutil.which("curl")), reason="sqlite3 or curl is not on PATH"
)


def opening(output):
    """Its first two words, less any figures."""
    return " ".join(re.findall(r"\b[^\W\d]{2,}\b", output)[:2])


def follow(shop, page, url=""):
    """Write each file that the page shows, and run each command."""
    blocks = r'^```(?:console|toml title="(the end of )?(.*?)")\n(.*?)^```'
    for is_added, name, text in re.findall(blocks, PAGES[page].read_text(), re.M | re.S):
        if name:
            with (shop.folder / name).open("a" if is_added else "w") as file:
                file.write(text)
        for step in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)[1:]:
            line, _, shown = step.replace("http://127.0.0.1:8000", url).partition("\n")
            fails = shown.startswith("error: ")
            printed = shop.script(
                f"export no_proxy='*'\n{'! ' * fails}{line}{' 2>&1' * fails}"
            ).stdout
            starts = [opening(one) for one in printed.splitlines()]
            assert not shown or opening(shown.replace("/srv/shop", str(shop.folder))) in starts, (
                line
            )


def listed(shop):
    with closing(sqlite3.connect(shop.folder / "lists.db")) as database:
        return pd.read_sql("SELECT * FROM recommendations", database)


@pytest.fixture(scope="module")
def grocer(tmp_path_factory, prefect_api):
    shop = Shop(tmp_path_factory.mktemp("grocer"), prefect_api)
    shop.ratings.unlink()
    shop.items.unlink()
    follow(shop, "guide-shop.md")
    return shop


def test_the_shops_guide_ends_with_lists_of_what_is_in_stock(grocer):
    stock, lists = pd.read_csv(grocer.folder / "stock.csv"), listed(grocer)
    assert (lists["user"].value_counts() == 10).all()
    assert (
        set(lists["item"]) <= set(stock.query("stock > 0")["product_id"]) < set(stock["product_id"])
    )


def test_the_production_guide_keeps_the_good_lists_and_erases_a_customer(grocer):
    before = listed(grocer)
    with serving(grocer.folder, "--workers", "1") as service, service.client() as api:
        while service.process.poll() is None and not api.get("/health").is_success:
            time.sleep(0.1)
        follow(grocer, "guide-production.md", service.url)
    assert Settings.load(grocer.folder / "recsys.toml").schedule.refresh_cron
    others = before.query("user != 'C042'").reset_index(drop=True)
    assert len(others) < len(before)
    pd.testing.assert_frame_equal(listed(grocer), others)


def test_the_research_guides_cells_print_what_it_shows(shop):
    (shop.folder / "cells.py").write_text("\n".join(examples("guide-research.md", "python")))
    printed = shop.command("cells.py", program=(sys.executable,)).stdout
    shown = "".join(examples("guide-research.md", "text"))
    assert set(re.findall(r"\b[a-z][a-z_-]{3,}", shown.rpartition("predicted_rating")[0])) <= set(
        printed.split()
    )
