"""The places, outside the workspace, that each release is copied to."""

from typing import Annotated

from pydantic import Field

from recsys.publishing.destinations.csv import Csv
from recsys.publishing.destinations.jsonl import JsonLines
from recsys.publishing.destinations.neo4j import Neo4j
from recsys.publishing.destinations.parquet import Parquet
from recsys.publishing.destinations.postgres import Postgres
from recsys.publishing.destinations.sqlite import Sqlite
from recsys.publishing.destinations.whole import WholeRelease
from recsys.sources.credentials import Secrets

Destination = Annotated[
    Csv | JsonLines | Parquet | Sqlite | Postgres | Neo4j | WholeRelease,
    Field(discriminator="kind"),
]

__all__ = [
    "Csv",
    "Destination",
    "JsonLines",
    "Neo4j",
    "Parquet",
    "Postgres",
    "Secrets",
    "Sqlite",
    "WholeRelease",
]
