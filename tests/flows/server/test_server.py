import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
import psutil
import pytest

from recsys.publishing.workspace import Workspace
from tests.flows.server.site import RUN, eventually, family_of


def test_without_the_password_the_api_refuses(served):
    with httpx.Client(base_url=f"{served.url}/api", trust_env=False) as stranger:
        assert stranger.post("/flow_runs/filter").status_code == 401
        assert stranger.post("/flow_runs/filter", auth=("admin", "admin")).status_code == 401
    assert served.api.post("/flow_runs/filter").status_code == 200


def test_a_page_from_elsewhere_may_not_call_the_api(served):
    asking = {"Origin": "http://127.0.0.1:1", "Access-Control-Request-Method": "POST"}
    answer = served.api.options("/flow_runs/filter", headers=asking)
    assert answer.status_code == 400
    assert "access-control-allow-origin" not in answer.headers


def test_it_listens_and_talks_on_loopback_alone(served):
    sockets = [one for process in family_of(served.process) for one in process.net_connections()]
    assert served.port in [one.laddr.port for one in sockets if one.status == psutil.CONN_LISTEN]
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}


def test_the_catalogue_that_prefect_would_fetch_from_another_host_is_empty(served):
    assert served.get("/collections/views/aggregate-worker-metadata") == {}


def test_it_says_how_to_log_in_and_keeps_the_password_private(served):
    file = served.site.workspace / "prefect" / "password"
    assert served.url in served.welcome and str(file) in served.welcome
    assert served.password not in served.welcome + (served.site.folder / "serve.log").read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("name", "zone", "hour"),
    [("recsys/full", "Europe/Paris", 3), ("recsys-refresh/refresh", "Asia/Tokyo", 5)],
)
def test_each_flow_has_its_own_schedule_and_zone(served, name, zone, hour):
    [own] = served.deployment(name)["schedules"]
    assert own["active"]
    assert (own["schedule"]["cron"], own["schedule"]["timezone"]) == (f"0 {hour} 1 1 *", zone)
    year = datetime.now(ZoneInfo(zone)) - timedelta(hours=hour)
    assert f"({zone}), next on {year.year + 1}-01-01 at 0{hour}:00" in served.welcome


def test_two_earlier_runs_at_once_took_turns_and_show_with_all_their_tasks_and_logs(served):
    assert sorted(outcome["new_release"] for outcome in served.by_hand) == [False, True]
    assert Workspace(served.site.workspace).store.current().is_whole()
    for run in served.runs(deployment_id=None)[:2]:
        assert run["state_type"] == "COMPLETED"
        tasks = {task["name"]: task["state_type"] for task in served.of_run("task_runs", run)}
        assert tasks == {stage["name"]: "COMPLETED" for stage in served.by_hand[0]["stages"]}
        assert "train popular" in tasks
        assert "rows of ratings.csv" in served.log(run)
        keys = {artifact["key"] for artifact in served.of_run("artifacts", run)}
        assert keys >= {"leaderboard", "data-summary", "sample-lists"}


def test_a_run_by_hand_uses_the_server_that_is_up(served):
    with served.site.held_up(), served.site.started(*RUN) as process:
        [run] = eventually(lambda: served.runs(deployment_id=None, state_type="RUNNING"))
        assert family_of(process) == []
    assert served.ended(run)["state_type"] == "CRASHED"


def test_runs_never_overlap_and_missed_ones_do_not_pile_up(served):
    refresh = served.deployment("recsys-refresh/refresh")
    with served.site.held_up():
        first = served.once(served.start(), "RUNNING")
        # What the scheduler would have made had the run above taken three minutes.
        times = {
            "start_time": datetime.now(UTC) - timedelta(minutes=3),
            "end_time": datetime.now(UTC),
        }
        schedules = f"/deployments/{refresh['id']}/schedules"
        [often] = served.api.post(schedules, json=[{"schedule": {"cron": "* * * * *"}}]).json()
        backfill = {key: value.isoformat() for key, value in times.items()}
        served.post(f"/deployments/{refresh['id']}/schedule", **backfill)
        eventually(lambda: len(served.runs(state_name="Skipped")) >= 2)
        assert [run["id"] for run in served.runs(state_type="RUNNING")] == [first["id"]]
    first = served.ended(first)
    [caught_up] = eventually(
        lambda: [
            run
            for run in served.runs(deployment_id=refresh["id"])
            if run["run_count"] and run["auto_scheduled"]
        ][:1]
    )
    assert served.ended(caught_up)["state_type"] == "COMPLETED"
    served.api.delete(f"{schedules}/{often['id']}").raise_for_status()
    assert first["state_type"] == "COMPLETED"
    assert first["end_time"] < caught_up["start_time"]


def test_no_request_fails_while_many_write_at_once(served):
    deployment = served.deployment()["id"]
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2099-01-01T00:00:00Z"}}

    def submit_and_delete(_):
        # Checking the parameters would take most of the time, and spread the writes out.
        asked = {"state": later, "enforce_parameter_schema": False}
        run = served.post(f"/deployments/{deployment}/create_flow_run", **asked)
        return served.api.delete(f"/flow_runs/{run['id']}").status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(submit_and_delete, range(16))) == {204}
    assert [run for run in served.runs() if run["expected_start_time"] > "2099"] == []


def test_a_cancel_from_a_page_that_is_behind_leaves_an_ended_run_alone(served):
    run = served.runs(state_type="COMPLETED")[0]
    served.post(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"}, force=True)
    assert served.get(f"/flow_runs/{run['id']}")["state_type"] == "COMPLETED"


@pytest.mark.parametrize(
    ("publish", "named"), [("COMPLETED", "Published"), ("RUNNING", "Cancelled")]
)
def test_a_cancelled_run_says_whether_it_had_published_and_has_no_stage_running(
    served, publish, named
):
    run = served.post(
        "/flow_runs/", flow_id=served.deployment()["flow_id"], state={"type": "RUNNING"}
    )
    for name, state in (("publish", publish), ("publish to csv", "RUNNING")):
        stage = {"name": name, "task_key": name, "dynamic_key": "0", "state": {"type": state}}
        served.post("/task_runs/", flow_run_id=run["id"], **stage)
    served.post(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLED"}, force=True)
    eventually(
        lambda: all(one["state_type"] != "RUNNING" for one in served.of_run("task_runs", run))
    )
    eventually(lambda: served.ended(run)["state_name"] == named)
    served.api.delete(f"/flow_runs/{run['id']}").raise_for_status()


def test_the_explorer_needs_the_password_too(served):
    with httpx.Client(base_url=served.url, trust_env=False, timeout=60) as stranger:
        stranger.get(
            "/api/admin/version", auth=("admin", "admin"), headers={"Sec-Fetch-Mode": "cors"}
        )
        assert not stranger.cookies
        assert stranger.get("/explorer/releases").status_code == 401
        stranger.post("/explorer/releases", data={"secret": served.password})
        assert stranger.get("/explorer/releases").status_code == 200
        assert stranger.post("/api/flow_runs/filter").status_code == 401


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["demo", "--cron", "at three"], "'at three' is no cron schedule"),
        (["demo", "--refresh-cron", "0 3 30 2 *"], "it never fires"),
        (["demo", "--timezone", "Europe/Pari"], "did you mean 'Europe/Paris'?"),
        (["--cron", "0 3 * * *"], "Give a SOURCE or --config"),
        (["ratngs.csv", "--workspace", "new"], "does not exist; did you mean 'ratings.csv'?"),
        (["--port", "PORT"], "is already served, on port PORT"),
        (["--port", "PORT", "--workspace", "other"], "port PORT is in use"),
    ],
)
def test_a_bad_start_gives_one_clear_error(served, words, said):
    port = str(served.port)
    done = served.site.call("serve", *(w.replace("PORT", port) for w in words), check=False)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("error: ")
    assert said.replace("PORT", port) in done.stderr and "Traceback" not in done.stderr
