"""The manual's examples work as they are written."""

import re
import sys
import tomllib
import typing

import pytest
from pydantic import BaseModel

from benchmarks.command import export
from recsys.data.generate import planted
from recsys.models.registry import MODELS, model_class
from recsys.settings import Settings
from tests.flows.shop import RATINGS
from tests.manual import PAGES, ROOT, examples, shell_example


@pytest.mark.parametrize("page", PAGES)
def test_settings_examples_are_valid_and_links_lead_somewhere(page):
    for text in examples(page, "toml"):
        Settings.parse(tomllib.loads(text), page)
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", PAGES[page].read_text()):
        assert (PAGES[page].parent / target).exists(), target


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("deployments/*.toml")), ids=lambda path: path.name
)
def test_example_settings_files_are_valid(path):
    assert Settings.load(path).model_fields_set - {"workspace"}


@pytest.mark.parametrize("page", ["python.md", "architecture.md"])
def test_python_examples_run(page, shop):
    (shop.folder / "example.py").write_text("\n".join(examples(page, "python")))
    shop.command("example.py", program=(sys.executable,))


def test_command_examples_run(shop):
    for line in shell_example("commands.md", "recsys run").splitlines():
        assert shop.script(line).stdout


def test_the_books_study_runs(shop):
    export(planted(90, 80, 6000, tail=0.1, activity_spread=0.1).ratings, shop.ratings)
    (shop.folder / "users.txt").write_text("U01\nU02\n")
    script = shell_example("studies.md", "books-study").replace("amazon-2014/Books", "ratings.csv")
    shown = shop.script(script).stdout
    assert "left out" not in shown
    for part in ("rbm", "surprise-knn-baseline", "User U02's own ratings"):
        assert part in shown


def test_the_movies_study_runs(shop):
    shop.export(RATINGS.assign(user=RATINGS["user"].str[1:].astype(int)))
    script = shell_example("studies.md", "movies-study").replace("MOVIELENS_FOLDER", "ratings.csv")
    assert "For user 11:" in shop.script(script).stdout
    assert shop.table()["predicted_rating"].min() >= 3.5


def sections(kind):
    """The settings class and all that nest in it."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        yield kind
        for field in kind.model_fields.values():
            yield from sections(field.annotation)
    for inner in typing.get_args(kind):
        yield from sections(inner)


def test_every_setting_and_model_is_in_the_manual():
    manual = "\n".join(path.read_text() for path in PAGES.values())
    kinds = [*sections(Settings), *map(model_class, MODELS)]
    names = {name for kind in kinds for name in kind.model_fields} | set(MODELS)
    assert {name for name in names if not re.search(rf"[`.\[\n ]{name}(`|\]| =)", manual)} == set()
