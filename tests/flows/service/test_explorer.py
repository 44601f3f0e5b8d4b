import pytest

from tests.flows.service.conftest import BOOKS, CLICKS, ITEMS, ODD_USER, SOLD_OUT
from tests.report.releases import words

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect


def test_log_in_and_go_from_a_customer_to_a_product_a_cart_and_a_held_report(books, page):
    asked, table = [], books.shop.table()
    page.on("request", lambda request: asked.append(request.url))

    def type_in(label, text):
        page.get_by_label(label, exact=True).fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.locator("main img, main script, td b").count() == 0
        assert page.evaluate("window.ran") is None

    def listed(heading):
        card = page.locator(".card", has=page.get_by_role("heading", name=heading, exact=True))
        return card.locator("td:not(.rank) > a > bdi")

    page.goto(books.url)
    type_in("Password", "a guess")
    expect(page.get_by_role("alert")).to_contain_text("not the line")
    type_in("Password", books.token)
    assert books.token not in str(page.context.cookies()) and not page.evaluate("document.cookie")

    type_in("Search", "ANN/<b>")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Customer {ODD_USER}")
    own = table[table["user"] == ODD_USER]
    expect(listed("Recommended")).to_have_text(list(own["title"]))
    expect(listed("List: email")).to_have_count(4)
    expect(listed("History")).to_have_count(len(BOOKS[BOOKS["user"] == ODD_USER]))
    expect(page.locator(".reason").first).to_contain_text(own["because"].iloc[0])
    type_in("Item", own["title"].iloc[1])
    expect(page.get_by_role("status").first).to_contain_text("It is listed, in 2nd place.")

    listed("Recommended").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(own["title"].iloc[0])
    expect(listed("Similar items")).to_have_count(10)
    page.get_by_role("link", name="Put it in a cart").click()
    type_in("Add an item", f"book {ITEMS[2]}")
    type_in("Customer", ODD_USER)
    cart = {"user": ODD_USER, "items": [own["item"].iloc[0], ITEMS[2]]}
    answer = books.api.post("/recommendations", json=cart).json()
    expect(listed("Recommended")).to_have_text([row["title"] for row in answer["items"]])
    page.get_by_role("link", name="Remove").first.click()
    expect(listed("In the cart")).to_have_text([f"Plain book {ITEMS[2]}"])

    page.get_by_role("link", name="Releases").click()
    page.get_by_role("row").filter(has_text="held").get_by_role("link", name="Report").click()
    [held] = (books.shop.workspace / "published" / "held").iterdir()
    expect(page).to_have_title(f"Recommendations report · {held.name}")
    page.go_back()
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert [url for url in asked if not url.startswith((books.url, "data:"))] == []


def test_every_item_gets_the_true_reason_why_it_is_not_listed(books):
    user, table = "U001", books.shop.table()
    listed = table[table["user"] == user].set_index("item")
    rating = BOOKS[BOOKS["user"] == user].set_index("item")["rating"]
    full = {name for name, count in listed["category"].value_counts().items() if count == 4}
    category, said = table.groupby("item")["category"].first(), []
    for item in ITEMS:
        html = books.api.get("/explorer/customer", params={"id": user, "why": item}).text
        main, email = words(html).partition("Recommended 1")[0].split(", in email:")
        said.append(main)
        if item in listed.index:
            assert f"It is listed, in {listed['rank'][item]}" in main
        elif item in rating:
            assert ("rated it low" if rating[item] < 3 else "already bought or rated") in main
        elif item in SOLD_OUT:
            assert "It is sold out" in main
        else:
            assert "It ranks" in main and ("It is capped" not in main or category[item] in full)
            assert ("exclude_pairs has it" in email) == (item in ITEMS[:50])
    assert any("It is capped" in one for one in said)
    assert any("and the list has 10 places" in one for one in said)


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/product?id=nothing", 404, "no product with that id"),
        (f"/product?id={SOLD_OUT[0]}", 200, "No list may hold it. It is sold out"),
        ("/customer?id=nobody&why=zzz", 200, "knows nothing of them"),
        ("/customer", 422, "id: Field required"),
        ("/?q=%28%5B%00", 200, "No product's id or title holds that"),
        ("/cart?item=nothing&user=nobody", 200, "the cart alone counts"),
        ("/releases/20200101T000000Z/report", 404, "no longer kept"),
    ],
)
def test_a_page_says_what_it_cannot_find(books, path, status, text):
    answer = books.api.get(f"/explorer{path}")
    assert answer.status_code == status and text in words(answer.text)


def test_a_log_of_events_shows_what_was_done(clicks):
    user = CLICKS["user"].mode()[0]
    shown = words(clicks.api.get("/explorer/customer", params={"id": user}).text)
    assert "viewed" in shown and "bought" in shown
