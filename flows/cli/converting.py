"""Commands that turn one table into another: `convert` and `predict`."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.core.atomic import replacing
from recsys.core.spreadsheet import write_csv
from recsys.errors import SettingsError
from recsys.publishing.workspace import Workspace
from recsys.reading.attributes import read_catalogue
from recsys.reading.pairs import read_pairs
from recsys.reading.ratings import read_ratings
from recsys.reading.writing import write_events, write_ratings
from recsys.settings import Settings
from recsys.sources.fetch import fetch_files

if TYPE_CHECKING:
    from recsys.recommender import Recommender

log = logging.getLogger("recsys")


def convert_sources(settings: Settings, output: Path, events: bool = False) -> dict[str, int]:
    sources = settings.locate(no_secrets)
    _check_output(output, sources.ratings + sources.items)
    folds = settings.items is not None and settings.input.fold_variants
    notes: list[str] = []
    catalogue = read_catalogue(sources.items, settings.input, notes) if folds else None
    rejects = output.with_name(f"{output.stem}.rejects.csv")
    _check_output(rejects, sources.ratings + sources.items)
    rejects.unlink(missing_ok=True)  # an earlier run's would pass for this one's
    reading = read_ratings(sources.ratings, settings.input, rejects, catalogue)
    for line in reading.summary.lines + notes:
        log.info("%s", line)
    with replacing(output) as unfinished:
        if events:
            write_events(reading.events, unfinished)
        else:
            write_ratings(reading.data, unfinished)
    return reading.data.counts() | ({"ratings": len(reading.events)} if events else {})


def predict_pairs(model: Recommender, pairs: str, settings: Settings, output: Path) -> int:
    paths = list(fetch_files(pairs, Workspace(settings.workspace).downloads))
    _check_output(output, paths)
    table = read_pairs(paths, settings.input)
    predicted = model.predict(table["user"], table["item"], table["timestamp"])
    write_table(
        table.select(["user", "item"]).append_column("predicted_rating", [predicted]), output
    )
    return len(table)


def _check_output(output: Path, inputs: list[Path]) -> None:
    if output.exists() and any(output.samefile(path) for path in inputs):
        raise SettingsError(f"{output} is an input, which would be lost. Name another --output.")


def write_table(table: pa.Table, output: Path) -> None:
    with replacing(output) as unfinished:
        (write_csv if output.suffix.lower() == ".csv" else pq.write_table)(table, unfinished)


def no_secrets(name: str) -> str:
    raise SettingsError(f"only a flow can read the secret '{name}'. Use an environment variable.")
