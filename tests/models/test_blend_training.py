"""What the blend learns for, what it takes from other fits, and how often it trains a member."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

import recsys
from recsys.core.arrays import UNKNOWN
from recsys.data.generate import planted
from recsys.data.rows import DAY
from recsys.data.split import TEST, TRAIN, VALIDATION, SplitSettings, split
from recsys.models.base import Context, RankerSettings
from recsys.models.blend import Blend
from recsys.models.blend.folds import _thinned
from recsys.models.blend.horizon import horizon_of
from recsys.models.common.links import LinkScorer
from recsys.models.registry import model_settings
from recsys.models.trained import train
from recsys.scoring.metrics import hits
from tests.examples import interactions

DATA = planted(400, 300, 6000, genres=5, tail=0.6).ratings


def walks(seconds_apart, n_users=500, length=24, n_items=400):
    """Each user mostly steps to the item that follows the last."""
    random = np.random.default_rng(0)
    following, rows = np.roll(np.arange(n_items), -1), {}
    for user in range(n_users):
        item = random.integers(n_items)
        for step in range(length):
            rows.setdefault((f"u{user}", f"{item:04}"), (None, step * seconds_apart))
            item = following[item] if random.random() < 0.7 else random.integers(n_items)
    return interactions(*[(*pair, *row) for pair, row in rows.items()])


def first(model, data):
    history = data.history()
    return model.scores(history).top(1, history, np.ones(data.n_items, bool)).item


@pytest.mark.parametrize(("gap", "horizon"), [(60, "weeks"), (DAY, "visit"), (9 * DAY, "visit")])
def test_a_list_serves_one_visit_unless_people_make_many_in_a_day(gap, horizon):
    assert horizon_of(walks(gap, 20)) == horizon


def test_learning_for_the_next_visit_foretells_it_better():
    parts = split(walks(DAY), SplitSettings(validation=0, test=1))
    known, lean = parts.rows(TRAIN), {"candidates": 20, "hold_outs": 1}
    visit, weeks = (
        hits(first(train(Blend(horizon=horizon, **lean), known), known), parts.rows(TEST)).sum()
        for horizon in (None, "weeks")
    )
    assert visit > weeks


@dataclass
class Fit:
    rows: int
    continued: bool


@pytest.fixture
def costly():
    """A member that is trained once. It knows where the walks lead, or else nothing."""
    fits = []

    class Costly(RankerSettings):
        name = "costly"
        continues = trains_once = True
        useful: bool = True

        def fit(self, data, context):
            fits.append(Fit(len(data), context.start is not None))
            if not self.useful:
                return model_settings("popular").fit(data, context)
            return LinkScorer(sparse.eye_array(data.n_items, k=1, dtype="f4", format="csr"), 3)

    yield Costly, fits
    del RankerSettings.defined["costly"]


def compared(data, fitted):
    parts = split(data, SplitSettings())
    known = parts.rows(TRAIN)
    fitted = {one.name: train(one, known) for one in fitted}
    context = Context(validation=parts.rows(VALIDATION), fitted=fitted)
    return train(Blend(candidates=20), known, context), fitted, parts.parts != TRAIN


def test_it_takes_a_tuned_member_as_it_is_and_keeps_its_settings_for_the_refit():
    blend, fitted, unseen = compared(DATA, [model_settings("ease", regularization=77)])
    assert blend.scorer.members.models["ease"].scorer is fitted["ease"].scorer
    settings = blend.settings.for_refit(blend.scorer).replace(hold_outs=1)
    final = train(settings, DATA, start=blend, unseen=unseen)
    assert final.scorer.members.models["ease"].settings.regularization == 77


def test_a_costly_member_that_gains_joins_and_is_trained_once_and_then_continued(costly):
    (model, fits), data = costly, walks(DAY, length=12, n_items=2500)
    blend, _, unseen = compared(data, [model()])
    settings = blend.settings.for_refit(blend.scorer).replace(hold_outs=3)
    final = train(settings, data, start=blend, unseen=unseen)
    assert fits == [Fit(np.count_nonzero(~unseen), False), Fit(len(data), True)]
    reranker = final.scorer.reranker
    assert reranker.linear[reranker.features.index("costly: score")] != 0


def test_a_costly_member_that_gains_nothing_is_left_out(costly):
    blend, _, _ = compared(walks(60, length=12), [costly[0](useful=False)])
    assert "costly" not in blend.scorer.members.models
    assert "costly" not in blend.settings.for_refit(blend.scorer).tuned


def test_a_named_costly_member_is_trained_for_the_first_fold_alone(costly):
    train(Blend(members=("rp3beta", "costly"), candidates=20, hold_outs=3), DATA)
    assert [fit.continued for fit in costly[1]] == [False, True]


def test_a_night_keeps_the_reranker_and_fits_the_members_on_the_new_rows():
    earlier = train(Blend(candidates=20, hold_outs=1), DATA.select(DATA.item % 7 > 0))
    later = train(earlier.settings.for_night(earlier.scorer), DATA, start=earlier)
    assert later.scorer.reranker is earlier.scorer.reranker
    assert (first(later, DATA) % 7 == 0).any()


def test_thinned_candidates_keep_what_is_wanted_and_stand_for_the_rest():
    random = np.random.default_rng(0)
    items = np.tile(np.arange(200, dtype=np.int32), (3000, 1))
    gain = np.eye(200)[random.integers(200, size=3000)]
    places, kept, offset = _thinned(items, gain, 0)
    assert (np.take_along_axis(gain, places, 1) == kept).all()
    assert (kept.sum(axis=1) == 1).all()
    chance = random.random(200)
    assert (chance[places] * np.exp(offset)).sum(axis=1).mean() == pytest.approx(chance.sum(), 0.01)
    assert np.isneginf(_thinned(np.full_like(items, UNKNOWN), gain, 0)[2]).all()


def test_the_refit_learns_of_views_that_only_held_out_rows_have():
    rows = DATA.to_table().select(["user", "item", "timestamp"]).to_pandas()
    is_last = rows["timestamp"] == rows.groupby("user")["timestamp"].transform("max")
    data = recsys.read_ratings(rows.assign(event=np.where(is_last, "view", "purchase")))
    settings, unseen = Blend(members=("rp3beta",), candidates=20, hold_outs=1), data.weak
    final = train(settings, data, start=train(settings, data.select(~unseen)), unseen=unseen)
    assert final.scorer.members.habits.has_kinds


def test_the_blends_own_settings_reach_a_member_that_was_tuned():
    ease = train(model_settings("ease", regularization=77, ignore_ratings=False), DATA)
    settings = Blend(members=("ease",), ignore_ratings=True, hold_outs=0)
    member = train(settings, DATA, Context(fitted={"ease": ease})).scorer.members.models["ease"]
    assert (member.settings.regularization, member.settings.ignore_ratings) == (77, True)
