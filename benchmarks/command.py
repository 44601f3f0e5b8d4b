"""Running the installed command on generated data, as a user would."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recsys.core.spreadsheet import write_csv
from recsys.data.interactions import Interactions

RECSYS = Path(sys.executable).with_name("recsys")


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_gb: float
    output: str

    @property
    def outcome(self) -> dict[str, Any]:
        parsed: dict[str, Any] = json.loads(self.output)
        return parsed

    def stage_seconds(self, start: str) -> float:
        stages = self.outcome["stages"]
        return float(sum(stage["seconds"] for stage in stages if stage["name"].startswith(start)))


def run(*words: object, on_message: Callable[[int, str], None] | None = None) -> Finished:
    """A whole process: its wall time, its peak resident memory and what it printed.

    `on_message` is given the process's id and each line of its standard error, as it comes.
    """
    started, messages = time.perf_counter(), subprocess.PIPE if on_message else None
    with (
        tempfile.TemporaryFile("w+") as printed,
        subprocess.Popen([*map(str, words)], stdout=printed, stderr=messages, text=True) as process,
    ):
        if on_message and process.stderr:
            for line in process.stderr:
                on_message(process.pid, line.rstrip())
        _, status, usage = os.wait4(process.pid, 0)
        printed.seek(0)
        output = printed.read()
    if status:
        sys.exit(f"{words[0]} failed")
    return Finished(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output)


def export(data: Interactions, path: Path) -> None:
    write_csv(data.to_table().drop_columns("count"), path)
