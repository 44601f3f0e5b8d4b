"""pyproject.toml declares what the code imports, and nothing else."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.manual import ROOT

OURS = ("recsys", "tasks", "flows")
LOADED_BY_NAME = {"pymysql", "s3fs"}  # SQLAlchemy and fsspec import them
PART_OF = {"pydantic-core": "pydantic"}  # which pins its one version


def normal(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for file in (file for package in OURS for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_what_is_declared_is_what_is_imported():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {normal(line) for group in groups for line in group} - {"recsys"}
    modules = {name.partition(".")[0] for name in imported_modules()}
    providers = packages_distributions()
    used = {normal(providers[name][0]) for name in modules - sys.stdlib_module_names - set(OURS)}
    assert {PART_OF.get(name, name) for name in used} | LOADED_BY_NAME == declared
