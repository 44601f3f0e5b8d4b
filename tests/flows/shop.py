import gc
import io
import os
import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pyarrow.parquet as pq
import pytest

from flows.cli import main
from recsys.data.generate import planted
from recsys.settings import Settings

RECSYS = Path(sys.executable).with_name("recsys")
WORLD = planted(200, 100, 6000, genres=4)
RATINGS = WORLD.ratings.to_table().to_pandas().drop(columns="count")


class Shop:
    """A folder with a ratings file, a catalogue and a workspace."""

    def __init__(self, folder, api):
        self.folder, self.workspace = folder, folder / "workspace"
        self.ratings, self.items = folder / "ratings.csv", folder / "catalogue.csv"
        self.current = self.workspace / "published" / "current"
        self.environment = os.environ | {"PREFECT_API_URL": api}
        self.export(RATINGS)
        self.describe(lambda item: f"Book {item}")

    def export(self, ratings):
        ratings.to_csv(self.ratings, index=False)

    def describe(self, title):
        ids = WORLD.ratings.items.ids.to_pylist()
        columns = {"item": ids, "title": map(title, ids), "genre": [f"g{g}" for g in WORLD.genre]}
        pd.DataFrame(columns).to_csv(self.items, index=False)

    def settings(self, **changes):
        usual = {"source": self.ratings, "items": self.items, "workspace": self.workspace}
        return Settings(**usual | {"models": "ease,matfac-als", "effort": "quick"} | changes)

    def run(self, force=False, compare=False, **changes):
        from flows.pipeline import pipeline

        return pipeline(self.settings(**changes), force, compare)

    def refresh(self, force=False, **changes):
        from flows.refresh import refresh

        return refresh(self.settings(**changes), force)

    def table(self, name="recommendations"):
        return pd.read_parquet(self.current / f"{name}.parquet")

    def call(self, *words, check=True):
        return call(self.folder, *words, check=check)

    def command(self, *words, check=True, program=(RECSYS,)):
        """In a process of its own, whose imports take seconds."""
        done = subprocess.run(
            [*program, *map(str, words)],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def script(self, text):
        """Lines of shell, with the installed commands on the path."""
        return self.command("-ec", f'PATH="{RECSYS.parent}:$PATH"\n{text}', program=("bash",))


def call(folder, *words, check=True):
    """The command line, in this process."""
    arguments, thresholds = ["recsys", *map(str, words)], gc.get_threshold()
    handlers = {one: signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM)}
    with (
        chdir(folder),
        patch.dict(os.environ),
        patch.object(sys, "argv", arguments),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    gc.set_threshold(*thresholds)
    for one, handler in handlers.items():
        signal.signal(one, handler)
    status = ended.value.code or 0
    assert not (check and status), err.getvalue()
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def computed(outcome):
    return [stage.name for stage in outcome.stages if not stage.cached]


def traces(folder, ids):
    """The files under a folder that hold any of these ids, compressed or not."""

    def content(path):
        if path.suffix != ".parquet":
            return path.read_bytes()
        # Read with its dictionaries, which may keep an id that no row has.
        table = pq.read_table(path, read_dictionary=pq.read_schema(path).names)
        chunks = [chunk for column in table.columns for chunk in column.chunks]
        return str([getattr(one, "dictionary", one).to_pylist() for one in chunks]).encode()

    files = filter(Path.is_file, folder.rglob("*")) if ids else []
    found = {path: content(path) for path in files}
    return [path for path, held in found.items() if any(one.encode() in held for one in ids)]
