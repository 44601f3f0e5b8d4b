"""Every source that the settings name, as local files."""

from dataclasses import dataclass
from pathlib import Path

from recsys.errors import SettingsError
from recsys.io.fetch import fetch, fetch_files
from recsys.io.folders import Located, name_for
from recsys.io.sql import Query, export
from recsys.passwords import Secrets
from recsys.settings import Settings, Source


@dataclass(frozen=True)
class Sources:
    ratings: list[Path]
    items: list[Path]
    user_info: list[Path]
    allowed_items: list[Path]
    blocked_items: list[Path]


def locate(settings: Settings, downloads: Path, secrets: Secrets) -> Sources:
    """A query is always run again. Titles and user files beside the ratings are taken unasked."""
    if not settings.source:
        raise SettingsError("there is no source. Name a file of ratings, or try `recsys run demo`.")

    def files(source: Source | None) -> list[Path]:
        if isinstance(source, Query):
            name = name_for(source.model_dump_json())
            export(source, path := downloads / "queries" / f"query-{name}.parquet", secrets)
            return [path]
        return [] if source is None else list(fetch_files(source, downloads))

    found = [
        Located(tuple(files(source))) if isinstance(source, Query) else fetch(source, downloads)
        for source in settings.source
    ]

    def gathered(role: str) -> list[Path]:
        return list(dict.fromkeys(path for one in found for path in getattr(one, role)))

    return Sources(
        ratings=gathered("ratings"),
        items=files(settings.items) or gathered("items"),
        user_info=files(settings.user_info) or gathered("user_info"),
        allowed_items=files(settings.rules.allowed_items),
        blocked_items=files(settings.rules.blocked_items),
    )
