"""The PyTorch models, and their scorers, which must match them without torch."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse

from recsys.core import storage
from recsys.data.generate import planted
from recsys.data.split import TRAIN, VALIDATION, SplitSettings, split
from recsys.errors import MissingExtraError, ModelError
from recsys.models.base import Context
from recsys.models.deep import wide_deep_scorer
from recsys.models.deep.deep_mf import DeepMf
from recsys.models.deep.torch_mf import TorchMf
from recsys.models.deep.wide_deep import WideDeep
from recsys.models.registry import model_settings
from recsys.models.trained import train
from recsys.scoring.metrics import hits
from tests.examples import interactions

torch = pytest.importorskip("torch", reason="the deep extra is not installed")

from recsys.models.deep.deep_mf_network import DeepMfNetwork  # noqa: E402
from recsys.models.deep.loop import train_network  # noqa: E402
from recsys.models.deep.parts import SparseRows  # noqa: E402
from recsys.models.deep.torch_mf_network import TorchMfNetwork  # noqa: E402
from recsys.models.deep.wide_deep_network import WideDeepNetwork  # noqa: E402

WORLD = planted(300, 120, 10_000, genres=5, tail=0.5, activity_spread=0.5)
PARTS = split(WORLD.ratings, SplitSettings(method="random"))
DATA, HELD = PARTS.rows(TRAIN), PARTS.rows(VALIDATION)
CONTEXT = Context(0, HELD, WORLD.catalogue, WORLD.user_info)
NAMES = ["torch-mf", "deep-mf", "wide-deep", "sasrec"]

every_model = pytest.mark.parametrize("name", NAMES)


@cache
def fitted(name):
    return train(model_settings(name, epochs=3), DATA, CONTEXT)


def error(model, data, held):
    predicted = model.predict(data.history(), held.user, held.item)
    return np.sqrt(np.mean((predicted - held.rating) ** 2))


def test_wide_deep_rates_items_with_no_ratings_by_their_attributes():
    data, held = (rows.select(rows.item % 6 > 0) for rows in (DATA, HELD))
    cold = WORLD.ratings.select(WORLD.ratings.item % 6 == 0)
    context = replace(CONTEXT, validation=held)
    yardstick = error(train(model_settings("matfac-sgd"), data, context), data, cold)
    informed = error(train(WideDeep(epochs=10), data, context), data, cold)
    uninformed = error(train(WideDeep(epochs=10), data, Context(validation=held)), data, cold)
    assert informed < 0.97 * min(yardstick, uninformed)


def test_wide_deep_uses_user_attributes_where_a_user_has_few_ratings():
    world = planted(3000, 60, 9000, genres=3, activity_spread=0.1)
    parts = split(world.ratings, SplitSettings(method="random", validation=1, test=0))
    data, held = parts.rows(TRAIN), parts.rows(VALIDATION)
    context = Context(0, held, world.catalogue, world.user_info)
    informed = error(train(WideDeep(epochs=6), data, context), data, held)
    context = replace(context, user_info=None)
    assert informed < 0.99 * error(train(WideDeep(epochs=6), data, context), data, held)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (TorchMfNetwork, TorchMf(epochs=3, early_stopping=False)),
        (WideDeepNetwork, WideDeep(epochs=3, early_stopping=False, dropout=0, crossed_labels=3)),
    ],
    ids=["torch-mf", "wide-deep"],
)
def test_the_scorer_predicts_what_the_network_does(kind, settings):
    network = kind(settings, DATA, CONTEXT)
    scorer = train_network(network, settings, CONTEXT)
    predicted = scorer.predict(DATA.history(), DATA.user, DATA.item, DATA.time)
    user, item, _ = network.examples
    target = network.tensor((predicted - network.mean) / network.spread, torch.float32)
    assert network.loss(user, item, target)[1].item() / len(DATA) < 1e-9


def test_deep_mf_scores_are_the_cosines_of_its_towers():
    settings = DeepMf(epochs=2, layers=[24, 16], early_stopping=False)
    network = DeepMfNetwork(settings, DATA, CONTEXT)
    scorer = train_network(network, settings, CONTEXT)
    p, q = (
        tower(tower.rows[torch.arange(size, device=network.device)]).detach().cpu().numpy()
        for tower, size in [(network.users, DATA.n_users), (network.items, DATA.n_items)]
    )
    scores = scorer.scores(DATA.history()).at(HELD.user, HELD.item)
    np.testing.assert_allclose(scores, (p @ q.T)[HELD.user, HELD.item], atol=1e-5)


def test_bags_multiply_like_the_sparse_rows_that_they_hold():
    dense = np.array([[0, 2, 3], [0, 0, 0], [4, 5, 0]], np.float32)
    rows = [2, 1, 0, 2, 1]
    bags = SparseRows(sparse.csr_array(dense), torch.device("cpu"))[torch.tensor(rows)]
    np.testing.assert_equal(bags.times(torch.eye(3)).numpy(), dense[rows])
    others = bags.select(bags.column != 1).times(torch.eye(3)).numpy()
    np.testing.assert_equal(others, dense[rows] * [1, 0, 1])


def test_rescoring_a_few_candidates_finds_nearly_the_whole_models_list(monkeypatch):
    scorer, history = fitted("wide-deep").scorer, DATA.history()
    allowed = np.ones(DATA.n_items, bool)
    exact = scorer.scores(history).top(5, history, allowed)
    monkeypatch.setattr(wide_deep_scorer, "_USERS_AT_ONCE", 64)
    scores = replace(scorer, candidates=20).scores(history)
    lists = scores.top(5, history, allowed)
    assert (lists.item == exact.item).mean() > 0.95
    assert not hits(lists.item, DATA).any()
    np.testing.assert_allclose(lists.score.ravel(), scores.at(*lists.pairs()), atol=1e-5)


def test_training_stops_early_and_keeps_the_best_epoch():
    settings = TorchMf(regularization=0, epochs=100, patience=2)
    model = train(settings, DATA, CONTEXT)
    best = min(model.curve, key=lambda point: point.validation)
    assert best.epoch < len(model.curve) < 100
    assert error(model, DATA, HELD) == pytest.approx(best.validation, abs=0.01)
    assert settings.for_refit(model.scorer).epochs == best.epoch


@every_model
def test_the_learning_curve_falls(name):
    first, _, last = fitted(name).curve
    assert last.train < first.train
    assert last.validation < first.validation


@every_model
def test_torchs_global_state_is_left_alone(name):
    before = torch.get_rng_state(), torch.get_num_threads()
    train(model_settings(name, epochs=1), DATA)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]


def test_a_catalogue_too_large_to_densify_trains():
    size = 100_000
    data = interactions(
        *((n, (n + step) % size, 1 + n % 5) for n in range(size) for step in (0, 1))
    )
    model = train(TorchMf(factors=4, epochs=1), data)
    assert error(model, data, data) < data.rating.std()


def test_divergence_is_an_error():
    with pytest.raises(ModelError, match="diverged"):
        train(TorchMf(learning_rate=100), DATA)


def test_asking_for_cuda_without_one_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ModelError, match="no CUDA device"):
        train(TorchMf(device="cuda"), DATA)


@every_model
def test_training_without_torch_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=rf"{name} needs the 'deep' extra"):
        train(model_settings(name), DATA)


SERVE = """
import sys
from pathlib import Path
import numpy as np
from recsys.core import storage
from recsys.data.generate import planted
from recsys.models.deep.settings import has_torch
from recsys.models.trained import Trained

history = planted(300, 120, 1000).ratings.history(np.array([-1, 3], np.int32))
for path in sys.argv[1:]:
    scores = storage.load(Path(path), Trained).scores(history)
    assert (scores.top(5, history, np.ones(120, bool)).item >= 0).all()
assert has_torch() and "torch" not in sys.modules
"""


def test_saved_models_are_served_without_importing_torch(tmp_path, pytestconfig):
    for name in NAMES:
        storage.save(fitted(name), tmp_path / name)
    command = [sys.executable, "-c", SERVE, *tmp_path.iterdir()]
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath)
