"""What the Spark engine will not do, and what it does unasked. None of this starts Spark."""

import traceback

import pandas as pd
import pytest

from recsys.data.dataset import Dataset
from recsys.data.profile import Profile
from recsys.errors import InputError, MissingExtraError, SettingsError
from recsys.evaluation.plan import plan_run
from recsys.reading.settings import InputSettings
from recsys.settings import Settings
from recsys.spark import session, support
from recsys.spark.reading import read_ratings
from tests.examples import interactions

RATED = Profile.of(Dataset.join(interactions(("a", "x", 5))))
BOUGHT = Profile.of(Dataset.join(interactions(("a", "x"))))


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"models": "ease,matfac-sgd"}, "the model matfac-sgd"),
        ({"ranker": "sasrec"}, "the model sasrec"),
        ({"model": {"ials": {"factors": 8}}}, "the model ials"),
        ({"tuning": {"folds": 3}}, "tuning.folds"),
        ({"user_info": "users.csv"}, "user_info"),
    ],
)
def test_the_flow_refuses_by_name_before_it_looks_for_the_source(shop, given, named):
    with pytest.raises(SettingsError, match=f"Spark engine does not support {named}"):
        shop.run(engine="spark", source="missing.csv", **{"models": []} | given)


def test_a_workbook_is_refused_with_the_way_round(machine, tmp_path):
    pd.DataFrame({"user": ["a"], "item": ["x"]}).to_excel(book := tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match=r"a\.xlsx .* does not support\. .*recsys convert"):
        read_ratings(machine, [book], InputSettings(), tmp_path)


def test_missing_java_is_named(spark_installed, tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(MissingExtraError, match="needs Java"):
        support.check_supported(Settings(engine="spark"), has_user_info=False)


@pytest.mark.parametrize(
    "options",
    [
        {"spark.authenticate.secret": "hunter2"},
        {"spark.hadoop.fs.azure.account.key.shop": "hunter2"},
        {"spark.executorEnv.API_KEY": "hunter2"},
        {"spark.driver.extraJavaOptions": "-Djavax.net.ssl.keyStorePassword=hunter2"},
        {"cores": "2", "spark.jars.repositories": "https://me:hunter2@jars.invalid"},
    ],
)
def test_an_option_that_holds_a_secret_is_refused_without_it(options):
    with pytest.raises(SettingsError, match=r"spark-defaults\.conf") as refusal:
        Settings.model_validate({"spark": {"options": options}})
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_a_local_master_is_closed_to_the_network_and_to_other_users():
    options = session.options_for(Settings().spark)
    assert options["spark.driver.bindAddress"] == "127.0.0.1"
    assert options["spark.authenticate"] == "true"


def test_options_may_be_written_as_toml_allows(tmp_path):
    lines = "[spark.options]", "spark.executor.cores = 4", '"spark.ui.enabled" = true'
    (config := tmp_path / "settings.toml").write_text("\n".join(lines))
    options = session.options_for(Settings.load(config).spark)
    assert (options["spark.executor.cores"], options["spark.ui.enabled"]) == ("4", "true")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"spark": {"options": {"executor.memory": "1g"}}}, "start with 'spark.'"),
        ({"tuning": {"grid": {"spark-als": {"implicit": [True]}}}}, "under model.spark-als"),
        ({"rating_model": "spark-als", "model": {"spark-als": {"implicit": True}}}, "no ratings"),
    ],
)
def test_wrong_settings_name_the_remedy(given, message):
    with pytest.raises(SettingsError, match=message):
        Settings.parse(given, "settings")


@pytest.mark.parametrize(
    ("models", "profile", "implicit", "rating_models"),
    [
        (["spark-als"], RATED, False, ["spark-als"]),
        (["spark-als"], BOUGHT, True, []),
    ],
)
def test_als_is_implicit_where_there_are_no_ratings(models, profile, implicit, rating_models):
    plan = support.plan_run(Settings(engine="spark", models=models), profile)
    assert plan.fixed["spark-als"].get("implicit", False) == implicit
    assert plan.rating_models == rating_models


def test_a_default_run_has_the_local_engines_models_as_far_as_they_add_up():
    ours, theirs = (planner(Settings(), RATED) for planner in (support.plan_run, plan_run))
    assert ours.rankers == [name for name in theirs.rankers if name in support.MODELS]
    assert {"rp3beta", "graph-filter", "blend"} < set(ours.rankers) < set(theirs.rankers)
    assert ours.rating_models == ["baseline"]


@pytest.mark.parametrize("planner", [plan_run, support.plan_run])
def test_the_rank_is_searched_on_either_engine_unless_it_is_given(planner):
    def ranks(**given):
        search = planner(Settings(models="spark-als", **given), RATED).searches["spark-als"]
        return search.grid.get("factors")

    assert ranks() == [8, 16, 32]
    assert ranks(model={"spark-als": {"factors": 5}}) is ranks(effort="quick") is None
