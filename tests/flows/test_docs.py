"""The manual's examples work as they are written."""

import re
import shlex
import sys
import tomllib

import pytest

from benchmarks.command import export
from docs import tables
from recsys.data.generate import planted
from recsys.models.registry import MODELS
from recsys.settings import Settings
from tests.flows.shop import RATINGS
from tests.manual import PAGES, ROOT, examples, shell_example


@pytest.mark.parametrize("page", PAGES)
def test_settings_examples_are_valid_and_links_lead_somewhere(page):
    for text in examples(page, "toml"):
        Settings.parse(tomllib.loads(text), page)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?(.*?)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles], target


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("deployments/*.toml")), ids=lambda path: path.name
)
def test_example_settings_files_are_valid(path):
    assert Settings.load(path).model_fields_set - {"workspace"}


@pytest.mark.parametrize("page", ["python.md", "architecture.md"])
def test_python_examples_run(page, shop):
    (shop.folder / "example.py").write_text("\n".join(examples(page, "python")))
    shop.command("example.py", program=(sys.executable,))


def printed_by(shop, script):
    def run(line):
        program, *words = shlex.split(line)
        return shop.call(*words) if program == "recsys" else shop.script(line)

    return "".join(run(line).stdout for line in script.splitlines())


def test_the_books_study_runs(shop):
    export(planted(90, 80, 6000, tail=0.1, activity_spread=0.1).ratings, shop.ratings)
    (shop.folder / "users.txt").write_text("U01\nU02\n")
    script = shell_example("studies.md", "books-study").replace("amazon-2014/Books", "ratings.csv")
    shown = printed_by(shop, script)
    assert "left out" not in shown
    for part in ("rbm", "surprise-knn-baseline", "User U02's own ratings"):
        assert part in shown


def test_the_movies_study_runs(shop):
    shop.export(RATINGS.assign(user=RATINGS["user"].str[1:].astype(int)))
    script = shell_example("studies.md", "movies-study.toml").replace(
        "MOVIELENS_FOLDER", "ratings.csv"
    )
    assert "For user 11:" in printed_by(shop, script)
    assert shop.table()["predicted_rating"].min() >= 3.5


def test_the_tables_are_those_of_the_code():
    stale = [page.name for page, text in tables.pages().items() if page.read_text() != text]
    assert not stale, "run `python -m docs.tables`"


def test_every_model_and_page_can_be_found():
    assert [name for name in MODELS if f"`{name}`" not in PAGES["models.md"].read_text()] == []
    readme = PAGES["README.md"].read_text()
    assert [name for name in PAGES if f"docs/{name}" not in readme] == ["README.md"]
