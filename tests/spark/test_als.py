"""`spark-als`, beyond the contract that every model keeps. These tests share one JVM."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import recsys
from recsys.core.arrays import UNKNOWN
from recsys.data.generate import planted
from recsys.data.scale import RatingScale
from recsys.data.split import TEST, TRAIN, SplitSettings, split
from recsys.errors import ModelError
from recsys.models.registry import model_settings
from recsys.models.trained import train
from recsys.publishing.release import Release
from recsys.scoring.metrics import hits, ndcg
from recsys.settings import Settings
from recsys.spark import session, training
from recsys.spark.als import TARGETS
from recsys.spark.settings import SparkSettings
from tests.examples import interactions
from tests.spark.conftest import Shipping, both_ways

pytestmark = pytest.mark.usefixtures("spark_installed")

STUDY = Path(__file__).resolve().parents[2] / "deployments" / "movies-study-spark.toml"
ON_OUR_JVM = Shipping(SparkSettings(), None)
PARTS = split(planted(300, 120, 9000, genres=4, tail=0.6).ratings, SplitSettings(method="random"))
TRAINING, HELD = PARTS.rows(TRAIN), PARTS.rows(TEST)


def fit(data=TRAINING, **settings):
    return train(model_settings("spark-als", **{"epochs": 3} | settings), data)


@pytest.mark.parametrize("implicit", [False, True])
def test_scores_from_arrays_are_mllibs_own(implicit):
    from pyspark.ml.recommendation import ALS

    model = fit(biases=False, regularization=0.1, implicit=implicit)
    targets = model.settings.problem(TRAINING.scale, 0, None).targets(TRAINING)
    with session.session(SparkSettings()) as spark:
        frame = spark.createDataFrame(targets, TARGETS)
        als = ALS(rank=8, maxIter=3, regParam=0.1, implicitPrefs=implicit, seed=0).setNumBlocks(1)
        theirs = als.fit(frame).transform(frame).toArrow().to_pandas().sort_values(["user", "item"])
    pairs = (theirs[name].to_numpy(np.int32, copy=True) for name in ("user", "item"))
    ours = model.scores(TRAINING.history()).at(*pairs)
    np.testing.assert_allclose(ours, theirs["prediction"], atol=2e-3)


def test_implicit_lists_beat_the_popular_list_and_predict_no_ratings():
    history, wanted = TRAINING.history(), HELD.select(HELD.liked)

    def quality(model):
        lists = model.scores(history).top(10, history, np.ones(history.n_items, bool))
        judged = wanted.user_sizes > 0
        return ndcg(hits(lists.item, wanted)[judged], wanted.user_sizes[judged]).mean()

    model = fit(implicit=True)
    assert quality(model) > 1.2 * quality(train(model_settings("popular"), TRAINING))
    with pytest.raises(ModelError, match="predicts no ratings"):
        model.predict(history, HELD.user, HELD.item)


@pytest.mark.parametrize("ratings", [(None, None, None), (5, 1, 1), (1, 1, 1)])
def test_implicit_fits_purchases_and_users_who_liked_nothing(ratings):
    pairs = [("a", "x"), ("b", "y"), ("b", "x")]
    data = interactions(
        *((*pair, rating) for pair, rating in zip(pairs, ratings, strict=True)),
        scale=RatingScale.between(1, 5) if ratings[0] else None,
    )
    scores = fit(data, implicit=True, epochs=1).scores(data.history())
    assert np.isfinite(scores.at(data.user, data.item)).all()


def test_without_biases_a_cold_pair_gets_the_mean():
    history = TRAINING.history(np.array([UNKNOWN, 3], np.int32))
    user, item = np.array([[0, 1], [2, UNKNOWN]], np.int32)
    predicted = fit(biases=False, epochs=1).predict(history, user, item)
    np.testing.assert_allclose(predicted, TRAINING.rating.mean(), rtol=1e-5)


def test_many_epochs_do_not_overflow_the_stack():
    model = fit(TRAINING.select(TRAINING.user < 20), epochs=40, factors=2)
    assert np.isfinite(model.predict(TRAINING.history(), HELD.user, HELD.item)).all()


def test_a_saved_model_scores_without_spark(tmp_path):
    model = recsys.fit(TRAINING, "spark-als", epochs=1)
    model.save(tmp_path / "model")
    script = (
        "import sys, recsys; sys.modules['pyspark'] = None; "
        "print(*recsys.load(sys.argv[1]).recommend(sys.argv[2:], top=5)['item'])"
    )
    user = TRAINING.users.ids[0].as_py()
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model", user])
    assert printed.decode().split() == list(model.recommend([user], top=5)["item"])


def test_spark_listens_on_loopback_alone():
    with session.session(SparkSettings()):
        (jvm,) = [one for one in psutil.Process().children() if one.name() == "java"]
        addresses = [one.laddr.ip for one in jvm.net_connections() if one.status == "LISTEN"]
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}


def test_als_learns_from_parts_what_it_learns_on_one_machine(machine, tmp_path):
    parts, data, _ = both_ways(machine, tmp_path, TRAINING.to_table().to_pandas())
    settings = model_settings("spark-als", epochs=1)
    ours = training.train(settings, replace(parts, cluster=ON_OUR_JVM)).scorer.items
    assert ours.item_vectors.any()
    theirs = train(settings, data).scorer.items
    np.testing.assert_allclose(ours.item_vectors, theirs.item_vectors, atol=1e-3)


def test_the_movies_study_repeats(shared_data, shop, monkeypatch):
    from flows.pipeline import pipeline

    monkeypatch.setattr("tasks.spark.Cluster", lambda *_: ON_OUR_JVM)
    source = shared_data / "movielens-2015"
    outcome = pipeline(Settings.load(STUDY, source=source, workspace=shop.workspace))
    trials = shop.table("trials").query("model == 'spark-als'")
    tried = [json.loads(one)["factors"] for one in trials["settings"]]
    assert tried == [4, 8, 12]
    assert Release(shop.current).manifest.model_settings["spark-als"]["factors"] == 4
    assert outcome.metrics["spark-als"]["test"]["rmse"]["value"] == pytest.approx(0.946, abs=0.03)
    titles = pd.read_csv(source / "movies.csv", dtype=str).set_index("movieId")["title"]
    listed = shop.table().query("user == '2'")
    assert list(listed["rank"]) == list(range(1, 26))
    assert list(listed["title"]) == list(titles[listed["item"]].str.strip())
