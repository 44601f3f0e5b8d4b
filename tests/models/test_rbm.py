"""The restricted Boltzmann machine, against its equations written out densely."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from recsys.core import storage
from recsys.core.arrays import UNKNOWN
from recsys.core.resources import limits
from recsys.data.generate import planted
from recsys.data.split import TEST, TRAIN, VALIDATION, SplitSettings, split
from recsys.models.base import Context
from recsys.models.baseline import Baseline
from recsys.models.rbm import kernels
from recsys.models.rbm.levels import RatingLevels
from recsys.models.rbm.model import Rbm
from recsys.models.rbm.training import MiniBatch
from recsys.models.trained import Trained, train
from tests.examples import interactions

PARTS = split(planted(300, 120, 12_000, genres=4, tail=0.5).ratings, SplitSettings(method="random"))
DATA, VALIDATING, HELD = (PARTS.rows(part) for part in (TRAIN, VALIDATION, TEST))
CONTEXT = Context(validation=VALIDATING)
STRANGERS = replace(DATA.history(), code=np.full(DATA.n_users, UNKNOWN, np.int32))

both_sides = pytest.mark.parametrize("based_on", ["users", "items"])


def error(model, history, held=HELD):
    return np.sqrt(np.mean((model.predict(history, held.user, held.item) - held.rating) ** 2))


@pytest.mark.parametrize("gibbs_steps", [1, 3])
def test_an_update_is_contrastive_divergence_over_observed_ratings(gibbs_steps):
    random = np.random.default_rng(0)
    data = interactions(("a", "x", 1), ("a", "y", 2.5), ("b", "y", 3), ("c", "x", 2), ("c", "z", 1))
    batch = MiniBatch.of(RatingLevels.of(data, 3).places(data), np.arange(3, dtype=np.int32))
    weights, bias, by_unit, by_case = (
        random.standard_normal(shape, np.float32) for shape in [(3, 3, 5), 5, (3, 3), (3, 3)]
    )
    noise = random.random((3, gibbs_steps, 5), np.float32)

    gain = (1 + 0.5 * data.user_sizes[:, None]) ** -0.5

    def hidden(visible):
        means = expit(gain * (np.einsum("cuk,ukh->ch", visible, weights) + bias)) - 0.5
        return np.column_stack([means[:, :-1], np.ones(3)])

    observed = data.matrix().toarray()[:, :, None]
    places = batch.places.toarray()[:, :, None]
    shown = observed * np.maximum(1 - abs(places - np.arange(3)), 0)
    visible = shown
    for step in range(gibbs_steps):
        state = (noise[:, step] < hidden(visible) + 0.5) - 0.5
        state[:, -1] = 1
        logits = np.einsum("ukh,ch->cuk", weights, state) + by_unit + by_case[:, None]
        visible = observed * softmax(logits, axis=2)
    positive, negative = (np.einsum("cuk,ch->ukh", v, hidden(v)) for v in (shown, visible))
    stepped, line = weights + 0.1 * (positive - negative), np.vander(np.arange(3), 2)
    straight = line @ np.linalg.pinv(line) @ stepped
    expected = 0.9 * straight + 0.6 * (stepped - straight)

    chains = *np.empty((2, 3, 5), np.float32), np.empty((5, 3), np.float32)
    rows = batch.places.indptr, batch.places.indices, batch.places.data
    kernels.run_chains(weights, bias, 0.5, by_unit, by_case, *rows, noise, *chains)
    runs = batch.units, batch.bounds, batch.rows, batch.case, batch.places.data
    sizes = (np.full(3, size, np.float32) for size in (0.1, 0.9, 0.6))
    kernels.update_weights(weights, *runs, *chains, *sizes)
    np.testing.assert_allclose(weights, expected, atol=1e-5)


@both_sides
@pytest.mark.parametrize("visible", ["softmax", "scaled"])
@pytest.mark.parametrize("leanings", [True, False])
def test_every_form_beats_biases_for_known_and_new_users(based_on, visible, leanings):
    model = train(Rbm(based_on=based_on, visible=visible, leanings=leanings), DATA, CONTEXT)
    yardstick = error(train(Baseline(), DATA), DATA.history())
    assert error(model, DATA.history()) < yardstick
    assert error(model, STRANGERS) < yardstick


@both_sides
def test_lists_and_predictions_agree_after_saving(based_on, tmp_path):
    model = train(Rbm(based_on=based_on, epochs=5), DATA)
    storage.save(model, tmp_path / "rbm.npz")
    loaded = storage.load(tmp_path / "rbm.npz", Trained)
    for history in (DATA.history(), STRANGERS):
        backwards = model.predict(history, HELD.user[::-1], HELD.item[::-1])
        listed = loaded.scores(history).at(HELD.user, HELD.item)
        np.testing.assert_allclose(listed, backwards[::-1], atol=1e-4)


@both_sides
def test_the_thread_count_changes_no_bit(based_on):
    def curve(threads):
        with limits(threads=threads):
            return train(Rbm(based_on=based_on, epochs=3), DATA, CONTEXT).curve

    assert curve(1) == curve(4)


def test_a_negative_seed_is_a_seed_like_any_other():
    first, again, other = (
        error(train(Rbm(epochs=1), DATA, Context(seed=seed)), DATA.history())
        for seed in (-1, -1, 1)
    )
    assert first == again != other


def test_reconstruction_error_falls_and_the_best_epoch_is_kept():
    settings = Rbm(learning_rate=0.3, regularization=0, epochs=200, patience=3)
    model = train(settings, DATA, CONTEXT)
    best = min(model.curve, key=lambda point: point.validation)
    assert model.curve[-1].train < 0.9 * model.curve[0].train
    assert best.epoch < len(model.curve) < 200
    assert error(model, DATA.history(), VALIDATING) == pytest.approx(best.validation, rel=1e-5)
    assert settings.for_refit(model.scorer).epochs == best.epoch


@given(st.lists(st.integers(-40, 40), min_size=1, max_size=20), st.integers(2, 11))
def test_levels_keep_every_rating_exactly(quarters, count):
    data = interactions(*((0, item, value / 4) for item, value in enumerate(quarters)))
    levels = RatingLevels.of(data, count)
    np.testing.assert_allclose(levels.ratings(levels.places(data).data), data.rating, atol=1e-5)


def test_long_histories_go_by_items_and_are_not_overfitted_without_validation():
    parts = split(planted(400, 200, 50_000, tail=0.3).ratings, SplitSettings(method="random"))
    data, held = parts.rows(TRAIN), parts.rows(TEST)
    plain = Rbm(based_on="users", epochs=40, tempering=0, curve_penalty=1, averaging=False)
    default, rival = (train(settings, data) for settings in (Rbm(), plain))
    assert default.settings.for_refit(default.scorer).based_on == "items"
    assert error(default, data.history(), held) < 0.97 * error(rival, data.history(), held)
