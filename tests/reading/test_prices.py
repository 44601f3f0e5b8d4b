import numpy as np
import pytest

from recsys.reading.attributes import read_catalogue
from recsys.reading.settings import InputSettings
from tests.reading.forms import read


@pytest.mark.parametrize(
    ("cell", "price"),
    [
        ("2.55", 2.55),
        ("£1,299.50", 1299.5),
        ("$1,299", 1299),
        ("1,99 €", 1.99),
        ("EUR 1.299,50", 1299.5),
        ("-3", 3),
        ("on request", np.nan),
        ("", np.nan),
    ],
)
def test_a_price_is_read_as_people_write_it_and_never_costs_its_row(tmp_path, cell, price):
    orders, items = tmp_path / "orders.csv", tmp_path / "items.csv"
    orders.write_text(f'customer,sku,unit_price\nann,a,"{cell}"\nbob,b,4\n', encoding="utf-8")
    items.write_text(f'sku,title,price\na,Mug,"{cell}"\nb,Jug,4\n', encoding="utf-8")
    np.testing.assert_allclose(read(orders, refunds="").data.log.price, [price, 4], rtol=1e-6)
    listed = read_catalogue([items], InputSettings()).table["price"].to_numpy()
    np.testing.assert_allclose(listed, [price, 4])
