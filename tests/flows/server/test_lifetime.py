import signal
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime

from tests.flows.server.site import alive, eventually
from tests.flows.server.webhook import listening_for

HOURS_AWAY = f"0 {(datetime.now(UTC).hour + 12) % 24} * * *"
DAILY = ("ratings.csv", "--config", "quick.toml", "--cron", HOURS_AWAY)


def test_kill_9_in_a_run_leaves_no_orphan_and_a_restart_catches_up_once(site):
    config = site.folder / "quick.toml"
    config.write_text('models = "popular"\neffort = "quick"')
    with site.served(*DAILY) as served, site.held_up():
        stopped = served.once(served.start(), "RUNNING")
        planned = eventually(
            lambda: served.runs(auto_scheduled=True)[2:] and served.runs(auto_scheduled=True)
        )
        password = served.password
        _, family = served.stop(signal.SIGKILL)
        assert len(family) >= 3
        eventually(lambda: not alive(family), seconds=60)

    # As if the machine had been off for years.
    with closing(sqlite3.connect(site.workspace / "prefect" / "prefect.db")) as history, history:
        history.execute(
            "update flow_run set expected_start_time = :past, next_scheduled_start_time = :past "
            "where auto_scheduled",
            {"past": "2020-01-01 00:00:00.000000"},
        )
    config.write_text('models = "popular"\neffort = "quick"\ntop = 3')
    with site.served(*DAILY) as served:
        assert served.password == password
        assert served.ended(stopped)["state_type"] in ("CANCELLED", "CRASHED")
        [caught_up] = served.runs(tags=["catch-up"])
        assert served.ended(caught_up)["state_type"] == "COMPLETED"
        assert site.table()["rank"].max() == 3
        missed = {run["id"] for run in planned}
        assert {run["state_name"] for run in served.runs() if run["id"] in missed} <= {"Skipped"}
        with site.held_up():
            served.once(served.start(), "RUNNING")
            status, family = served.stop(signal.SIGINT)
    assert status == 0 and alive(family) == []
    assert "Traceback" not in (site.folder / "serve.log").read_text()


def test_a_cron_fires_and_a_restart_keeps_what_was_done_in_the_ui_and_tells_of_a_crash(site):
    (site.folder / "quick.toml").write_text(
        'source = "ratings.csv"\nmodels = "ease"\neffort = "quick"'
    )
    each_minute = ("--config", "quick.toml", "--cron", "* * * * *")
    with ExitStack() as stack:
        with site.served(*each_minute) as served:
            received = stack.enter_context(listening_for(served))
            full, refresh = served.deployment(), served.deployment("recsys-refresh/refresh")
            fired = served.once(
                eventually(lambda: served.runs(auto_scheduled=True))[0], "RUNNING", "COMPLETED"
            )
            schedules = f"/deployments/{full['id']}/schedules"
            served.api.patch(f"{schedules}/{full['schedules'][0]['id']}", json={"active": False})
            own = {"schedule": {"cron": "5 4 1 1 *"}, "parameters": {"force": True}}
            served.api.post(schedules, json=[own]).raise_for_status()
            served.api.post(f"/deployments/{refresh['id']}/pause_deployment").raise_for_status()
            assert served.ended(fired)["state_type"] == "COMPLETED"
            assert site.table()["user"].nunique() == 200
            # What a power cut leaves.
            running = {"state": {"type": "RUNNING"}}
            told = {"settings": {"notify": {"blocks": ["custom-webhook/ops"]}}}
            run = served.post("/flow_runs/", flow_id=full["flow_id"], parameters=told, **running)
            served.post(
                "/task_runs/", flow_run_id=run["id"], task_key="a", dynamic_key="0", **running
            )
            status, family = served.stop(signal.SIGTERM)
        assert status == 0 and len(family) >= 2 and alive(family) == []

        with site.served(*each_minute) as served:
            found = {one["schedule"]["cron"]: one for one in served.deployment()["schedules"]}
            assert {cron: one["active"] for cron, one in found.items()} == {
                "* * * * *": False,
                "5 4 1 1 *": True,
            }
            assert found["5 4 1 1 *"]["parameters"] == {"force": True}
            assert served.deployment("recsys-refresh/refresh")["paused"]
            assert "* * * * * (UTC), paused" in served.welcome and "next on" not in served.welcome
            assert "5 4 1 1 * (UTC), made in the UI" in served.welcome

            assert [one["subject"] for one in received] == [f"recsys run {run['name']} crashed"]
            eventually(lambda: served.of_run("task_runs", run)[0]["state_type"] == "CRASHED")
