import json

import pytest

from tests.flows.server.site import eventually, family_of
from tests.flows.server.webhook import SECRET, listening_for


@pytest.fixture(scope="module")
def webhook(served):
    with listening_for(served) as received:
        yield received


def test_a_held_run_tells_every_block_that_works_why(served, webhook):
    webhook.clear()
    names = ["custom-webhook/misspelt", "custom-webhook/refused", "custom-webhook/ops"]
    run = served.start(notify={"blocks": names}, publish={"max_age_days": 0.001})
    assert served.ended(run)["state_type"] == "FAILED"
    [message] = eventually(lambda: webhook)
    assert message["subject"] == f"recsys run {run['name']} was held back"
    assert message["body"].startswith("the release was held back: ")
    state = served.ended(run)["state"]
    assert state["name"] == "Held" and state["message"].startswith("the release was held back: ")
    assert f"{served.url}/runs/flow-run/{run['id']}" in message["body"]
    eventually(lambda: "custom-webhook/refused was not notified" in served.log(run))
    assert "no notification block custom-webhook/misspelt." in served.log(run)
    assert SECRET not in served.log(run) + (served.site.folder / "serve.log").read_text()


def test_a_failed_run_by_hand_notifies_and_shows_no_password(
    served, webhook, postgres_server, monkeypatch
):
    webhook.clear()
    site, password = served.site, "hunter2-of-the-shop"
    (site.folder / "broken.toml").write_text(
        f"""
        source = {{ sql = "select 1", url = "{postgres_server.url}", password_env = "WRONG" }}
        notify.blocks = ["custom-webhook/ops"]
        """
    )
    monkeypatch.setitem(site.environment, "WRONG", password)
    done = site.command("run", "--config", "broken.toml", check=False)
    [message] = webhook
    reason = message["body"].splitlines()[0]
    assert message["subject"].endswith(" failed") and "password" in reason
    [shown] = done.stderr.splitlines()  # with the quoted parts, which Prefect is not told
    assert shown.split('"')[0] == "error: " + reason.split("'")[0]
    run = served.runs(deployment_id=None, state_type="FAILED")[-1]
    assert "password authentication failed" in served.log(run)
    assert "Traceback" not in served.log(run)
    for secret in (password, served.password):
        assert secret not in served.log(run) + json.dumps([run, message])


def test_a_run_that_is_killed_notifies(served, webhook):
    webhook.clear()
    with served.site.held_up():
        before = family_of(served.process)
        run = served.once(served.start(notify={"blocks": ["custom-webhook/ops"]}), "RUNNING")
        eventually(lambda: "Waiting for another run" in served.log(run))
        [process] = [
            one
            for one in family_of(served.process)
            if one not in before and "spawn_main" in " ".join(one.cmdline())
        ]
        process.kill()
    assert served.ended(run)["state_type"] == "CRASHED"
    [message] = eventually(lambda: webhook)
    assert message["subject"] == f"recsys run {run['name']} crashed"
