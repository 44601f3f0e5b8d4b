from dataclasses import replace

import pytest

from recsys.data.attributes import Attributes
from recsys.data.dataset import Dataset
from recsys.data.vocabulary import Vocabulary
from recsys.publishing.release import REPORT
from recsys.reading.summary import ReadSummary
from tests.report.releases import WORLD, released

# Short enough to be shown whole.
MARKUP = """"'></bdi><img src=x onerror=alert(1)>&lt;{{7*7}}=1+1"""
LONG = "W" * 5000


def published_with(text, folder):
    """A report in which every piece of the user's text holds `text`."""

    def named(kind, count):
        return [f"{kind}{number:03}{text}" for number in range(count)]

    data = WORLD.ratings
    users, items = named("u", data.n_users), named("i", data.n_items)
    data = replace(data, users=Vocabulary.encode(users)[0], items=Vocabulary.encode(items)[0])
    categories = [[f"c{text}"]] * len(items)
    titles = [None if number % 2 else title for number, title in enumerate(named("t", len(items)))]
    dataset = Dataset.join(
        data, Attributes.from_columns(id=items, title=titles, categories=categories)
    )
    counts = dict.fromkeys(("rows_read", "rows_rejected", "rows_filtered", "repeats_merged"), 1)
    found = {
        "input_digests": {f"file{text}": ""},
        "reading": ReadSummary(lines=[f"line{text}"], **counts),
        "failures": {"ease": f"reason{text}"},
        "notes": [f"note{text}"],
    }
    released(folder, dataset, source=f"old{text}")
    tuning = {"grid": {"matfac-als": {"factors": [2, 4]}}}
    return released(folder, dataset, found, source=f"new{text}", tuning=tuning).folder / REPORT


def show(tab, report):
    tab.goto(report.as_uri())
    tab.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")


def test_markup_quotes_and_formulas_stay_text(page, tmp_path):
    show(page, published_with(MARKUP, tmp_path))
    shown = page.inner_text("main")
    for kind in ("file", "line", "reason", "note", "old", "new", "c"):
        assert kind + MARKUP in shown
    samples = page.locator("#samples bdi").all_inner_texts()
    assert {text[0] for text in samples} == set("uitc")
    assert all(text.endswith(MARKUP) for text in samples)
    assert page.locator("img, script, [onerror]").count() == 0


def test_it_needs_no_script_and_asks_for_nothing(browser, release):
    report, asked, complaints = release.folder / REPORT, [], []
    with browser.new_context(java_script_enabled=False, offline=True) as context:
        tab = context.new_page()
        tab.on("request", lambda request: asked.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(report.as_uri())
        assert "most popular" in tab.inner_text("h1")
        assert tab.locator("#curves polyline").first.bounding_box()["width"] > 300
        for link in tab.locator("a").all():
            assert tab.locator(f"section{link.get_attribute('href')}").count() == 1
    assert (asked, complaints) == ([report.as_uri()], [])


def test_very_long_text_never_widens_the_page(page, tmp_path):
    show(page, published_with(LONG, tmp_path))
    for width in (340, 800, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_follows_the_readers_colour_scheme(page, release, scheme, is_dark):
    page.emulate_media(color_scheme=scheme)
    show(page, release.folder / REPORT)
    red_of = r"key => +getComputedStyle(document.body)[key].match(/\d+/)"
    paper, ink = (page.evaluate(red_of, key) for key in ("backgroundColor", "color"))
    assert (ink - paper if is_dark else paper - ink) > 150


def test_print_shows_closed_sections_and_every_column(page, release):
    page.goto((release.folder / REPORT).as_uri())
    hidden = "[...document.querySelectorAll('details td, details dd')].filter(one => !one.checkVisibility() && !one.matches('.drawn')).length"  # noqa: E501
    assert page.evaluate(hidden) > 0
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 600, "height": 900})  # A4 with wide margins
    assert page.evaluate(hidden) == 0
    overflow = "all => Math.max(...all.map(one => one.scrollWidth - one.clientWidth))"
    assert page.eval_on_selector_all(".scroll", overflow) == 0
