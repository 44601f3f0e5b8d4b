"""Publishing a release, and copying it to its destinations. Neither is ever cached."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from recsys.data.profile import Profile
from recsys.errors import RecsysError, TransientError
from recsys.evaluation.served import Served
from recsys.publishing import publish as releases
from recsys.publishing.destinations import Destination
from recsys.publishing.lineage import Lineage
from recsys.publishing.manifest import Comparison, Findings
from recsys.publishing.release import CURVES, LEADERBOARD, TRIALS, Release
from recsys.publishing.sketch import SKETCH
from recsys.settings import Settings
from tasks.cache import digest
from tasks.engine import Engine, ServingFiles
from tasks.maintenance import Maintenance
from tasks.night import Measured
from tasks.reading import Data, Inputs
from tasks.references import File, Folder
from tasks.run import StageRecord, current_run
from tasks.secrets import prefect_secret
from tasks.stage import step
from tasks.training import SUMMARY

log = logging.getLogger("recsys")


class Outcome(BaseModel):
    """What a flow returns, and `recsys run --json` prints."""

    release: str
    new_release: bool
    folder: Path
    input: Profile = Field(repr=False)
    ranker: str
    rating_model: str | None
    downsized: dict[str, int] = Field(repr=False)
    metrics: dict = Field(repr=False)
    model_settings: dict = Field(repr=False)
    failures: dict[str, str]
    lineage: Lineage | None = Field(None, repr=False)
    stages: list[StageRecord] = Field(repr=False)


@dataclass(frozen=True)
class Evidence:
    """Why these models are the winners."""

    kind: Literal["full", "refresh"]
    training: Comparison
    tables: Path
    """The folder that holds the leaderboard, the curves and the trials."""
    for_next_night: dict[str, File] = field(default_factory=dict)

    @classmethod
    def gathered(
        cls, measured: Measured, served: Served, core: Folder, notes: list[str], settings: Settings
    ) -> "Evidence":
        found = measured.selection[SUMMARY].read_json()
        if "ndcg" not in found["metrics"]["popular"]["validation"]:
            notes = [*notes, "Too little could be held out to compare lists, so the simplest won."]
        counts_repeats = found["gain_over_most_bought"] is not None
        training = Comparison(
            **found,
            served=served,
            bought_together=measured.bought_together,
            k=settings.evaluation.k,
            downsized=core[SUMMARY].read_json(),
            split=measured.models.setup.split[SUMMARY].read_json(),
            failures=measured.models.failures,
            lineage=measured.lineage,
            notes=notes,
            basis=digest(settings.input, settings.split, settings.evaluation, counts_repeats),
        )
        return cls("full", training, measured.selection.path, measured.for_next_night())

    @classmethod
    def carried_from(cls, release: Release) -> "Evidence":
        return cls("refresh", Comparison.model_validate(release.record), release.folder)


@step("publish")
def publish(
    inputs: Inputs,
    data: Data,
    served: ServingFiles,
    lists: Folder,
    evidence: Evidence,
    settings: Settings,
    force: bool,
    engine: Engine,
) -> tuple[Release, bool]:
    """Pass the gate, and swap the new release in."""
    made = served.files() | {name: file for name, file in lists.files.items() if name != SUMMARY}
    lineage = evidence.training.lineage
    findings = Findings(
        **dict(evidence.training),
        kind=evidence.kind,
        settings=settings.as_published(),
        workspace=str(settings.workspace),
        forgotten=data.forgotten.digest,
        seed=settings.seed,
        input_digests=inputs.digests(),
        input=data.profile,
        reading=data.summary,
        reach=lists[SUMMARY].read_json(),
        # A comparison is news even if it ends with the same models, as it restarts the count.
        fingerprint=digest(made, settings.as_published(), lineage.nights if lineage else 0),
    )
    files = {name: file.path for name, file in (made | evidence.for_next_night).items()}
    files |= {name: evidence.tables / name for name in (LEADERBOARD, CURVES, TRIALS)}
    files[SKETCH] = data.folder[SKETCH].path
    run = current_run()
    run.let_go("dataset")
    return releases.publish(
        run.workspace.store, files, findings, settings.publish, force, engine.inspect
    )


@contextmanager
def delivering(settings: Settings) -> Iterator[None]:
    """Afterwards, bring every destination up to the current release, even if the run failed.

    A release that stays current then loses the items that may no longer be listed.
    """
    maintenance = Maintenance(settings, prefect_secret)
    try:
        for destination in settings.destinations:
            # A database that is down now may be up by the end, but a wrong setting stays wrong.
            with suppress(TransientError):
                destination.check(prefect_secret)
        yield
    except Exception:
        maintenance.restock()
        for failure in maintenance.deliver(load):
            log.warning("%s", failure)
        raise
    if failures := maintenance.deliver(load):
        raise RecsysError(f"{' '.join(failures)} The release is current; the next run catches up.")


@step("publish to {destination.label}")
def load(destination: Destination, release: Release) -> None:
    """Bring one destination up to the release."""
    destination.sync(release.folder, prefect_secret)


def outcome(release: Release, is_new: bool) -> Outcome:
    record = release.record | {"new_release": is_new, "folder": release.folder}
    made = Outcome.model_validate(record | {"stages": []})
    made.stages = current_run().stages  # the very list, which the destinations' stages will join
    return made
