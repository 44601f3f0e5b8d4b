import pytest

from recsys.settings import Settings
from tests.flows.server.conftest import TITLES

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect


def test_log_in_start_a_run_from_the_form_and_see_its_artifacts(served, page):
    expect.set_options(timeout=60_000)
    page.set_default_timeout(60_000)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(served.welcome.split("run now: ")[1].split()[0])
    page.locator("input[type=password]").fill(served.password)
    page.keyboard.press("Enter")

    expect(page.get_by_text("The length of each list.")).to_be_visible()
    page.get_by_role("textbox", name="Run Name").fill("from-the-form")
    page.get_by_role("spinbutton", name="top").fill("7")
    page.get_by_role("button", name="Select models").click()
    page.get_by_role("option", name="rp3beta").click()
    page.keyboard.press("Escape")
    assert page.get_by_role("switch").first.bounding_box()["y"] < 400  # force
    assert page.get_by_role("button", name="Submit").evaluate("it => it.offsetTop") < 1800
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("button", name="Submit").click()
    run = served.ended(created.value.json())
    assert run["state_type"] == "COMPLETED", run["state"]["message"]

    # Sections, lists, tables of tables and defaults all come through the form as they went in.
    deployed = Settings.model_validate(served.deployment()["parameters"]["settings"])
    expected = deployed.replace(top=7, models=[*deployed.models, "rp3beta"])
    assert (
        Settings.model_validate(run["parameters"]["settings"]).model_dump() == expected.model_dump()
    )
    assert deployed.model["matfac-als"] == {"factors": 4} and len(deployed.destinations) == 2
    assert served.site.table()["rank"].max() == 7

    def open_artifact(key):
        page.goto(f"{served.url}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text(key, exact=True).click()

    page.goto(f"{served.url}/v2/runs/flow-run/{run['id']}")
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_text("train matfac-als").first).to_be_visible()
    open_artifact("leaderboard")
    expect(page.get_by_role("cell", name="matfac-als")).to_be_visible()
    open_artifact("data-summary")
    expect(page.get_by_role("cell", name="200 users, 100 items").first).to_be_visible()
    open_artifact("learning-curves")
    expect(page.locator("svg[aria-roledescription=xychart]").first).to_be_visible()
    expect(page.get_by_text("The leaderboard is judged on the other half").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    open_artifact("sample-lists")
    for title in TITLES:
        page.get_by_placeholder("Search").fill(title[:4])
        expect(page.get_by_role("cell", name=title, exact=True).first).to_be_visible()
        assert page.locator("td img, td b, td strong, td a, td code").count() == 0

    # The one login reaches the report and a customer.
    open_artifact("report")
    page.get_by_role("link", name="Open the report").click()
    expect(page).to_have_title(f"Recommendations report · {served.site.current.resolve().name}")
    page.get_by_role("link", name="Search").click()
    page.get_by_label("Search").fill("U007")
    page.keyboard.press("Enter")
    first = served.site.table().query("user == 'U007'")["title"].iloc[0]
    expect(page.locator(".listed a").first).to_have_text(first)
    assert page.evaluate("window.ran") is None
    assert [url for url in asked if not url.startswith((served.url, "data:", "blob:"))] == []


def test_a_held_run_says_so_and_leads_to_its_report_through_a_tunnel(served, page):
    """A tunnel's end has another name and port, so no link may hold the server's own."""
    expect.set_options(timeout=60_000)
    page.set_default_timeout(60_000)
    run = served.ended(served.start("recsys-refresh/refresh", publish={"max_age_days": 0.001}))
    tunnel = f"http://localhost:{served.port}"
    page.goto(f"{tunnel}/v2/runs/flow-run/{run['id']}")
    page.locator("input[type=password]").fill(served.password)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Held", exact=True).first).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("Held back: ").click()
    page.get_by_role("link", name="Open the report").click()
    held = max((served.site.workspace / "published" / "held").iterdir())
    expect(page).to_have_title(f"Recommendations report · {held.name}")
    assert page.url.startswith(tunnel)
