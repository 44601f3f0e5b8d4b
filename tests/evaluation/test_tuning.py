from dataclasses import replace

import numpy as np
import pytest

from recsys.data.dataset import Dataset
from recsys.data.downsize import k_core
from recsys.data.generate import planted
from recsys.data.profile import Profile
from recsys.data.split import TEST, SplitSettings, split
from recsys.errors import ModelError, SettingsError
from recsys.evaluation import trials
from recsys.evaluation.evaluate import evaluate
from recsys.evaluation.experiment import Experiment
from recsys.evaluation.leaderboard import decide
from recsys.evaluation.plan import Search, plan_run
from recsys.evaluation.settings import ComparisonSettings
from recsys.evaluation.tuning import tune_and_train
from recsys.models.registry import model_settings
from tests.examples import pairs_of

DATA = planted(300, 120, 9000, genres=4).ratings
SGD = model_settings("matfac-sgd", factors=8)


def experiment_on(data, minimum=1):
    core = k_core(data, minimum, minimum)
    return Experiment(Dataset.join(data), core, split(data, SplitSettings()), 10_000, seed=0)


EXPERIMENT = experiment_on(DATA)


@pytest.fixture
def fits(monkeypatch):
    """The settings of each trial that was really trained."""
    seen, train = [], trials.train
    monkeypatch.setattr(trials, "train", lambda one, *rest: seen.append(one) or train(one, *rest))
    return seen


def course(tuned):
    return [(trial.changes, trial.state, trial.loss) for trial in tuned.trials]


def test_a_grid_picks_its_best_and_a_wider_one_runs_only_what_is_new(tmp_path, fits):
    tune_and_train(SGD, EXPERIMENT, Search(grid={"epochs": [1, 15]}), tmp_path)
    wider = tune_and_train(SGD, EXPERIMENT, Search(grid={"epochs": [1, 2, 15]}), tmp_path)
    assert [settings.epochs for settings in fits] == [1, 15, 2]
    assert wider.model.settings.epochs == 15


def test_a_stopped_search_resumes_on_the_same_course(tmp_path, fits):
    whole = tune_and_train(SGD, EXPERIMENT, Search(trials=14))
    tune_and_train(SGD, EXPERIMENT, Search(trials=9), tmp_path)
    fits.clear()
    resumed = tune_and_train(SGD, EXPERIMENT, Search(trials=14), tmp_path)
    assert course(resumed) == course(whole)
    assert len(fits) <= 5
    assert "pruned" in {trial.state for trial in whole.trials}


def test_tuning_starts_from_the_given_settings_and_leaves_fixed_ones_alone():
    tuned = tune_and_train(SGD, EXPERIMENT, Search(trials=4))
    assert tuned.trials[0].changes == {}
    assert all(trial.changes and "factors" not in trial.changes for trial in tuned.trials[1:])


def test_a_failed_trial_is_reported_and_only_all_failing_is_an_error():
    fixed = SGD.replace(step="fixed")
    tuned = tune_and_train(fixed, EXPERIMENT, Search(grid={"learning_rate": [50.0, 0.01]}))
    assert [trial.state for trial in tuned.trials] == ["failed", "finished"]
    assert "learning_rate" in tuned.trials[0].error
    with pytest.raises(ModelError, match="learning_rate"):
        tune_and_train(fixed, EXPERIMENT, Search(grid={"learning_rate": [50.0]}))


def test_folds_hold_out_each_usable_row_once_and_never_a_test_row(fits):
    held = [pair for fold in EXPERIMENT.folds(3) for pair in pairs_of(fold.validation)]
    assert sorted(held) == sorted(
        pairs_of(EXPERIMENT.training) + pairs_of(EXPERIMENT.learning.validation)
    )
    tune_and_train(SGD, EXPERIMENT, Search(folds=3, grid={"epochs": [2]}))
    assert len(fits) == 3


def test_tuning_on_a_sample_still_trains_on_everything():
    tuned = tune_and_train(SGD, EXPERIMENT, Search(trials=3, most_ratings=2000))
    assert len(tuned.model.users) == DATA.n_users


def test_winners_are_chosen_on_users_that_no_model_learned_from_dropped_ones_too():
    experiment = experiment_on(DATA, minimum=12)
    judges = experiment.validation.known.code
    assert not experiment.learning.validation.user_sizes[judges].any()
    assert not experiment.core.users[judges].all()


def test_changing_the_test_ratings_changes_no_choice():
    def selection(experiment):
        names = ["popular", "baseline", "ease", "matfac-sgd", "matfac-als", "blend"]
        searches = {name: Search(trials=0 if name == "blend" else 3) for name in names}
        models = {
            n: tune_and_train(model_settings(n), experiment, searches[n]).model for n in names
        }
        evaluations = {name: evaluate(model, experiment, 10) for name, model in models.items()}
        found = decide(evaluations, names, ["baseline", "matfac-sgd", "matfac-als"])
        choices = found.ranker, found.rating_model, [model.settings for model in models.values()]
        by_part = (
            {n: m[part] for n, m in found.metrics.items()} for part in ("validation", "test")
        )
        return choices, *by_part

    flipped = np.where(EXPERIMENT.split.parts == TEST, 6 - DATA.rating, DATA.rating)
    before, after = selection(EXPERIMENT), selection(experiment_on(replace(DATA, rating=flipped)))
    assert before[:2] == after[:2]
    assert before[2] != after[2]


def planned(ratings=50_000, has_ratings=True, **settings):
    changes = {"ratings": ratings, "has_ratings": has_ratings}
    profile = Profile.of(EXPERIMENT.dataset).model_copy(update=changes)
    return plan_run(ComparisonSettings(**settings), profile)


def test_yardsticks_are_scored_but_only_listed_models_are_published():
    plan = planned(models="ease")
    assert list(plan.searches) == ["popular", "baseline", "ease"]
    assert (plan.rankers, plan.rating_models) == (["ease"], ["baseline"])


def test_effort_and_size_decide_what_is_tried():
    quick, standard, thorough = (planned(effort=e) for e in ("quick", "standard", "thorough"))
    assert set(quick.searches) < set(standard.searches) < set(thorough.searches)
    assert [plan.searches["baseline"].trials > 0 for plan in (quick, standard)] == [False, True]
    assert set(planned(ratings=20_000_000).searches) < set(standard.searches)


def test_with_no_ratings_rating_models_are_left_out_with_a_line():
    plan = planned(has_ratings=False)
    assert plan.rating_models == []
    assert not {"baseline", "fm"} & set(plan.searches)
    assert "no ratings" in plan.notes[0]
    with pytest.raises(SettingsError, match="matfac-sgd needs ratings"):
        planned(has_ratings=False, models="matfac-sgd")
