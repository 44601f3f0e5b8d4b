"""A workspace's releases and held runs, and the `current` link that names one release."""

from __future__ import annotations

import errno
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from recsys.core.atomic import remove, remove_unfinished, replacing
from recsys.errors import InputError
from recsys.publishing.release import Release, moment_of

KEPT_HELD = 3

_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")
_ID_TIME = "%Y%m%dT%H%M%SZ"
_NO_LINKS = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP)


def is_release_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


@dataclass(frozen=True)
class ReleaseStore:
    """Only the holder of the workspace's lock may change it."""

    folder: Path

    @property
    def link(self) -> Path:
        return self.folder / "current"

    def releases(self) -> list[Release]:
        """Oldest first."""
        return self._in("releases")

    def held(self) -> list[Release]:
        """The runs that the gate held back, oldest first."""
        return self._in("held")

    def kept(self) -> list[Release]:
        """Releases and held runs, oldest first."""
        return sorted(self.releases() + self.held(), key=lambda one: one.id)

    def current(self) -> Release | None:
        if self.link.is_symlink():
            target = self.link.readlink()
        elif self.link.is_file():
            target = Path(self.link.read_text(errors="replace").strip())
        elif Release(self.link).has_manifest():  # the workspace was copied with links followed
            target = Path("releases", Release(self.link).record["release"])
        else:
            return None
        # By its name alone, or a copy of the workspace could follow its link to the original.
        return next((one for one in self.releases() if one.id == target.name), None)

    def require_current(self) -> Release:
        if release := self.current():
            return release
        if releases := self.releases():
            raise InputError(
                f"{self.link} is missing or damaged. Run again, or make a release current with "
                f"`recsys rollback {releases[-1].id}`."
            )
        raise InputError(
            f"nothing is published in {self.folder.parent}. "
            "Run `recsys run SOURCE` first, or name another --workspace."
        )

    def find(self, release_id: str | None) -> Release | None:
        """By an id that it has, or had before users were erased from it."""
        wanted = release_id and moment_of(release_id)
        return next((one for one in self.releases() if moment_of(one.id) == wanted), None)

    def original(self, release: Release) -> Release:
        """The release that this one restocks, if that is still kept; otherwise itself."""
        found = self.find(release.record.get("restocks")) if release.has_manifest() else None
        return found if found and found.has_manifest() else release

    def next_folder(self, fingerprint: str) -> Path:
        """Its name sorts after every other's, whatever the clock says."""
        moment = datetime.now(UTC)
        if kept := self.kept():
            latest = datetime.strptime(moment_of(kept[-1].id), _ID_TIME).replace(tzinfo=UTC)
            moment = max(moment, latest + timedelta(seconds=1))
        return self.folder / "releases" / f"{moment:{_ID_TIME}}-{fingerprint[:8]}"

    def make_current(self, release: Release) -> None:
        target = release.folder.relative_to(self.folder)
        if not self.link.is_symlink() and self.link.is_dir() and self.current():
            remove(self.link)
        with replacing(self.link) as unfinished:
            try:
                unfinished.symlink_to(target, target_is_directory=True)
            except OSError as error:
                if error.errno not in _NO_LINKS:
                    raise
                unfinished.write_text(f"{target}\n")

    def hold(self, draft: Path, release_id: str) -> Release:
        """Keep a draft as a held run, in place of any that would have published the same."""
        fingerprint = release_id.removeprefix(moment_of(release_id))
        (self.folder / "held").mkdir(exist_ok=True)
        others = self.held()
        kept = Release(draft.rename(self.folder / "held" / release_id))
        distinct = [one for one in others if not one.id.endswith(fingerprint)]
        for one in set(others) - set(distinct[1 - KEPT_HELD :]):
            remove(one.folder)
        return kept

    def earlier(self, wanted: str | None) -> Release:
        """The release whose id starts so; by default, the one that the current replaced."""
        if wanted is None:
            current = self.require_current()
            record = current.record if current.has_manifest() else {}
            start = moment_of(record.get("restocks") or current.id)
            older = [one for one in self.releases() if moment_of(self.original(one).id) < start]
            # Not simply the next older one, which may be one that was itself rolled back.
            replaced = self.find(record.get("previous"))
            found = [replaced] if replaced else older[-1:]
            problem = f"no release is older than the current one, {current.id}."
        else:
            start = moment_of(wanted)
            found = [one for one in self.releases() if one.id.startswith(start)]
            problem = f"{len(found) or 'no'} releases match '{wanted}'. See `recsys releases`."
            if not found and any(one.id.startswith(start) for one in self.held()):
                problem = f"{wanted} was held back. To publish it, run again with --force."
        if len(found) != 1:
            raise InputError(problem)
        chosen = self.original(found[0])
        chosen = chosen if chosen.is_whole() else found[0]
        chosen.require_whole()
        return chosen

    def prune(self, kind: str, keep: int) -> None:
        """Of one kind, keep the newest `keep`, the current release and those that it stems from."""
        alike = [one for one in self.releases() if one.kind in (kind, "damaged")]
        current = self.require_current()
        lineage = current.has_manifest() and current.record.get("lineage")
        start = self.find(lineage["continues"]) if lineage else None  # a rerun needs it
        for release in alike[:-keep]:
            if release not in (current, self.original(current), start):
                remove(release.folder)

    def remove_unfinished(self) -> None:
        for folder in (self.folder, self.folder / "releases", self.folder / "held"):
            remove_unfinished(folder)

    def _in(self, name: str) -> list[Release]:
        folders = sorted(self.folder.glob(f"{name}/*"))
        return [Release(one) for one in folders if is_release_id(one.name) and one.is_dir()]
