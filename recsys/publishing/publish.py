"""Turning a run's files into the current release, or holding them back."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from recsys.core.atomic import replacing
from recsys.errors import HeldError
from recsys.publishing.checksums import names_in, write_checksums
from recsys.publishing.experiment import ExperimentState, experiment_state
from recsys.publishing.gate import Gate
from recsys.publishing.manifest import Findings, Manifest
from recsys.publishing.outcomes import NO_OUTCOMES, as_moment, outcomes_so_far, write_outcomes
from recsys.publishing.release import FORMAT_VERSION, MANIFEST, MEASURING, REPORT, Release
from recsys.publishing.settings import PublishSettings
from recsys.publishing.sketch import SKETCH, Sketch
from recsys.publishing.store import ReleaseStore

_NEVER = "A table that breaks the contract is never published."


@dataclass(frozen=True)
class Inspection:
    """What must be read from a draft's tables and ratings before it is published."""

    breaches: list[str]
    report: Callable[[Release, Release | None], str]
    """The page about a release, given the one before."""


def publish(
    store: ReleaseStore,
    files: Mapping[str, Path],
    findings: Findings,
    settings: PublishSettings,
    force: bool,
    inspect: Callable[[Path], Inspection],
) -> tuple[Release, bool]:
    """`files` are copied in by name. Returns the current release, and whether it is new."""
    gate = Gate.of(store, findings, Sketch.read(files[SKETCH]), settings)
    against = gate.objections()
    current = store.current()
    current = current if current and current.is_whole() else None
    is_the_same = current and current.manifest.fingerprint == findings.fingerprint
    if current and is_the_same and current.has_report() and (force or not against):
        return current, False

    folder = store.next_folder(findings.fingerprint)
    with replacing(folder) as draft:
        copy_into(draft, files)
        if (draft / MEASURING).exists():
            write_checksums(draft / MEASURING)
        experiment = _add_proof(draft, gate, current)
        inspection = inspect(draft)
        if not (against or inspection.breaches):
            against = gate.moved_lists(draft)
        held = inspection.breaches or ([] if force else against)
        manifest = Manifest(
            **dict(findings),
            release=folder.name,
            created=datetime.now(UTC),
            previous=current.id if current else None,
            overridden=[] if held else against,
            held=held,
            remedy=(_NEVER if inspection.breaches else gate.remedy()) if held else None,
            breaks_contract=bool(inspection.breaches),
            peak=gate.peak(is_forced=bool(against)),
            experiment=experiment,
            files={},
        )
        finish(draft, manifest, inspection, current)
        if held:
            kept = store.hold(draft, folder.name)
            stays = f"{current.id} stays current." if current else "Nothing is published."
            raise HeldError(
                f"the release was held back: {'; '.join(held)}. {stays} {manifest.remedy} "
                f"The run's tables and report are in {kept.folder}."
            )
    store.make_current(Release(folder))
    store.prune(findings.kind, settings.keep_releases)
    return Release(folder), True


def _add_proof(draft: Path, gate: Gate, live: Release | None) -> ExperimentState | None:
    """Write the outcomes, and count the experiment. Neither carries on from a demo."""
    end, last = gate.sketch.newest(gate.now), gate.last
    earlier = outcomes_so_far(gate.store) if last else NO_OUTCOMES
    write_outcomes(draft, earlier, live if last else None, end, gate.new.k)
    before = last.manifest.experiment if last and last.manifest else None
    control = gate.new.settings["experiment"]["control"]
    return experiment_state(draft, control, before, as_moment(end))


def copy_into(draft: Path, files: Mapping[str, Path]) -> None:
    """Copies, not links: damage to one file must not reach another release."""
    for name, path in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, draft / name)


def finish(
    draft: Path, manifest: Manifest, inspection: Inspection, previous: Release | None
) -> None:
    """Add the manifest, with the draft's files, then the report, then the checksums."""
    names = names_in(draft, but=(MANIFEST, REPORT, MEASURING))
    sizes = {name: (draft / name).stat().st_size for name in names}
    manifest = manifest.model_copy(update={"files": sizes, "format_version": FORMAT_VERSION})
    (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    write_checksums(draft, but=(MEASURING,))  # the report reads the draft as it would any release
    try:
        page = inspection.report(Release(draft), previous)
    except Exception:
        if not inspection.breaches:
            raise
        page = "<!doctype html><p>The tables are too broken to report on. See manifest.json."
    (draft / REPORT).write_text(page, encoding="utf-8")
    write_checksums(draft, but=(MEASURING,))
