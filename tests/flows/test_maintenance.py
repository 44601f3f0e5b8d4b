"""Releases after they are published: today's rules, copies and moves, damage, and erasure."""

import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import recsys
from flows.cli import releases, runs
from recsys.errors import HeldError, InputError, RecsysError, SettingsError
from recsys.publishing import erasure
from recsys.publishing.release import Release
from recsys.publishing.workspace import Workspace
from recsys.service.explorer.views import why_barred
from recsys.service.loaded import LoadedRelease
from recsys.settings import Settings
from tests.flows.shop import RATINGS, Shop, traces

QUICK = {"models": "rp3beta"}
ANN = "ann@example.org"


def change_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_half_a_catalogue_lets_no_excluded_item_in_even_when_forced(shop):
    shop.export(RATINGS.assign(title="Book " + RATINGS["item"]))  # as a shop's orders have
    catalogue = pd.read_csv(shop.items)
    catalogue[::2].to_csv(shop.items, index=False)
    shop.run(force=True, rules={"exclude_categories": ["g1"]}, **QUICK)
    assert set(shop.table()["item"]) <= set(catalogue[::2].query("genre != 'g1'")["item"])


def test_an_item_that_never_had_a_title_is_listed_and_a_deleted_one_is_not(shop):
    catalogue = pd.read_csv(shop.items).set_index("item")
    untitled, deleted = RATINGS["item"].value_counts().index[:2]
    for gone, top in (([untitled], 25), ([untitled, deleted], 25), ([untitled, deleted], 24)):
        catalogue.drop(gone).to_csv(shop.items)
        shop.run(top=top, **QUICK)
        assert {untitled, deleted} - set(shop.table()["item"]) == set(gone[1:])


def test_a_rollback_keeps_the_last_known_bars_where_the_stock_cannot_be_read(shop):
    first, stock = shop.run(**QUICK), shop.folder / "stock.txt"
    sold_out = shop.table("popular")["item"][0]
    stock.write_text(",".join(set(RATINGS["item"]) - {sold_out}))
    shop.run(rules={"allowed_items": stock}, **QUICK)
    stock.unlink()
    releases.rollback(workspace=shop.workspace)
    assert Release(shop.current.resolve()).manifest.restocks == first.release
    assert sold_out not in set(shop.table()["item"])


def test_a_rollback_reads_again_a_catalogue_that_came_with_a_remote_folder(shop):
    (export := shop.folder / "export").mkdir()
    shop.ratings.rename(export / "ratings.csv")
    catalogue = pd.read_csv(shop.items)
    catalogue.to_csv(export / "catalogue.csv", index=False)
    first = shop.run(source=export.as_uri(), items=None, **QUICK)
    dropped = shop.table("popular")["item"][0]
    catalogue[catalogue["item"] != dropped].to_csv(export / "catalogue.csv", index=False)
    releases.rollback(first.release, workspace=shop.workspace)
    assert dropped not in set(shop.table()["item"])


def test_any_failed_run_keeps_the_current_release_to_the_blocks(shop, monkeypatch):
    def crash(*arguments):
        raise MemoryError

    shop.run(lists={"email": {"top": 3}}, **QUICK)
    first, second = shop.table("popular")["item"][:2]
    settings = QUICK | {"rules": {"blocked_items": (blocked := shop.folder / "blocked.txt")}}
    blocked.write_text(f"item\n{first}")
    with pytest.raises(SettingsError, match="not a writable folder"):
        shop.run(destinations=[{"kind": "csv", "path": blocked / "out"}], **settings)
    assert first not in set(shop.table()["item"])
    blocked.write_text(f"item\n{second}")
    monkeypatch.setattr(Settings, "locate", crash)
    with pytest.raises(MemoryError):
        shop.run(**settings)
    assert second not in set(shop.table()["item"])

    # The release still has the named list, which its settings now lack.
    loaded = LoadedRelease(home := Workspace(shop.workspace), home.store.current())
    assert "blocked" in why_barred(loaded, int(loaded.dataset.item_codes([second])[0]), "email")


def test_held_nights_follow_the_stock_both_ways_and_make_no_needless_release(shop):
    def held_night(*blocked):
        (shop.folder / "blocked.txt").write_text("\n".join(["item", "I099", *blocked]))
        with pytest.raises(HeldError):
            shop.refresh(**settings)
        return shop.current.resolve().name

    settings = QUICK | {"rules": {"blocked_items": shop.folder / "blocked.txt"}}
    (shop.folder / "blocked.txt").write_text("item\nI099")
    first, best = shop.run(**settings).release, shop.table("popular")["item"][0]
    shop.export(RATINGS[:2000])
    assert held_night(best) == held_night(best) != first
    assert best not in set(shop.table()["item"])
    assert held_night() == first


@pytest.mark.parametrize("how", [shutil.copytree, shutil.move], ids=["copied", "moved"])
def test_a_project_in_another_folder_writes_only_there(tmp_path, prefect_api, how):
    (tmp_path / "old").mkdir()
    old = Shop(tmp_path / "old", prefect_api)
    for top in (2, 3):
        old.run(top=top, destinations=[{"kind": "sqlite", "path": old.folder / "db"}], **QUICK)
    before, new = (old.folder / "db").read_bytes(), tmp_path / "new"
    how(old.folder, new)

    def loaded():
        with closing(sqlite3.connect(new / "db")) as database:
            query = "SELECT count(DISTINCT user), max(rank) FROM recommendations"
            return database.execute(query).fetchone()

    releases.rollback(workspace=new / "workspace")
    assert loaded() == (200, 2)
    RATINGS[RATINGS["user"] != "U001"].to_csv(new / "ratings.csv", index=False)
    runs.refresh(workspace=new / "workspace")
    assert loaded() == (199, 2)
    if how is shutil.move:
        assert not old.folder.exists()
    else:
        assert (old.folder / "db").read_bytes() == before


def test_a_copy_leaves_a_destination_outside_the_project_alone(tmp_path, prefect_api):
    (tmp_path / "old").mkdir()
    old = Shop(tmp_path / "old", prefect_api)
    old.run(destinations=[{"kind": "csv", "path": tmp_path / "live"}], **QUICK)
    shutil.copytree(old.folder, tmp_path / "new", symlinks=True)
    assert Settings.recorded(Workspace(old.workspace)).destinations
    with pytest.raises(SettingsError, match="may be another project's"):
        Settings.recorded(Workspace(tmp_path / "new" / "workspace"))


def test_a_file_changed_at_the_same_size_is_never_used_and_is_repaired(shop):
    settings = QUICK | {"destinations": [{"kind": "csv", "path": shop.folder / "out"}]}
    first, exported = shop.run(**settings), shop.folder / "out/current/recommendations.csv"
    whole = exported.read_bytes()
    change_a_byte(exported)
    assert not shop.run(**settings).new_release
    assert exported.read_bytes() == whole

    change_a_byte(shop.current / "models/ranker.npz")
    for use in (lambda: recsys.load(shop.workspace), lambda: shop.refresh(**settings)):
        with pytest.raises(InputError, match=r"ranker\.npz is missing or damaged"):
            use()
    assert shop.run(**settings).new_release
    with pytest.raises(InputError, match="damaged"):
        releases.rollback(first.release, workspace=shop.workspace)


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 2, "files": {}}', "\udcff"])
def test_a_damaged_manifest_is_one_clear_error(published, tmp_path, text):
    shutil.copytree(published.workspace / "published", tmp_path / "published", symlinks=True)
    (tmp_path / "published/current/manifest.json").write_text(text, errors="surrogateescape")
    for use in (recsys.load, lambda folder: runs.refresh(workspace=folder)):
        with pytest.raises(InputError, match=r"manifest\.json is missing or damaged"):
            use(tmp_path)


@pytest.fixture
def with_ann(shop):
    """Ann is the most active user, so the report shows her. One of her rows is unreadable."""
    busiest = RATINGS["user"].value_counts().index[0]
    shop.export(RATINGS.assign(user=RATINGS["user"].replace(busiest, ANN)))
    with shop.ratings.open("a") as file:
        file.write(f"{ANN},I001,five,1400000000\n")
    (people := shop.folder / "people.csv").write_text(f"user,town\n{ANN},Ayr\nU001,Ayr\n")
    kinds = ("csv", "jsonl", "neo4j", "sqlite")
    destinations = [{"kind": kind, "path": shop.folder / "out" / kind} for kind in kinds]
    settings = QUICK | {"user_info": people, "destinations": destinations}
    shop.run(top=3, **settings)
    shop.run(top=4, **settings)
    assert shop.current.resolve() / "report.html" in traces(shop.workspace, [ANN])
    return settings


def traces_of_ann(shop):
    return traces(shop.workspace, [ANN]) + traces(shop.folder / "out", [ANN])


def test_a_forgotten_user_is_gone_for_good_and_others_keep_their_lists(shop, with_ann, capsys):
    others = shop.table().query("user != @ANN").reset_index(drop=True)
    releases.forget([ANN.upper(), "nobody"], workspace=shop.workspace)
    assert capsys.readouterr().out.count("No release held") == 1
    assert traces_of_ann(shop) == []
    pd.testing.assert_frame_equal(shop.table(), others)
    releases.rollback(workspace=shop.workspace)
    assert shop.table()["rank"].max() == 3
    (own := shop.workspace / "downloads" / "notes.txt").parent.mkdir(exist_ok=True)
    own.touch()
    assert shop.run(source=shop.ratings.as_uri(), **with_ann).input.users == 199
    assert traces_of_ann(shop) == []
    assert list(own.parent.iterdir()) == [own]


def test_the_next_run_finishes_an_erasure_that_was_cut_short(shop, with_ann, monkeypatch):
    def full_disk(*arguments):
        raise RecsysError("no room")

    with monkeypatch.context() as patch:
        patch.setattr(erasure, "finish", full_disk)
        with pytest.raises(RecsysError, match="not complete"):
            releases.forget([ANN], workspace=shop.workspace)
    link = shop.current.rename(shop.folder / "link")
    with pytest.raises(RecsysError, match=r"current is missing.*not complete"):
        releases.forget([ANN], workspace=shop.workspace)
    link.rename(shop.current)
    shop.refresh(**with_ann)
    assert traces_of_ann(shop) == []
