import pandas as pd
import pytest

from recsys.data.generate_events import click_stream
from recsys.errors import HeldError
from recsys.reading.writing import events_table
from tests.flows.service.running import serving
from tests.flows.shop import RATINGS, WORLD, Shop

TITLES = [
    '<img src=x onerror="window.ran=1"><b>bold</b>',
    "\"'><script>window.ran=1</script> {{ 7*7 }}",
    "Plain book",
]
ODD_USER = 'ann/<b>&"?#%20 é'
ITEMS = WORLD.ratings.items.ids.to_pylist()
SOLD_OUT, PINNED = ITEMS[::9], ITEMS[1]
BOOKS = RATINGS.replace({"user": {"U000": ODD_USER}})
CLICKS = events_table(click_stream(150, 60).events, slice(None)).to_pandas()
CLICKS = CLICKS[["user", "item", "timestamp", "kind", "order"]].astype({"user": str, "item": str})
_AGAIN = CLICKS.query("kind == 'purchase'").head(20).assign(timestamp=CLICKS["timestamp"].max())
CLICKS = pd.concat([CLICKS, _AGAIN.assign(order="again " + _AGAIN["user"])], ignore_index=True)


@pytest.fixture(scope="package")
def books(tmp_path_factory, prefect_api):
    """Ratings, the blend and many rules; then a run that is held."""
    shop = Shop(tmp_path_factory.mktemp("books"), prefect_api)
    shop.export(BOOKS)
    shop.describe(lambda item: f"{TITLES[int(item[1:]) % len(TITLES)]} {item}")
    stock, sent, pins = (shop.folder / name for name in ("stock.txt", "sent.csv", "pins.txt"))
    stock.write_text("\n".join(item for item in ITEMS if item not in SOLD_OUT))
    pd.DataFrame({"user": "U001", "item": ITEMS[:50]}).to_csv(sent, index=False)
    pins.write_text(PINNED)
    settings = {
        "models": "blend",
        "top": 10,
        "rules": {"allowed_items": stock, "max_per_category": 4},
        "lists": {"email": {"top": 4, "exclude_pairs": sent, "pinned_items": pins}},
    }
    shop.run(**settings)
    with pytest.raises(HeldError):
        shop.refresh(**settings, publish={"max_age_days": 0.001})
    with serving(shop.folder, "--workers", "1") as service, service.client() as service.api:
        service.shop = shop
        yield service


@pytest.fixture(scope="package")
def clicks(tmp_path_factory, prefect_api):
    """Views, carts and purchases in sessions, a few of them repeats."""
    shop = Shop(tmp_path_factory.mktemp("clicks"), prefect_api)
    shop.items.unlink()
    shop.export(CLICKS)
    shop.run(
        items=None,
        models="ials",
        top=10,
        rules={"allow_repeats": True},
        experiment={"control": 0.1},
    )
    with serving(shop.folder, "--workers", "1") as service, service.client() as service.api:
        service.shop = shop
        yield service
