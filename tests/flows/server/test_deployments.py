import shlex
import shutil
import subprocess

import pytest

from recsys.errors import SettingsError
from recsys.settings import Settings
from tests.flows.server.site import eventually
from tests.flows.shop import RECSYS
from tests.manual import ROOT, shell_example

DEPLOYMENTS = ROOT / "deployments"


def test_a_worker_runs_what_prefect_yaml_deploys(site, served):
    (site.folder / "tasks.py").unlink()  # Prefect's own commands import from the working folder
    (site.folder / "nightly.toml").write_text(
        'source = "ratings.csv"\nmodels = "ease"\neffort = "quick"'
    )
    login = shell_example("prefect.md", "PREFECT_API_URL").replace("4200", str(served.port))
    quiet, worker, deploy = shell_example("prefect.md", "prefect deploy").splitlines()
    start = f"cd {served.site.folder}\n{login}cd {site.folder}\n{quiet}\n"
    site.environment["PREFECT_WORKER_QUERY_SECONDS"] = "1"
    with site.started("-ec", f"{start}exec {RECSYS.parent}/{worker}", program="bash"):
        eventually(lambda: served.api.get("/work_pools/recsys").is_success)
        # The schedules go before the pool may run, or one would fire at some times of day.
        served.api.patch("/work_pools/recsys", json={"is_paused": True}).raise_for_status()
        site.script(start + deploy)
        names = "recsys/nightly", "recsys-refresh/hourly"
        for deployment in map(served.deployment, names):
            [schedule] = deployment["schedules"]
            assert schedule["active"]
            path = f"/deployments/{deployment['id']}/schedules/{schedule['id']}"
            served.api.delete(path).raise_for_status()
        served.api.patch("/work_pools/recsys", json={"is_paused": False}).raise_for_status()
        for name in names:
            run = served.ended(served.start(name))
            assert (run["state_type"], run["work_pool_name"]) == ("COMPLETED", "recsys")
    assert site.table()["user"].nunique() == 200


def test_the_readmes_commands_run_recommend_and_serve(site):
    site.ratings.rename(site.folder / "orders.csv")
    site.items.rename(site.folder / "products.csv")
    *by_hand, serve = shell_example("README.md", "recsys serve").splitlines()
    shown = site.script("\n".join(by_hand).replace("USER", "U042")).stdout
    assert site.table().query("user == 'U042'")["title"].iloc[0] in shown.split("user U042:")[1]
    with site.served(*shlex.split(serve)[2:]) as served:
        assert served.deployment()["schedules"][0]["schedule"]["cron"] == "0 3 * * *"


def test_the_example_settings_load():
    settings = Settings.load(DEPLOYMENTS / "nightly.toml")
    assert settings.schedule.cron == "0 3 * * *" and settings.notify.blocks


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    text = (DEPLOYMENTS / "recsys.service").read_text()
    unit = tmp_path / "recsys.service"
    unit.write_text(text.replace("/opt/recsys/.venv/bin/recsys", str(RECSYS)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"schedule": {"cron": "0 3 * * * *"}}, "five fields"),
        ({"schedule": {"refresh_cron": "@daily"}}, "no cron schedule"),
        ({"schedule": {"timezone": "../Paris"}}, "unknown time zone"),
        ({"schedule": {"refresh_timezone": "Europe"}}, "unknown time zone"),
        ({"notify": {"blocks": ["ops"]}}, "its type and its name"),
    ],
)
def test_a_bad_schedule_or_block_name_is_refused(given, said):
    with pytest.raises(SettingsError, match=said):
        Settings.parse(given, "nightly.toml")
