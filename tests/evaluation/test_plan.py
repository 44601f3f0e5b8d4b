"""What a run trains unasked."""

import pytest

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


def test_without_torch_the_run_says_what_it_might_gain(monkeypatch):
    monkeypatch.setattr(planning, "has_torch", lambda: False)
    assert "sasrec" not in plan(LARGE).searches
    assert "deep extra" in plan(LARGE).notes[0]
    assert not plan(SMALL).notes
    assert not plan(LARGE, ranker="ease").notes


def test_rankers_that_the_graph_filter_outclasses_are_not_tuned():
    sparse = LARGE.model_copy(update={"users": 20_000, "items": 20_000, "has_times": False})
    assert plan(LARGE).searches["ease"].trials
    assert not plan(sparse).searches["ease"].trials
    assert plan(sparse, tuning={"trials": 3}).searches["ease"].trials == 3
