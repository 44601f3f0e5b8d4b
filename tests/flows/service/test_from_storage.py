"""Runs publish to a bucket, and a service elsewhere follows it."""

import pytest

import recsys
from recsys.errors import SettingsError
from tests.flows.server.site import eventually
from tests.flows.service.running import serving
from tests.flows.shop import traces
from tests.s3 import SECRET


def test_a_missing_bucket_stops_a_run_before_it_reads_anything(s3_server, shop):
    with pytest.raises(SettingsError, match="create the bucket"):
        shop.run(destinations=[{"kind": "parquet", "path": "s3://no-such-bucket/lists"}])
    assert not list(shop.workspace.glob("cache/*.*"))


def test_a_service_follows_a_bucket_through_an_outage_a_rollback_and_an_erasure(bucket, shop):
    from flows.cli.releases import forget, rollback

    settings = {"models": "popular", "destinations": [{"kind": "release", "path": bucket.url}]}
    (elsewhere := shop.folder / "elsewhere").mkdir()
    words = "--from", bucket.url, "--poll", "0.2", "--workers", "1"

    def followed():
        release = shop.current.resolve().name
        eventually(lambda: api.get("/health").json()["release"] == release)
        return len(api.get("/recommendations?user=U199").json()["items"])

    shop.run(top=5, **settings)
    with serving(elsewhere, *words) as service, service.client() as api:
        assert followed() == 5
        with bucket.refusing("", "", 500, "InternalError"):
            eventually(lambda: "storage is up" in service.log())
            assert followed() == 5
        shop.refresh(top=7, **settings)
        assert followed() == 7
        rollback(workspace=shop.workspace)
        assert recsys.load(bucket.url).strangers(["U199"]) == []
        forget(["U199"], workspace=shop.workspace)
        assert followed() == 5
        assert (
            "Leaderboard"
            in api.get(f"/explorer/releases/{shop.current.resolve().name}/report").text
        )
    bucket.files.get(bucket.name, str(shop.folder / "bucket"), recursive=True)
    assert traces(shop.folder / "bucket", ["U198"])
    assert not traces(shop.folder / "bucket", ["U199", service.token])
    assert not traces(elsewhere, ["U199"]) and not traces(shop.folder, [SECRET])
