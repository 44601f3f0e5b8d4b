"""What Prefect and the cache cost: a fully cached run beside an empty flow, as whole processes.

    python -m benchmarks.overhead [FOLDER]

With a FOLDER, the data and the first, uncached runs are kept there for the next time.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.command import RECSYS, export
from benchmarks.harness import SHAPES, Comparison, best_time, show
from flows.server.home import Home
from flows.server.launch import launched
from recsys.data.generate import planted
from recsys.publishing.release import RECOMMENDATIONS
from recsys.publishing.workspace import Workspace

ALLOWED_SECONDS = 3.0
_EMPTY_FLOW = "from prefect import flow; flow(lambda: None, name='empty')()"
_LOOK_UP = """
import sys, pandas
print(pandas.read_parquet(sys.argv[1], filters=[("user", "=", sys.argv[2])]))
"""


def compare(
    shapes: Sequence[str] = ("100k", "1m"), folder: Path | None = None, repeats: int = 3
) -> list[Comparison]:
    with tempfile.TemporaryDirectory() as scratch:
        shops = [_shop((folder or Path(scratch)) / shape, shape) for shape in shapes]
        with _server(Path(scratch)) as settings:
            empty = _time([sys.executable, "-c", _EMPTY_FLOW], Path(scratch), settings, repeats)
            rows = []
            for shop in shops:
                ours, stages = _cached_run(shop, settings, repeats)
                job, target = f"cached run, {shop.name}", empty / (empty + ALLOWED_SECONDS)
                note = f"{ours - empty:+.2f} s for {stages} tasks"
                rows.append(Comparison(job, "empty flow", ours, empty, target, note))
        own_home = {"PREFECT_HOME": str(shops[0] / "prefect")}
        empty = _time([sys.executable, "-c", _EMPTY_FLOW], Path(scratch), own_home, 1)
        ours, _ = _cached_run(shops[0], own_home, repeats)
        job = f"cached run, {shops[0].name}, no server up"
        rows.append(Comparison(job, "empty flow, no server up", ours, empty, None))
        return rows + [_look_up(shop, repeats) for shop in shops]


def _shop(folder: Path, shape: str) -> Path:
    if not (folder / "ratings.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        export(planted(*SHAPES[shape]).ratings, folder / "ratings.csv")
        # Tuning happens inside a task: without it the tasks are the same, but filled sooner.
        (folder / "run.toml").write_text('source = "ratings.csv"\ntuning.trials = 0\n')
    return folder


@contextmanager
def _server(folder: Path) -> Iterator[dict[str, str]]:
    """The one that `recsys serve` starts. Yields the settings that reach it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home = Home.of(Workspace(folder))
    with launched(home, home.password(), port):
        yield home.client_environment(port, home.password())


def _cached_run(shop: Path, settings: Mapping[str, str], repeats: int) -> tuple[float, int]:
    command = [RECSYS, "run", "--config", "run.toml", "--workspace", "workspace"]
    seconds = _time(command, shop, settings, repeats)
    stages = json.loads(_run([*command, "--json"], shop, settings))["stages"]
    computed = [stage["name"] for stage in stages if not stage["cached"]]
    assert computed == ["publish"], f"the run was not fully cached: {computed}"
    return seconds, len(stages)


def _look_up(shop: Path, repeats: int) -> Comparison:
    user = (shop / "ratings.csv").read_text().rsplit("\n", 2)[1].split(",")[0].strip('"')
    table = Workspace(shop / "workspace").store.link / RECOMMENDATIONS
    ours = _time([RECSYS, "recommend", user], shop, {}, repeats)
    theirs = _time([sys.executable, "-c", _LOOK_UP, table, user], shop, {}, repeats)
    return Comparison(f"recsys recommend USER, {shop.name}", "pandas, filtered", ours, theirs, None)


def _time(command: list, folder: Path, settings: Mapping[str, str], repeats: int) -> float:
    """After one run that fills the caches, of results and of bytecode."""
    _run(command, folder, settings)
    return best_time(lambda: _run(command, folder, settings), repeats)[0]


def _run(command: list, folder: Path, settings: Mapping[str, str]) -> bytes:
    dropped = ("PREFECT_", "PYTHONDONTWRITEBYTECODE")
    own = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    done = subprocess.run(command, cwd=folder, env=own | dict(settings), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


if __name__ == "__main__":
    show(compare(folder=Path(sys.argv[1]).absolute() if sys.argv[1:] else None))
