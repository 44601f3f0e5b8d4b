import os
import signal
import subprocess
import sys

import pytest

import recsys
from tests.flows.shop import RATINGS, computed

RUN = ("run", "ratings.csv", "--items", "catalogue.csv", "--models", "ease", "--effort", "quick")

# The command line, killed just as it would rename finished work to a path that matches. It runs
# once for each line of input, in a fork, so that the slow imports are done once.
KILLED = """
import fnmatch, os, signal, sys
import flows.pipeline, tasks.warming
from flows.cli import main
def watch(event, arguments):
    if event == "os.rename" and fnmatch.fnmatch(str(arguments[1]), pattern):
        os.kill(os.getpid(), signal.SIGKILL)
tasks.warming.warm_up()
while pattern := sys.stdin.readline().strip():
    if not os.fork():
        sys.addaudithook(watch)
        main()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
STAGES = ["convert", "join", "rules", "downsize", "split", "train-ease", "evaluate-ease", "choose"]
MOMENTS = [
    "*/cache/digests.json",
    *(f"*/cache/{stage}.*" for stage in [*STAGES, "refit-ease", "recommend"]),
    "*/releases/2*",
    "*/published/current",
]


def test_a_kill_in_each_stage_leaves_a_whole_release_and_the_next_run_resumes(shop):
    first = shop.run(models="ease")
    lists = shop.table()
    shop.export(RATINGS[50:])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", KILLED, *RUN]
    with subprocess.Popen(command, cwd=shop.folder, env=shop.environment, **pipes) as runs:
        for moment in MOMENTS:
            print(moment, file=runs.stdin, flush=True)
            assert runs.stdout.readline() == f"{-signal.SIGKILL}\n", moment
            assert shop.current.resolve() == first.folder
            assert shop.table().equals(lists)
    last = shop.run(models="ease")
    assert computed(last) == ["publish"]
    assert shop.current.resolve() == last.folder != first.folder
    assert not list(shop.workspace.rglob(".unfinished*"))


@pytest.fixture
def small_disk(shop):
    shop.workspace.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", shop.workspace]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk takes root on Linux")
    yield shop.workspace
    subprocess.run(["umount", "--lazy", shop.workspace], check=True)


def test_a_full_disk_leaves_a_whole_release_and_the_next_run_succeeds(shop, small_disk):
    first = shop.run(models="ease")
    shop.export(RATINGS[50:])
    failures = 0
    # Each time a little more room, so that the disk fills in one stage after another.
    for room in range(0, 3_000_000, 150_000):
        disk = os.statvfs(small_disk)
        (small_disk / "ballast").write_bytes(bytes(max(disk.f_bavail * disk.f_frsize - room, 0)))
        try:
            shop.run(models="ease")
            break
        except OSError as error:
            assert "No space left" in str(error)
            failures += 1
        finally:
            (small_disk / "ballast").unlink()
        assert shop.current.resolve() == first.folder
        assert len(recsys.load(small_disk).recommend(["U100"])) == 25
    assert failures >= 2
    assert shop.current.resolve() != first.folder
