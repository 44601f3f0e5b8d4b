"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recsys.core.places import local_path
from recsys.errors import SettingsError
from recsys.publishing.workspace import DEFAULT_WORKSPACE, Workspace

DEFAULT_CONFIG = Path("recsys.toml")


def table_file(output: Path | None) -> Path | None:
    if output and local_path(output).suffix.lower() not in (".parquet", ".csv"):
        raise SettingsError(f"--output {output}: end the name with .parquet or .csv.")
    return output


WorkspaceFolder = Annotated[
    Path | None,
    Option("--workspace", metavar="DIR", help="The cache and releases. [default: ./workspace]"),
]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE.toml", help="Settings; flags override them.")
]
Force = Annotated[bool, Option("--force", help="Publish what the gate would hold back.")]
Sources = Annotated[
    list[str] | None,
    Argument(metavar="SOURCE...", help="A file, folder, glob, URL, or a data set such as `demo`."),
]
Items = Annotated[str | None, Option(metavar="FILE", help="A catalogue: titles, categories, text.")]
UserInfo = Annotated[str | None, Option(metavar="FILE", help="Users' attributes.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Verbose = Annotated[bool, Option("--verbose", help="Say how long each stage took.")]
Output = Annotated[
    Path, Option("--output", metavar="FILE", callback=table_file, help="A .parquet or .csv file.")
]
Top = Annotated[int | None, Option("--top", metavar="N", min=1, help="The length of a list.")]


def workspace_of(folder: Path | None, config: Path | None) -> Workspace:
    if folder is None and config is not None:
        from recsys.settings import Settings

        folder = Settings.load(config).workspace
    return Workspace(Path(os.path.normpath(local_path(folder or DEFAULT_WORKSPACE).absolute())))
