"""A whole release, from which another machine can answer."""

from pathlib import Path
from typing import Literal

from recsys.publishing.checksums import CHECKSUMS
from recsys.publishing.destinations.folder import FolderDestination
from recsys.publishing.destinations.parquet import TABLE_PATTERNS
from recsys.publishing.release import (
    CURVES,
    LEADERBOARD,
    MANIFEST,
    MEASURING,
    OUTCOMES,
    REPORT,
    TRIALS,
    Release,
)

_UNLISTED = (MANIFEST, REPORT, CHECKSUMS)


class WholeRelease(FolderDestination):
    """The whole release, with its models and every user's ratings, for `recsys.load` and `api`."""

    kind: Literal["release"] = "release"
    """The kind of destination."""

    files = (
        *TABLE_PATTERNS,
        *_UNLISTED,
        *(CURVES, LEADERBOARD, OUTCOMES, TRIALS, "catalogue.parquet", "user_info.parquet"),
        *("rules.npz", "sketch.npz", "models/*.npz", f"{MEASURING}*"),
        *("ratings/*.parquet", "ratings/totals.npz", "ratings/*/*.parquet"),
    )

    def write(self, release: Path, folder: Path) -> dict[str, Path]:
        """By the manifest, so that nothing which somebody saved in the release goes with it."""
        others = [name for name in _UNLISTED if (release / name).is_file()]
        return {name: release / name for name in (*Release(release).record["files"], *others)}
