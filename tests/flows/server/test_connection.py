import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import pytest

from tests.flows.server.site import RUN, alive, eventually, family_of, free_port
from tests.manual import examples


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_temporary_server_is_locked_and_dies_with_its_run(site, how):
    with site.held_up(), site.started(*RUN, stderr=subprocess.PIPE) as process:
        assert "Waiting for another run" in process.stderr.readline()
        [server] = family_of(process)
        [door] = [one.laddr for one in server.net_connections() if one.status == psutil.CONN_LISTEN]
        assert door.ip == "127.0.0.1"
        answer = httpx.post(
            f"http://127.0.0.1:{door.port}/api/flow_runs/filter",
            headers={"Origin": "http://127.0.0.1:1"},
            trust_env=False,
        )
        assert answer.status_code == 401
        assert "access-control-allow-origin" not in answer.headers
        process.send_signal(how)
        process.wait(timeout=60)
        eventually(lambda: not alive([server]), seconds=30)


@pytest.mark.parametrize("named_in", ["environment", "profile"])
def test_the_users_own_server_comes_first(site, served, named_in):
    if named_in == "environment":
        site.environment |= served.settings
    else:
        lines = [f'{name} = "{value}"' for name, value in served.settings.items()]
        (home := Path(site.environment["PREFECT_HOME"])).mkdir()
        (home / "profiles.toml").write_text("\n".join(['active = "own"', "[profiles.own]", *lines]))
    site.command(*RUN)
    last = served.runs(deployment_id=None)[-1]
    assert last["parameters"]["settings"]["workspace"] == str(site.workspace)
    assert not (site.workspace / "prefect").exists()


def test_a_server_that_is_down_or_refuses_gives_one_error_line(site, served):
    problems = {
        f"127.0.0.1:{free_port()}": "cannot be reached",
        f"127.0.0.1:{served.port}": "answered 401 Unauthorized",
    }
    for address, problem in problems.items():
        site.environment["PREFECT_API_URL"] = f"http://{address}/api"
        [line] = site.command(*RUN, check=False).stderr.splitlines()
        assert line.startswith(f"error: Prefect's server at {address} {problem}. Check PREFECT_API")


def test_a_damaged_history_gives_one_error_line_that_names_it(site):
    (site.workspace / "prefect").mkdir(parents=True)
    (database := site.workspace / "prefect" / "prefect.db").write_text("no database" * 1000)
    [line] = site.command(*RUN, check=False).stderr.splitlines()
    assert line.startswith("error: ") and "not a database" in line and str(database) in line


def test_the_python_example_in_the_docs_runs_and_runs_again(site):
    [example] = examples("prefect.md", "python")
    (site.folder / "nightly.toml").write_text('source = "ratings.csv"\nmodels = "popular"')
    after = "import os; assert 'PREFECT_API_URL' not in os.environ"
    # The second time inside an event loop, as in a notebook.
    looped = f"import asyncio\nasync def cell(): exec({example!r})\nasyncio.run(cell())\n"
    done = site.command("-P", "-c", example + looped + after, program=(sys.executable,))
    release = site.current.resolve().name
    assert done.stdout.splitlines() == [f"{release} popular"] * 2
    assert "Traceback" not in done.stderr
    assert "never awaited" not in done.stderr
    # Each run had a server of its own, which heard of every task before it was stopped.
    with closing(sqlite3.connect(site.workspace / "prefect" / "prefect.db")) as history:
        tasks = history.execute(
            "select state_type, count(*) from task_run group by flow_run_id, state_type"
        ).fetchall()
    assert len(tasks) == 2 and tasks[0] == tasks[1] and tasks[0][0] == "COMPLETED"
