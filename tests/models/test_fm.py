"""What the factorisation machine does beyond the contract of every model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recsys.core import storage
from recsys.core.arrays import UNKNOWN
from recsys.core.resources import limits
from recsys.data.generate import planted
from recsys.data.rows import DAY
from recsys.data.split import TEST, TRAIN, SplitSettings, split
from recsys.errors import SettingsError
from recsys.models.base import Context
from recsys.models.fm import FactorisationMachine
from recsys.models.fm.link import LinearLink, ProbitLink
from recsys.models.trained import train

WORLD = planted(400, 150, 16_000, genres=5, tail=0.6, activity_spread=0.5)
QUICK = FactorisationMachine(factors=7, epochs=80, chains=1)


def halves(data, method="random"):
    parts = split(data, SplitSettings(method=method, validation=0, test=0.2))
    return parts.rows(TRAIN), parts.rows(TEST)


TRAINING, HELD = halves(WORLD.ratings)


@cache
def fitted():
    return train(QUICK, TRAINING, Context(validation=HELD))


def error(model, training=TRAINING, held=HELD, time=None):
    predicted = model.predict(training.history(), held.user, held.item, time)
    return np.sqrt(np.mean((predicted - held.rating) ** 2))


def with_ratings(data, rating):
    return replace(data, rating=rating.astype(np.float32))


def test_the_curve_falls_by_sweep_and_ends_at_the_models_error():
    curve = fitted().curve
    assert (np.diff([point.epoch for point in curve]) > 0).all()
    assert curve[-1].epoch == 80
    assert curve[-1].train < curve[-1].validation < curve[0].validation
    assert curve[-1].validation == pytest.approx(error(fitted()), abs=0.003)


def test_validation_ratings_do_not_change_the_fit():
    assert error(train(QUICK, TRAINING)) == error(fitted())
    assert error(train(QUICK, TRAINING, Context(seed=1))) != error(fitted())


def test_one_chain_split_over_threads_gives_the_same_bits():
    data = planted(1500, 600, 140_000).ratings
    vectors = []
    for threads in (1, 3):
        with limits(threads=threads):
            vectors.append(train(QUICK.replace(epochs=16), data).scorer.posterior.users.vectors)
    np.testing.assert_array_equal(*vectors)


@pytest.mark.parametrize("epochs", [1, 2, 7])
def test_any_number_of_sweeps_gives_a_model(epochs):
    model = train(QUICK.replace(epochs=epochs, factors=1), TRAINING)
    assert model.curve[-1].epoch == epochs
    assert error(model) < HELD.rating.std()


def test_the_saved_size_does_not_grow_with_the_samples(tmp_path):
    sizes = []
    for epochs in (40, 160):
        model = train(QUICK.replace(epochs=epochs, saved_factors=10, drift=False), TRAINING)
        storage.save(model.scorer, tmp_path / "model.npz")
        sizes.append((tmp_path / "model.npz").stat().st_size)
    assert sizes[1] < sizes[0] + 100
    assert error(model) < 1.005 * error(fitted())


def test_few_levels_get_probit_and_many_get_regression():
    assert isinstance(fitted().scorer.link, ProbitLink)
    jitter = np.random.default_rng(0).normal(0, 0.01, len(TRAINING))
    smooth = with_ratings(TRAINING, TRAINING.rating + jitter)
    model = train(QUICK, smooth)
    assert isinstance(model.scorer.link, LinearLink)
    assert error(model) < 1.02 * error(fitted())
    with pytest.raises(SettingsError, match="Use 'regression'"):
        train(QUICK.replace(likelihood="probit"), smooth)


def test_probit_beats_regression_where_ratings_pile_up_at_the_top():
    training, held = halves(with_ratings(WORLD.ratings, np.minimum(WORLD.ratings.rating + 2, 5)))
    probit, regression = (
        error(train(QUICK.replace(likelihood=kind), training), training, held)
        for kind in ("probit", "regression")
    )
    assert probit < regression


def test_attributes_predict_items_that_have_no_ratings():
    data = WORLD.ratings
    training, held = data.select(data.item % 7 > 0), data.select(data.item % 7 == 0)
    informed = train(QUICK, training, Context(catalogue=WORLD.catalogue))
    assert error(informed, training, held) < 0.97 * error(train(QUICK, training), training, held)
    unknown = np.full(len(held), UNKNOWN, np.int32)
    guessed = informed.predict(training.history(), held.user, unknown)
    assert guessed.mean() == pytest.approx(training.rating.mean(), abs=0.2)


def test_attributes_predict_users_who_have_few_ratings():
    world = planted(3000, 60, 7000, genres=4)
    taste = world.user_info.features().indices
    shifted = world.ratings.rating + np.array([-1, 1, 0, 0])[taste[world.ratings.user]]
    training, held = halves(with_ratings(world.ratings, shifted.clip(1, 5)))
    informed = train(QUICK, training, Context(user_info=world.user_info))
    assert error(informed, training, held) < 0.99 * error(train(QUICK, training), training, held)


def test_a_folded_in_user_is_predicted_almost_as_well_as_a_known_one():
    strangers = TRAINING.user % 5 == 0
    held = HELD.select(HELD.user % 5 == 0)
    model = train(QUICK, TRAINING.select(~strangers))
    assert error(model, held=held) < 1.04 * error(fitted(), held=held)


def test_what_a_new_user_chose_counts_even_with_the_same_ratings():
    data = WORLD.ratings
    fans = data.matrix() @ (WORLD.genre == 0) > 0.4 * data.user_sizes
    last = (data.item >= 140) * np.where(fans[data.user], 1.5, -1.5)
    model = train(QUICK, with_ratings(data, (data.rating + last).clip(1, 5)))
    history = data.select(data.item < 140).history()
    history = replace(with_ratings(history, np.full(len(history), 3)), code=history.code * 0 - 1)
    users = np.arange(data.n_users, dtype=np.int32)
    predicted = model.predict(history, users, np.full_like(users, 145))
    assert predicted[fans].mean() > predicted[~fans].mean() + 0.5


def test_drift_helps_where_users_drift():
    data = WORLD.ratings
    slope = np.random.default_rng(0).normal(0, 0.7, data.n_users)[data.user]
    days = (data.time - data.time.min()) / DAY
    drifting = with_ratings(data, (data.rating + slope * np.sin(days / 200)).round().clip(1, 5))
    training, held = halves(drifting, "latest")
    model, static = train(QUICK, training), train(QUICK.replace(drift=False), training)
    assert error(model, training, held) < 0.98 * error(static, training, held)
    assert error(model, training, held, held.time) < 0.98 * error(static, training, held)


def test_a_past_rating_is_told_by_those_on_both_sides_of_it():
    data, random = WORLD.ratings, np.random.default_rng(0)
    sitting = random.integers(6, size=len(data))
    mood = random.normal(0, 0.8, (data.n_users, 6))[data.user, sitting]
    time = data.time.min() + 100 * DAY * sitting + random.integers(300, size=len(data))
    moody = with_ratings(replace(data, time=time), (data.rating + mood).round().clip(1, 5))
    training, held = halves(moody, "random")
    model = train(QUICK, training)
    earlier_only = replace(model.scorer, drift=replace(model.scorer.drift, around=None))
    rival = replace(model, scorer=earlier_only)
    assert error(model, training, held, held.time) < 0.97 * error(rival, training, held, held.time)
    assert error(model, training, held) == error(rival, training, held)


def test_drift_does_no_harm_where_there_is_none():
    training, held = halves(WORLD.ratings, "latest")
    model, static = train(QUICK, training), train(QUICK.replace(drift=False), training)
    assert error(model, training, held) < 1.002 * error(static, training, held)


def test_effort_and_memory_suit_the_largest_data():
    class Books:
        n_users, n_items = 8_000_000, 2_300_000

        def __len__(self):
            return 22_000_000

    settings = FactorisationMachine()
    assert settings.plan(Books()).epochs < settings.plan(TRAINING).epochs
    assert settings.memory_needed(Books()) < 7e9
