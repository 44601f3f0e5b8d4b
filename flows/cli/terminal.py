"""Writing to a terminal. Users' text is never taken for markup or for control codes."""

from __future__ import annotations

import json
import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from recsys.core import progress

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_PIPE_WIDTH = 10_000


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: " " if found[0].isspace() else ascii(found[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text))


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def say_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], digits: int = 2) -> None:
    """Columns that hold nothing are left out."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    shown = [name for name in columns if any(_known(row.get(name)) for row in rows)]
    for name in shown:
        numeric = any(isinstance(row.get(name), int | float) for row in rows)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(row.get(name), digits)) for name in shown))
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)


@contextmanager
def narrating(verbose: bool = False) -> Iterator[None]:
    """Show the library's log and progress bars on standard error; with `verbose`, timings too."""
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    class Narrator(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warning = record.levelno >= logging.WARNING
            text = ("warning: " if warning else "") + printable(record.getMessage())
            console.print(text, style="yellow" if warning else "dim")

    log, narrator = logging.getLogger("recsys"), Narrator()
    narrator.addFilter(lambda record: verbose or not hasattr(record, "seconds"))
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(narrator)
    try:
        with progress.shown(console):
            yield
    finally:
        log.removeHandler(narrator)


def _known(value: Any) -> bool:
    return value is not None and value == value and value != ""


def _cell(value: Any, digits: int) -> str:
    if not _known(value):
        return ""
    return f"{value:.{digits}f}" if isinstance(value, float) else printable(str(value))
