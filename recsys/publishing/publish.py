"""Turning a run's files into the current release, or holding them back."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from recsys.atomic import replacing
from recsys.errors import HeldError
from recsys.lists.server import Server
from recsys.publishing.contract import breaches
from recsys.publishing.gate import PublishSettings, objections
from recsys.publishing.manifest import Findings, Manifest
from recsys.publishing.release import MANIFEST, REPORT, Release
from recsys.publishing.shelf import Shelf


@dataclass(frozen=True)
class Inspection:
    """What must be read from a draft's tables and ratings before it is published."""

    breaches: list[str]
    report: Callable[[Release, Release | None], str]
    """The page about a release, given the one before."""


def inspect_whole(draft: Path) -> Inspection:
    from recsys.report import render

    server = Server.read(draft)
    broken = breaches(draft, server.dataset.ratings, server.rules)
    return Inspection(broken, lambda release, previous: render(release, server, previous))


def publish(
    shelf: Shelf,
    files: Mapping[str, Path],
    findings: Findings,
    settings: PublishSettings,
    force: bool = False,
    inspect: Callable[[Path], Inspection] = inspect_whole,
) -> tuple[Release, bool]:
    """`files` are copied in by name. Returns the current release, and whether it is new."""
    current = shelf.current()
    before = current.manifest if current and current.has_manifest() else None
    against = objections(findings, before, settings)
    current = current if current and current.is_whole() else None
    if against and not force:
        raise _held(against, current, "If that is as it should be, run again with --force.")
    if current and current.manifest.fingerprint == findings.fingerprint:
        return current, False

    folder = shelf.next_folder(findings.fingerprint)
    with replacing(folder) as draft:
        # Copies, not links: damage to a cached file must not reach a release.
        for name, path in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, draft / name)
        inspection = inspect(draft)
        if broken := inspection.breaches:
            raise _held(broken, current, "A table that breaks the contract is never published.")
        manifest = Manifest(
            **dict(findings),
            release=folder.name,
            created=datetime.now(UTC),
            previous=current.id if current else None,
            overridden=against,
            files={name: (draft / name).stat().st_size for name in files},
        )
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
        (draft / REPORT).write_text(inspection.report(Release(draft), current), encoding="utf-8")
    shelf.make_current(Release(folder))
    shelf.prune(findings.kind, settings.keep_releases)
    return Release(folder), True


def _held(reasons: list[str], current: Release | None, remedy: str) -> HeldError:
    stays = f"{current.id} stays current." if current else "Nothing is published."
    return HeldError(f"the release was held back: {'; '.join(reasons)}. {stays} {remedy}")
