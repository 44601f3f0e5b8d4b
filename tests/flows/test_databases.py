import pandas as pd
import pytest
from prefect.blocks.system import Secret

from flows.cli import releases
from recsys.data.rows import DAY
from recsys.errors import RecsysError
from recsys.publishing.tables import PublishedTable
from tasks import stage
from tests.flows.shop import RATINGS, computed

LOADED = "SELECT max(rank), (SELECT max(release_id) FROM recsys_release) FROM recommendations"


def test_a_shop_runs_from_its_database_into_its_database(shop, postgres, caplog):
    with postgres.connect() as connection:
        connection.execute("CREATE TABLE reviews (customer_id text, sku text, stars real)")
        with connection.cursor().copy("COPY reviews FROM STDIN") as copy:
            for row in RATINGS[["user", "item", "rating"]].itertuples(index=False):
                copy.write_row(row)
    Secret(value=postgres.password).save("shop-db", overwrite=True)
    login = {"url": postgres.url, "password_secret": "shop-db"}
    settings = {
        "source": login | {"sql": "SELECT * FROM reviews ORDER BY 1, 2"},
        "items": login
        | {"sql": "SELECT DISTINCT sku, 'The ' || sku AS title FROM reviews ORDER BY 1"},
        "rules": {"allowed_items": login | {"sql": "SELECT sku FROM reviews WHERE sku < 'I060'"}},
        "destinations": [login | {"kind": "postgres"}],
        "top": 3,
    }
    first = shop.run(**settings)
    assert postgres.execute(LOADED) == [(3, first.release)]
    assert postgres.execute("SELECT max(title) < 'The I060' FROM recommendations") == [(True,)]
    assert "convert" not in computed(shop.run(**settings))

    postgres.execute("DELETE FROM reviews WHERE customer_id = 'U001'")
    assert shop.run(**settings).input.users == 199
    written = [path.read_bytes() for path in shop.workspace.rglob("*") if path.is_file()]
    assert not any(postgres.password.encode() in text for text in [*written, caplog.text.encode()])


def test_a_dropped_connection_fails_the_run_and_the_next_one_catches_up(
    shop, postgres, monkeypatch
):
    destinations = [postgres.login | {"kind": "postgres"}]
    first, batches = shop.run(top=2, destinations=destinations), PublishedTable.batches

    def cut_off(table, release):
        yield from batches(table, release)
        postgres.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'recsys' AND datname = current_database()"
        )

    with monkeypatch.context() as patch:
        patch.setattr(PublishedTable, "batches", cut_off)
        patch.setattr(stage, "RETRY_DELAYS", [0])
        with pytest.raises(RecsysError, match="the next run catches up"):
            shop.run(top=3, destinations=destinations)
    assert postgres.execute(LOADED) == [(2, first.release)]

    again = shop.run(top=3, destinations=destinations)
    assert all(name.startswith("publish") for name in computed(again))
    assert postgres.execute(LOADED) == [(3, again.release)]


def test_forgetting_and_going_back_reach_every_table_of_the_database(shop, postgres):
    settings = {"models": "rp3beta", "destinations": [postgres.login | {"kind": "postgres"}]}
    bought = RATINGS.drop(columns="rating")
    shop.export(bought)
    shop.run(**settings)
    shop.export(pd.concat([bought, bought.assign(timestamp=bought["timestamp"] + 30 * DAY)]))
    shop.run(**settings)
    count = '(SELECT count(DISTINCT "user") FROM {})'.format
    users = f"SELECT {count('recommendations')}, {count('buy_again')}"
    assert postgres.execute(users) == [(200, 200)]
    releases.forget(["U001"], workspace=shop.workspace)
    assert postgres.execute(users) == [(199, 199)]
    releases.rollback(workspace=shop.workspace)  # to a release with no repeats
    assert postgres.execute(users) == [(199, 0)]
