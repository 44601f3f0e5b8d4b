"""What a run shows of its release in Prefect's UI.

Users' text goes only into tables, whose cells the UI shows as text, and never into Markdown.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from prefect.client.schemas.actions import ArtifactCreate
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from recsys.core.atomic import replacing
from recsys.errors import HeldError
from recsys.publishing.release import RECOMMENDATIONS, Release, row_groups
from recsys.publishing.titles import with_reasons_named
from tasks import markdown
from tasks.privacy import for_prefect
from tasks.run import current_run

Rows = list[dict[str, Any]]

_SAMPLE_USERS, _SAMPLE_LENGTH = 5, 10
_LIST_COLUMNS = ["rank", "item", "title", "category", "predicted_rating", "source", "because"]

log = logging.getLogger("recsys")


def attach_artifacts(release: Release) -> None:
    """What became of the release is settled, so a failure here changes nothing of that."""
    context = FlowRunContext.get()
    assert context and context.flow_run
    try:
        # On a bad night users' ids may be in any column, and Prefect is to keep none.
        tables = [] if release.manifest.held else _remembered(release)
        for artifact in [*tables, _way_to_report(release)]:
            context.client.create_artifact(
                ArtifactCreate(**artifact, flow_run_id=context.flow_run.id)
            )
    except Exception as error:
        log.warning("The run's artifacts could not be made: %r", error)


@contextmanager
def attaching_if_held() -> Iterator[None]:
    try:
        yield
    except HeldError:
        attach_artifacts(current_run().workspace.store.held()[-1])
        raise


def _way_to_report(release: Release) -> dict[str, Any]:
    # The history in the workspace is what `recsys serve` shows, with the explorer beside it.
    home, workspace = get_current_settings().home, current_run().workspace.root
    has_explorer = home.parent.resolve() == workspace.resolve()
    text = markdown.way_to_report(release, has_explorer)
    if release.manifest.held:
        return _artifact("held", "markdown", markdown.why_held(release), text)
    return _artifact("report", "markdown", "Open this for the run's report.", text)


def _remembered(release: Release) -> Rows:
    """Drawn once for a release, so that a run that changes nothing only sends them."""
    entry = current_run().cache.entry("artifacts", release.folder)
    try:
        artifacts: Rows = json.loads(entry.read_bytes())
    except (FileNotFoundError, ValueError):
        artifacts = artifacts_of(release)
        with replacing(entry, durable=False) as unfinished:
            unfinished.write_text(json.dumps(artifacts))
    return artifacts


def artifacts_of(release: Release) -> Rows:
    artifacts = [
        _table("sample-lists", "The top of a few users' lists.", _sample_lists(release)),
        _table("data-summary", "What was read and published.", _data_summary(release)),
        _table(
            "leaderboard", "The winners are chosen on validation.", release.manifest.standings()
        ),
    ]
    if curves := markdown.curves(release):
        artifacts.insert(0, _artifact("learning-curves", "markdown", "Error by epoch.", curves))
    return artifacts


def _artifact(key: str, kind: str, description: str, data: str) -> dict[str, Any]:
    return {"key": key, "type": kind, "description": description, "data": data}


def _table(key: str, description: str, rows: Rows) -> dict[str, Any]:
    """Columns that hold nothing are left out."""
    shown = [name for name in (rows[0] if rows else ()) if any(_cell(row[name]) for row in rows)]
    cells = [{name: _cell(row[name]) for name in shown} for row in rows]
    return _artifact(key, "table", description, json.dumps(cells))


def _cell(value: Any) -> str:
    from recsys.report.wording import short

    if value is None or value != value:
        return ""
    return f"{value:.2f}" if isinstance(value, float) else short(str(value))


def _data_summary(release: Release) -> Rows:
    from recsys.report.experiment import findings

    manifest = release.manifest
    sizes = "{ratings:,} ratings, {users:,} users, {items:,} items"
    rows_read = (
        "{rows_read:,} read, {rows_rejected:,} rejected, {rows_filtered:,} filtered out, "
        "{repeats_merged:,} repeats merged"
    )
    newest = manifest.input.newest
    facts = [
        ("release", f"{release.id} ({manifest.kind})"),
        ("models", manifest.kind == "full" and manifest.lineage and manifest.lineage.sentence()),
        ("rows", rows_read.format(**dict(manifest.reading))),
        ("input", sizes.format(**dict(manifest.input))),
        ("compared on", sizes.format(**manifest.downsized)),
        ("newest rating", newest and f"{newest:%Y-%m-%d %H:%M} UTC"),
        ("reach", manifest.reach.sentence(manifest.settings["top"])),
        *(("experiment", line) for line in findings(manifest)),
        *(("note", for_prefect(line)) for line in [*manifest.reading.lines, *manifest.notes]),
        *(("left out", for_prefect(reason)) for reason in manifest.failures.values()),
        *(("forced past", reason) for reason in manifest.overridden),
    ]
    return [{"what": what, "found": found} for what, found in facts if found]


def _sample_lists(release: Release) -> Rows:
    """From the start of the table, so that its size does not matter. It names no user."""
    wanted = _SAMPLE_USERS * release.record["settings"]["top"]
    for file, group in row_groups(release.folder / RECOMMENDATIONS):
        for batch in file.iter_batches(wanted, [group], _LIST_COLUMNS):
            rows = [row for row in batch.to_pylist() if row["rank"] <= _SAMPLE_LENGTH]
            rows = with_reasons_named(release, rows)
            numbers = accumulate(row["rank"] == 1 for row in rows)
            return [{"list": int(n)} | row for n, row in zip(numbers, rows, strict=True)]
    return []
