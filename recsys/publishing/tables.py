"""The published tables. Whatever writes, checks, copies or amends them loops over `TABLES`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from recsys.core.batches import BATCH_ROWS
from recsys.core.spreadsheet import ID_COLUMNS
from recsys.errors import InputError

if TYPE_CHECKING:
    from recsys.core.arrays import Codes
    from recsys.serving.reach import Reach, ReachCounter
    from recsys.serving.server import ListServer

IdType = Literal["text", "integer"]

_NUMBERS = {
    "rank": pa.int32(),
    "score": pa.float32(),
    "predicted_rating": pa.float32(),
    "orders": pa.int32(),
}


@dataclass(frozen=True)
class PublishedTable:
    """Ranked lists of items, in order of their owner and rank; or a look-up table."""

    name: str
    columns: tuple[str, ...]
    owner: Literal["user", "item"] | None
    """The column that says whose list a row is in. None for a table of one list."""
    make: Callable[[ListServer, int, Codes | None], Iterable[pa.Table]]
    """Its batches, given the length of a list and, where items own the lists, which (or all)."""
    listed: str = "item"
    """The column of the items that are offered, which the rules must allow."""
    serves_everyone: bool = False
    """Each user has a list, and it leaves out their own items unless repeats are allowed."""
    applies: Callable[[ListServer], bool] | None = None
    """For a table that only some releases have: whether this data gives one."""
    list_name: str | None = None
    """For a named list."""

    @property
    def file(self) -> str:
        return f"{self.name}.parquet"

    @property
    def key(self) -> tuple[str, ...]:
        if "rank" not in self.columns:
            return self.columns[:1]
        return (self.owner, "rank") if self.owner else ("rank",)

    def schema(self, id_type: IdType = "text") -> pa.Schema:
        types = _NUMBERS | dict.fromkeys(ID_COLUMNS if id_type == "integer" else (), pa.int64())
        return pa.schema((name, types.get(name, pa.string())) for name in self.columns)

    def count(self, release: Path) -> int:
        import pyarrow.parquet as pq

        total = 0
        for part in self.parts(release):
            with _reading(part):
                total += pq.read_metadata(part).num_rows
        return total

    def batches(self, release: Path) -> Iterator[pa.RecordBatch]:
        """The rows in order, with plain text columns. There is always a first batch."""
        import pyarrow.parquet as pq

        schema = self.schema()
        yield pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        # Part by part, because a dataset's scanner reads far ahead of a slow consumer.
        for part in self.parts(release):
            with _reading(part), pq.ParquetFile(part, pre_buffer=False) as file:
                for batch in file.iter_batches(BATCH_ROWS, columns=list(self.columns)):
                    yield batch.select(schema.names).cast(schema)

    def parts(self, release: Path) -> list[Path]:
        from recsys.data.files import parts_of

        path = release / self.file
        if self.applies and not path.exists():
            return []
        return parts_of(path) or [path]  # a folder with no parts is damaged, not empty

    def counted(self, batches: Iterable[pa.Table], counter: ReachCounter) -> Iterable[pa.Table]:
        """A release's reach is that of its recommendations."""
        return counter.counting(batches) if self.name == RECOMMENDATIONS.name else batches


RECOMMENDATIONS = PublishedTable(
    "recommendations",
    ("user", "rank", "item", "title", "category", "score", "predicted_rating", "source", "because"),
    owner="user",
    make=lambda server, top, _: server.all_lists(top),
    serves_everyone=True,
)
SIMILAR_ITEMS = PublishedTable(
    "similar_items",
    ("item", "rank", "similar_item", "score"),
    owner="item",
    make=lambda server, top, items: server.similar_items(top, items),
    listed="similar_item",
)
POPULAR = PublishedTable(
    "popular",
    ("rank", "item", "title", "score"),
    owner=None,
    make=lambda server, top, _: [server.popular_list(top)],
)
BUY_AGAIN = PublishedTable(
    "buy_again",
    ("user", "rank", "item", "title", "score"),
    owner="user",
    make=lambda server, top, _: server.buy_again(top),
    applies=lambda server: server.activity.has_repeat_purchases,
)
BOUGHT_TOGETHER = PublishedTable(
    "bought_together",
    ("item", "rank", "other_item", "score", "orders"),
    owner="item",
    make=lambda server, top, _: server.bought_together(top),
    listed="other_item",
    applies=lambda server: server.activity.shared_orders > 0,
)
VARIANTS = PublishedTable(
    "variants",
    ("variant", "item"),
    owner=None,
    make=lambda server, top, _: [server.variants()],
    applies=lambda server: any(map(server.dataset.catalogue.has, ("variants", "parent"))),
)
TABLES = (RECOMMENDATIONS, SIMILAR_ITEMS, POPULAR, BUY_AGAIN, BOUGHT_TOGETHER, VARIANTS)
LISTS = "lists"
TABLE_FILES = (*(table.file for table in TABLES), f"{LISTS}/")


def named_list(name: str) -> PublishedTable:
    def make(server: ListServer, top: int, _: Codes | None) -> Iterable[pa.Table]:
        return (own := server.named(name)).all_lists(own.rules.top or top)

    return replace(
        RECOMMENDATIONS,
        name=f"{LISTS}/{name}",
        make=make,
        applies=lambda server: name in server.rules.named,
        list_name=name,
    )


def tables_in(release: Path) -> list[PublishedTable]:
    """Those that a release has, or must have."""
    fixed = [table for table in TABLES if not table.applies or (release / table.file).exists()]
    return fixed + [named_list(path.stem) for path in sorted(release.glob(f"{LISTS}/*.parquet"))]


def tables_for(server: ListServer) -> list[PublishedTable]:
    """Those that a release of this data gets."""
    tables = [*TABLES, *map(named_list, server.rules.named)]
    return [table for table in tables if not table.applies or table.applies(server)]


def write_tables(server: ListServer, top: int, folder: Path) -> Reach:
    """Write every table, with lists of up to `top` items, on this machine."""
    from recsys.serving.reach import ReachCounter
    from recsys.serving.tables import write_parquet

    counter = ReachCounter.of(server)
    for table in tables_for(server):
        write_parquet(table.counted(table.make(server, top, None), counter), folder / table.file)
    return counter.reach()


@contextmanager
def _reading(part: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, pa.ArrowInvalid) as error:
        raise InputError(
            f"{part} is missing or damaged ({error}). Roll back, or run again."
        ) from None
