"""What a run trains unasked."""

import pytest

from recsys.core.resources import limits
from recsys.data.dataset import Dataset
from recsys.data.generate import planted
from recsys.data.profile import Profile
from recsys.evaluation import plan as planning
from recsys.evaluation.settings import ComparisonSettings

SMALL = Profile.of(Dataset.join(planted(40, 30, 400).ratings))
LARGE = SMALL.model_copy(update={"ratings": 500_000})


def plan(profile, **settings):
    return planning.plan_run(ComparisonSettings.parse(settings, ""), profile)


@pytest.fixture(autouse=True)
def with_torch(monkeypatch):
    monkeypatch.setattr(planning, "has_torch", lambda: True)


def test_sasrec_is_tried_on_enough_events_in_order_and_before_the_blend():
    assert list(plan(LARGE).searches)[-2:] == ["sasrec", "blend"]
    assert "sasrec" not in plan(SMALL).searches
    assert "sasrec" not in plan(LARGE.model_copy(update={"has_times": False})).searches
    assert "sasrec" not in plan(LARGE, effort="quick").searches


def test_a_pinned_blend_still_has_its_members_trained_for_it():
    pinned = plan(LARGE, ranker="blend")
    assert pinned.rankers == ["blend"]
    assert {"ease", "sasrec"} <= pinned.searches.keys()
    assert "sasrec" not in plan(LARGE, ranker="ease").searches


def test_the_blend_runs_unasked_only_where_the_memory_will_do():
    huge = LARGE.model_copy(update={"ratings": 142_000_000})
    with limits(memory_gb=24):
        assert "blend" not in plan(huge).searches
        assert "the limit is 24 GB" in plan(huge).notes[0]
        assert plan(huge, ranker="blend").rankers == ["blend"]
    with limits(memory_gb=128):
        assert "blend" in plan(huge).rankers


def test_without_torch_the_run_says_what_it_might_gain(monkeypatch):
    monkeypatch.setattr(planning, "has_torch", lambda: False)
    assert "sasrec" not in plan(LARGE).searches
    assert "deep extra" in plan(LARGE).notes[0]
    assert not plan(SMALL).notes
    assert not plan(LARGE, ranker="ease").notes


def test_models_that_the_blend_or_fm_outclasses_are_tuned_only_on_request():
    def tuned(profile=LARGE, **settings):
        return {name for name, one in plan(profile, **settings).searches.items() if one.trials}

    assert tuned() == {"baseline"}
    assert tuned(LARGE.model_copy(update={"ratings": 20_000_000})) == {"baseline", "matfac-sgd"}
    assert tuned(models=["ease", "blend"]) == {"baseline", "ease"}
    assert tuned(ranker="ease", rating_model="matfac-als") == {"baseline", "ease", "matfac-als"}
    assert tuned(effort="thorough") >= {"ease", "matfac-als"}
    assert plan(LARGE, tuning={"trials": 3}).searches["ease"].trials == 3
