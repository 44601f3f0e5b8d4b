"""What a run prints when it is done."""

from __future__ import annotations

import html
import re
from pathlib import Path
from typing import TYPE_CHECKING

from flows.cli.terminal import say, say_table
from recsys.publishing.release import RECOMMENDATIONS, REPORT, Release, row_groups
from recsys.publishing.tables import tables_in
from recsys.publishing.titles import with_reasons_named

if TYPE_CHECKING:
    from tasks.publishing import Outcome

_SAMPLE_LENGTH = 5


def show_outcome(outcome: Outcome) -> None:
    release = Release(outcome.folder)
    manifest = release.manifest
    data, core = manifest.input, manifest.downsized
    say(_verdict(release))
    if manifest.kind == "refresh":
        say("This is a refresh, so nothing was trained or tested again.")
    elif manifest.lineage:
        say(manifest.lineage.sentence())
    say()
    say(" ".join(data.sentences()))
    if manifest.kind == "full" and core["ratings"] < data.ratings:
        rows = "ratings" if data.row == "rating" else "pairs"
        say(
            "Downsized to {ratings:,} {rows}, {users:,} users and {items:,} items.".format(
                rows=rows, **core
            )
        )
    for note in manifest.notes:
        say(note)
    for name, reason in manifest.failures.items():
        say(f"{name} was left out: {reason}")
    if manifest.kind == "full":
        standings = manifest.standings()
        say()
        say_table(standings, list(standings[0]))
    _show_sample(release)
    say(manifest.reach.sentence(manifest.settings["top"]))
    if manifest.experiment:
        from recsys.report.experiment import findings

        for line in findings(manifest):
            say(line)
    if manifest.bought_together:
        say(manifest.bought_together.sentence())
    if data.activity.has_repeat_purchases and not manifest.settings["rules"]["allow_repeats"]:
        say("The lists hold only items that are new to each user; rules.allow_repeats mixes both.")
    current = _near(outcome.folder.parents[1] / "current")
    done = "Published" if outcome.new_release else "Nothing has changed. Still current:"
    say(f"{done} {release.id} in {current}")
    say(f"  lists:  {current / RECOMMENDATIONS}")
    for table in tables_in(release.folder):
        if table.applies:
            say(f"  {table.name.replace('_', ' ')}: {current / table.file}")
    say(f"  report: {current / REPORT}")


def _verdict(release: Release) -> str:
    """The report's headline. To work it out again would take the release's models and rules."""
    (headline,) = re.findall("<h1>(.*?)</h1>", (release.folder / REPORT).read_text("utf-8"), re.S)
    return html.unescape(" ".join(re.sub("</?em>", "", headline).split()))


def _show_sample(release: Release) -> None:
    file, group = next(groups := row_groups(release.folder / RECOMMENDATIONS))
    rows = file.read_row_group(group).slice(0, _SAMPLE_LENGTH).to_pylist()
    groups.close()
    say()
    say(f"For user {rows[0]['user']}:")
    own = [row for row in rows if row["user"] == rows[0]["user"]]
    columns = ["rank", "title", "category", "predicted_rating", "because"]
    say_table(with_reasons_named(release, own), columns)
    say()


def _near(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
