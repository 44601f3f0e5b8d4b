"""Naming the reasons in published rows, for a person to read."""

from typing import Any

from recsys.publishing.release import Release

Rows = list[dict[str, Any]]

# As in recsys.data.dataset, whose import would take longer than a whole look-up.
_CATALOGUE = "catalogue.parquet"


def with_titles(release: Release, rows: Rows) -> Rows:
    """Each row gains `because_title`. An item with no title keeps its id."""
    import pyarrow.parquet as pq

    wanted = {row["because"] for row in rows} - {None}
    titles: dict[str, str | None] = {}
    with pq.ParquetFile(release.folder / _CATALOGUE) as file:
        for batch in file.iter_batches(columns=["id", "title"]) if wanted else ():
            ids, title = batch["id"].to_pylist(), batch["title"]
            titles |= {one: title[at].as_py() for at, one in enumerate(ids) if one in wanted}
    return [row | {"because_title": titles.get(row["because"]) or row["because"]} for row in rows]


def with_reasons_named(release: Release, rows: Rows) -> Rows:
    """`because` becomes a title, with the id after it."""

    def named(item: str | None, title: str | None) -> str | None:
        return item if title == item else f"{title} ({item})"

    return [
        row | {"because": named(row["because"], titled["because_title"])}
        for row, titled in zip(rows, with_titles(release, rows), strict=True)
    ]
