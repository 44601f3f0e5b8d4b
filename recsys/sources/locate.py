"""Every source that the settings name, as local files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from recsys.core.atomic import remove, remove_unfinished
from recsys.errors import SettingsError
from recsys.sources.credentials import Secrets
from recsys.sources.fetch import fetch, fetch_files
from recsys.sources.folders import Located, name_for
from recsys.sources.sql import Query, export

Source = str | Query

_COPIES = re.compile(r"([\w-]+-)?[0-9a-f]{16}|unzipped|queries")


@dataclass(frozen=True)
class Sources:
    ratings: list[Path]
    items: list[Path]
    user_info: list[Path]
    rules: dict[str, list[Path]]


def source_files(source: Source | None, downloads: Path, secrets: Secrets) -> list[Path]:
    """Every table of one source, as local files. Copies and results go into `downloads`."""
    if isinstance(source, Query):
        name = name_for(source.model_dump_json())
        export(source, path := downloads / "queries" / f"query-{name}.parquet", secrets)
        return [path]
    return [] if source is None else list(fetch_files(source, downloads))


def locate(
    ratings: Sequence[Source],
    others: Mapping[str, Source | None],
    downloads: Path,
    secrets: Secrets,
) -> Sources:
    """`others` names the source, if any, of `items`, `user_info` and each rule.

    A query is always run again. Titles and user files beside the ratings are taken unasked.
    """
    if not ratings:
        raise SettingsError("there is no source. Name a file of ratings, or try `recsys run demo`.")

    def files(source: Source | None) -> list[Path]:
        return source_files(source, downloads, secrets)

    found = [
        Located(tuple(files(source))) if isinstance(source, Query) else fetch(source, downloads)
        for source in ratings
    ]

    def gathered(role: str) -> list[Path]:
        return list(dict.fromkeys(path for one in found for path in getattr(one, role)))

    return Sources(
        ratings=gathered("ratings"),
        items=files(others.get("items")) or gathered("items"),
        user_info=files(others.get("user_info")) or gathered("user_info"),
        rules={
            rule: files(one) for rule, one in others.items() if rule not in ("items", "user_info")
        },
    )


def remove_copies(downloads: Path, releases_too: bool) -> None:
    """All that was downloaded, unpacked or queried. A file of the user's own there stays."""
    remove_unfinished(downloads)
    for path in list(downloads.glob("*")):
        if path.is_dir() and _COPIES.fullmatch(path.name):
            is_release = path.name.startswith("release-") and (path / "current").exists()
            if releases_too or not is_release:
                remove(path)
