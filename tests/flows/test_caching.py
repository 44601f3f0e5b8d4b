import os

import pytest

from recsys.errors import InputError, ModelError, RecsysError, TransientError
from recsys.settings import Settings
from tasks import cache, stage
from tests.flows.shop import RATINGS, computed


def test_a_second_run_takes_all_but_publishing_from_the_cache_and_makes_no_release(shop):
    first, second = shop.run(), shop.run()
    assert computed(first) == [stage.name for stage in first.stages]
    assert computed(second) == ["publish"]
    assert (first.new_release, second.new_release, second.release) == (True, False, first.release)


def test_each_change_recomputes_what_depends_on_it_and_no_more(shop, monkeypatch):
    def run(**changes):
        return computed(shop.run(ranker="ease", rating_model="baseline", **changes))

    everything = run()
    assert run(model={"matfac-als": {"factors": 3}}) == [
        *("train matfac-als", "evaluate matfac-als", "choose", "publish"),
    ]
    serving = ["rules", "evaluate as served", "recommend", "publish"]
    assert run(rules={"max_per_category": 9}) == serving

    shop.describe(lambda item: f"Novel {item}")
    assert run() == ["fetch", "convert items", "join", *serving]
    assert shop.table()["title"].str.startswith("Novel").all()

    shop.export(RATINGS.sample(frac=1, random_state=0))
    assert run() == ["fetch", "convert", "publish"]

    # The same size and modification time, as after a copy that keeps times.
    before = shop.ratings.stat()
    shop.ratings.write_text(shop.ratings.read_text().replace(",1.0,", ",2.0,"))
    os.utime(shop.ratings, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert {"convert", "train ease", "refit ease", "recommend"} <= set(run())

    monkeypatch.setattr(cache, "code_fingerprint", lambda: "edited")
    assert run() == everything[1:]


def test_the_code_fingerprint_covers_every_library_file(tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    monkeypatch.setattr(cache.recsys, "__file__", str(tmp_path / "__init__.py"))
    fingerprints = set()
    for text in ("a = 1", "a = 2"):
        (tmp_path / "models" / "new.py").write_text(text)
        fingerprints.add(cache.code_fingerprint.__wrapped__())
    assert len(fingerprints) == 2


def test_a_deleted_or_truncated_cached_file_is_made_again(shop):
    shop.run()
    lists, folder = shop.table(), shop.workspace / "cache"
    next(folder.glob("train-ease.*/model.npz")).unlink()
    os.truncate(next(folder.glob("convert.*/ratings/rows.parquet")), 100)
    os.truncate(next(folder.glob("recommend.*/recommendations.parquet")), 100)
    os.truncate(next(folder.glob("results/split.*")), 10)
    again = shop.run()
    assert computed(again) == ["convert", "split", "train ease", "recommend", "publish"]
    assert shop.table().equals(lists)
    assert not again.new_release


def test_settings_a_then_b_then_a_publish_a_again(shop):
    for top in (3, 4, 3):
        assert shop.run(top=top).new_release
        assert shop.table()["rank"].max() == top


def test_the_cache_and_the_releases_stay_bounded_and_other_files_are_left(shop):
    theirs = [shop.workspace / "cache/notes.txt", shop.workspace / "published/releases/mine/a"]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("keep me")
    for top in range(1, 6):
        shop.run(top=top, models="popular", publish={"keep_releases": 2})
    assert len(list(shop.workspace.glob("cache/recommend.*"))) == cache.KEPT_FOR_EACH_STAGE
    assert len(list(shop.workspace.glob("cache/results/recommend.*"))) == cache.KEPT_FOR_EACH_STAGE
    assert len(list(shop.workspace.glob("published/releases/2*"))) == 2
    assert all(path.exists() for path in theirs)


@pytest.mark.parametrize(("error", "calls"), [(TransientError, 3), (InputError, 1)])
def test_transient_faults_are_retried_and_bad_input_is_not(shop, monkeypatch, error, calls):
    seen, locate = [], Settings.locate

    def flaky(*arguments):
        seen.append(1)
        if len(seen) < 3:
            raise error("not now")
        return locate(*arguments)

    monkeypatch.setattr(Settings, "locate", flaky)
    monkeypatch.setattr(stage, "RETRY_DELAYS", [0, 0, 0])
    if error is InputError:
        with pytest.raises(InputError, match="not now"):
            shop.run(models="popular")
    else:
        assert shop.run(models="popular").new_release
    assert len(seen) == calls


def test_a_download_is_tried_three_times_through_the_flow(shop, website, monkeypatch):
    monkeypatch.setattr(stage, "RETRY_DELAYS", [0, 0, 0])
    website.faults = [503] * 12
    with pytest.raises(RecsysError, match="503"):
        shop.run(source=f"{website.url}/ratings.csv.gz", models="popular")
    assert len(website.requests) == 3


def test_a_failing_model_is_reported_and_sinks_the_run_only_if_it_is_the_last(shop):
    diverging = {"matfac-sgd": {"step": "fixed", "learning_rate": 50}}
    outcome = shop.run(models="ease,matfac-sgd", model=diverging)
    assert outcome.rating_model == "baseline"
    assert "learning_rate" in outcome.failures["matfac-sgd"]
    with pytest.raises(ModelError, match="learning_rate"):
        shop.run(models="matfac-sgd", model=diverging)
