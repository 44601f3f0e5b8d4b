"""Each destination beside the usual ways to do its job, from the same Parquet release.

python -m benchmarks.destinations [files] [sqlite] [postgres] [query] [storage] [--users N]
"""

import argparse
import json
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import Comparison, best_time, show
from recsys.data.attributes import Attributes
from recsys.data.files import write_attributes, write_interactions
from recsys.data.interactions import Interactions
from recsys.data.vocabulary import Vocabulary
from recsys.publishing.destinations import (
    Csv,
    Destination,
    JsonLines,
    Neo4j,
    Postgres,
    Sqlite,
    WholeRelease,
)
from recsys.sources.sql import Query, export

TOP = 25
ITEMS = 5_000
RATINGS_EACH = 10

no_secrets: Callable[[str], str] = str
_numbers = count()


def write_release(folder: Path, n_users: int) -> Path:
    random = np.random.default_rng(0)
    users = pa.array([f"A{number:012}" for number in range(n_users)], pa.large_string())
    items = pa.array([f"B{number:09}" for number in range(ITEMS)], pa.large_string())
    titles = pc.binary_join_element_wise("The Story of", items.cast(pa.string()), "(1999)", " ")

    def lists(owners: int) -> dict[str, object]:
        item = random.integers(ITEMS, size=owners * TOP)
        return {
            "rank": np.tile(np.arange(1, TOP + 1, dtype=np.int32), owners),
            "item": items.take(item),
            "title": titles.take(item),
            "score": random.random(len(item), np.float32),
        }

    size = n_users * TOP
    recommendations = pa.table(lists(n_users)).add_column(
        0, "user", users.take(np.arange(size) // TOP)
    )
    recommendations = recommendations.add_column(4, "category", pa.repeat("Drama", size))
    for name, column in {
        "predicted_rating": pa.array(1 + 4 * random.random(size, np.float32)),
        "source": pa.repeat("blend", size),
        "because": items.take(random.integers(ITEMS, size=size)),
    }.items():
        recommendations = recommendations.append_column(name, column)
    similar = lists(ITEMS)
    similar |= {"similar_item": similar["item"], "item": items.take(np.arange(ITEMS * TOP) // TOP)}

    folder.mkdir()
    pq.write_table(recommendations, folder / "recommendations.parquet", row_group_size=131_072)
    pq.write_table(pa.table(similar).drop_columns("title"), folder / "similar_items.parquet")
    pq.write_table(pa.table(lists(1)), folder / "popular.parquet")
    user, item = np.divmod(np.arange(n_users * RATINGS_EACH, dtype=np.int32), RATINGS_EACH)
    ratings = Interactions.from_sorted(Vocabulary(users), Vocabulary(items), user, item)
    write_interactions(ratings, folder / "ratings")
    write_attributes(Attributes.from_columns(id=items, title=titles), folder / "catalogue.parquet")
    return folder


def tables(release: Path) -> list[Path]:
    return [release / f"{name}.parquet" for name in ("recommendations", "similar_items", "popular")]


def once(function: Callable[[], object]) -> float:
    return best_time(function, repeats=1)[0]


def load(destination: Destination, release: Path) -> float:
    """The time to load the release under a name that the destination has not seen."""
    renamed = release.rename(release.with_name(f"release-{next(_numbers)}"))
    seconds = once(lambda: destination.sync(renamed, no_secrets))
    renamed.rename(release)
    return seconds


def files(release: Path, work: Path) -> Iterator[Comparison]:
    import duckdb
    import polars as pl

    def flushed(write: Callable[[Path, Path], object]) -> float:
        def write_all() -> None:
            for table in tables(release):
                write(table, copy := work / f"peer-{next(_numbers)}")
                with copy.open() as file:
                    os.fsync(file.fileno())

        return min(once(write_all) for _ in range(2))

    def by_duckdb(kind: str) -> Callable[[Path, Path], object]:
        return lambda table, to: duckdb.execute(f"COPY (FROM '{table}') TO '{to}' (FORMAT {kind})")

    ours = min(load(Csv(path=work / "csv"), release) for _ in range(2))
    yield Comparison("csv", "DuckDB", ours, flushed(by_duckdb("csv")), 2)
    peer = flushed(lambda table, to: pl.scan_parquet(table).sink_csv(to))
    yield Comparison("csv", "Polars", ours, peer, 2)
    ours = min(load(JsonLines(path=work / "jsonl"), release) for _ in range(2))
    yield Comparison("jsonl", "DuckDB", ours, flushed(by_duckdb("json")), 2)
    peer = flushed(lambda table, to: pl.scan_parquet(table).sink_ndjson(to))
    yield Comparison("jsonl", "Polars", ours, peer, 2)
    print(f"neo4j: {load(Neo4j(path=work / 'neo4j'), release):.2f} s")


def sqlite(release: Path, work: Path) -> Iterator[Comparison]:
    import pandas as pd

    def by_pandas() -> None:
        with closing(sqlite3.connect(work / "peer.db")) as connection:
            for table in tables(release):
                pd.read_parquet(table).to_sql(table.stem, connection, index=False)
            connection.execute("CREATE INDEX by_user ON recommendations (user, rank)")

    destination, peer = Sqlite(path=work / "ours.db"), once(by_pandas)
    yield Comparison("sqlite, first load", "pandas to_sql", load(destination, release), peer, 2)
    yield Comparison("sqlite, swap", "pandas to_sql", load(destination, release), peer, 2)
    destination.sync(release, no_secrets)
    print(f"sqlite, nothing to do: {once(lambda: destination.sync(release, no_secrets)):.2f} s")


def postgres(release: Path, work: Path) -> Iterator[Comparison]:
    from tests.postgres import PASSWORD_ENV, running_server

    with running_server() as server, server.connect() as connection:
        os.environ[PASSWORD_ENV] = server.password
        destination = Postgres(**server.login)

        def by_rows() -> None:
            """The same swap, by the row-by-row COPY of psycopg's manual."""
            with connection.transaction():
                for table in tables(release):
                    connection.execute(f"DELETE FROM {table.stem}")
                    file = pq.ParquetFile(table)
                    columns = ",".join(f'"{name}"' for name in file.schema_arrow.names)
                    with connection.cursor().copy(
                        f"COPY {table.stem} ({columns}) FROM STDIN"
                    ) as to:
                        for batch in file.iter_batches():
                            for row in zip(*batch.to_pydict().values(), strict=True):
                                to.write_row(row)
            connection.execute("VACUUM ANALYZE recommendations, similar_items, popular")

        print(f"postgres, first load: {load(destination, release):.2f} s")
        ours = once(lambda: destination.sync(release, no_secrets))
        print(
            f"postgres, nothing to do: {once(lambda: destination.sync(release, no_secrets)):.2f} s"
        )
        Postgres(**server.login, schema_name="peer").sync(release, no_secrets)
        connection.execute("SET search_path = peer")
        yield Comparison("postgres, swap", "psycopg write_row", ours, once(by_rows), 2)


def query(release: Path, work: Path) -> Iterator[Comparison]:
    import duckdb
    import pandas as pd

    from tests.postgres import PASSWORD_ENV, running_server

    sql = 'SELECT "user", item, predicted_rating, rank FROM recommendations'
    result = work / "result.parquet"
    Sqlite(path=work / "source.db").sync(release, no_secrets)
    ours = once(lambda: export(Query(path=work / "source.db", sql=sql), result, no_secrets))
    with closing(sqlite3.connect(work / "source.db")) as file:
        peer = once(lambda: pd.read_sql(sql, file).to_parquet(result))
    yield Comparison("query on sqlite", "pandas read_sql", ours, peer, 2)
    with duckdb.connect(work / "source.duckdb") as duck:
        duck.read_parquet(str(tables(release)[0])).create("recommendations")
    ours = once(lambda: export(Query(path=work / "source.duckdb", sql=sql), result, no_secrets))
    with duckdb.connect(work / "source.duckdb") as duck:
        peer = once(lambda: duck.sql(sql).df().to_parquet(result))
    yield Comparison("query on duckdb", "DuckDB to pandas", ours, peer, None)
    with running_server() as server, server.connect() as connection:
        os.environ[PASSWORD_ENV] = server.password
        Postgres(**server.login).sync(release, no_secrets)
        ours = once(lambda: export(Query(**server.login, sql=sql), result, no_secrets))
        peer = once(lambda: pd.read_sql(sql, connection).to_parquet(result))
        by_adbc = Query(**server.login, sql=sql, driver="postgresql")
        adbc = once(lambda: export(by_adbc, result, no_secrets))
    yield Comparison("query on postgres", "pandas read_sql", ours, peer, 2)
    yield Comparison("query on postgres, by ADBC", "pandas read_sql", adbc, peer, 2)


def storage(_: Path, work: Path) -> Iterator[Comparison]:
    """A whole release of a million ratings, on an S3 server on loopback."""
    import recsys
    from recsys.data.generate import planted
    from recsys.publishing.checksums import write_checksums
    from recsys.publishing.tables import write_tables
    from tests.s3 import Bucket, running

    model = recsys.fit(planted(6040, 3700, 1_000_000).ratings, "rp3beta")
    model.save(release := work / "20260301T020000Z-00000000")
    write_tables(model.server, TOP, release)
    found = filter(Path.is_file, release.rglob("*"))
    sizes = {str(file.relative_to(release)): file.stat().st_size for file in found}
    (release / "manifest.json").write_text(json.dumps({"format_version": 2, "files": sizes}))
    write_checksums(release)
    print(f"storage: {len(sizes)} files, {sum(sizes.values()) / 1e6:.0f} MB")
    with running() as server:
        bucket = Bucket(server)
        destination, plain = WholeRelease(path=bucket.url), f"{bucket.name}/plain"
        print(f"storage, check: {once(lambda: destination.check(no_secrets)):.2f} s")
        ours = once(lambda: destination.sync(release, no_secrets))
        peer = once(lambda: bucket.files.put(str(release), plain, recursive=True))
        yield Comparison("publish a release", "s3fs put", ours, peer, None)
        print(f"storage, nothing to do: {once(lambda: destination.sync(release, str)):.2f} s")

        def by_hand() -> None:
            bucket.files.get(plain, str(work / "got"), recursive=True)
            recsys.load(work / "got")

        ours = once(lambda: recsys.load(bucket.url))
        yield Comparison("load a release", "s3fs get, then load", ours, once(by_hand), None)


def main() -> None:
    parts = {part.__name__: part for part in (files, sqlite, postgres, query, storage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--users", type=int, default=80_000, help=f"each has {TOP} rows")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        release = write_release(Path(name) / "release", arguments.users)
        show([row for part in arguments.parts for row in parts[part](release, Path(name))])


if __name__ == "__main__":
    main()
