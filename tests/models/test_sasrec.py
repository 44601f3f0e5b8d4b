"""`sasrec`: what it reads of a log, what it learns, and its two forward passes."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recsys.core.arrays import UNKNOWN
from recsys.core.resources import limits
from recsys.data.events import Kind
from recsys.data.generate import planted
from recsys.data.generate_events import click_stream, grocer
from recsys.data.merge import aggregate
from recsys.data.rows import DAY
from recsys.errors import ModelError
from recsys.models.base import Context
from recsys.models.deep import sasrec_batches
from recsys.models.deep.sasrec import Sasrec
from recsys.models.deep.sasrec_batches import Batches
from recsys.models.deep.sasrec_validation import NextVisits
from recsys.models.deep.sequences import MARKS, Sequences
from recsys.models.deep.transformer import NEVER, Transformer
from recsys.models.trained import train
from tests.examples import interactions

torch = pytest.importorskip("torch", reason="the deep extra is not installed")

from recsys.models.deep.sasrec_network import LogSumExp, Weights, states  # noqa: E402

SMALL = Sasrec(window=8, epochs=8, batch_size=256)


def walks(n_items, n_users=200):
    """Each user goes round a ring of items, one a day. Returns six days, and the seventh."""
    rows = interactions(
        *(
            (f"u{user:03}", f"i{(user + day) % n_items:02}", None, day * DAY)
            for user in range(n_users)
            for day in range(7)
        )
    )
    return rows.select(rows.time < 6 * DAY), rows.select(rows.time == 6 * DAY)


PAST, NEXT = walks(30)


@cache
def fitted():
    return train(SMALL, PAST)


def best(model, history):
    return model.scores(history).top(1, history, np.ones(history.n_items, bool)).item[:, 0]


def batches(data, **settings):
    source = Batches(Sasrec(**settings), data, np.random.default_rng(0))
    return [draw.batch() for step in source.epoch() for draw in step]


def test_it_foretells_the_next_step_and_not_the_one_before_for_strangers_too():
    strangers = replace(PAST.history(), code=np.full(PAST.n_users, UNKNOWN, np.int32))
    assert np.mean(best(fitted(), strangers) == NEXT.item) > 0.95


@pytest.mark.parametrize("blocks", [1, 3])
def test_numpy_gives_what_torch_does_for_histories_of_any_length(blocks):
    random, window, width = np.random.default_rng(0), 24, 8
    shapes = (MARKS, width), (blocks, 8, width, width), (blocks, 2, window), (30, width)
    *weights, vectors = (0.5 * random.standard_normal(shape, np.float32) for shape in shapes)
    whole = Sequences.of(Sasrec().shown(aggregate(click_stream(20, 30).events)), 100)
    assert whole.sizes.min() < window < whole.sizes.max()

    # All the users lie end to end in one window, which must keep them apart.
    events = whole.take(np.arange(len(whole.sizes)), window)
    run = np.repeat(np.arange(len(events.sizes)), events.sizes)[None]
    marks, matrices, nearness = weights
    nearness = np.pad(nearness, ((0, 0), (0, 0), (0, len(events))))
    theirs = states(
        Weights(*map(torch.tensor, (marks, matrices, nearness))),
        *map(torch.tensor, (vectors[events.item], events.marks.astype(np.int64), run)),
        drop=lambda values: values,
    )
    ours = Transformer(*weights)(vectors, whole)
    np.testing.assert_allclose(ours, theirs[events.indptr[1:] - 1], atol=1e-4)


def test_the_quick_log_sum_exp_has_torchs_values_and_slopes():
    logits = torch.tensor([[1.0, NEVER, 3.0], [-20.0, 50.0, 0.0]], requires_grad=True)
    ours, theirs = LogSumExp.apply(logits), logits.logsumexp(1)
    torch.testing.assert_close(ours, theirs)
    slope = torch.tensor([2.0, -1.0])
    torch.testing.assert_close(*(torch.autograd.grad(one, logits, slope) for one in (ours, theirs)))


def test_the_order_of_ids_within_a_moment_never_shows():
    rows = [(u, f"i{n}", None, u * DAY + (n > 1)) for u in range(400) for n in range(4)]
    served = Sequences.of(interactions(*rows), 8)
    once, again = (served.shuffled(np.random.default_rng(seed)) for seed in range(2))
    for events in (served, once, again):
        items = events.item.reshape(-1, 4)
        assert (items[:, :2] < 2).all()
        assert 0.4 < np.mean(items[:, 2] < items[:, 3]) < 0.6
    assert (once.item != again.item).any()


@pytest.mark.parametrize("logged", [False, True])
def test_a_low_rating_is_an_input_and_no_target(logged):
    data = interactions(("a", "x", 5, 1), ("a", "y", 1, 2), ("a", "z", 4, 3))
    data = data.logged() if logged else data
    events = Sequences.of(data, 8)
    assert events.kind.tolist() == [Kind.PURCHASE, Kind.DISLIKE, Kind.PURCHASE]
    assert events.weight.tolist() == [1, 0, 1]
    assert Sequences.of(Sasrec(ignore_ratings=True).shown(data), 8).weight.all()


def test_each_event_of_a_log_counts_by_its_kind():
    data = Sasrec(view_weight=0.25).shown(aggregate(click_stream(20, 30).events))
    events = Sequences.of(data, 10_000)
    assert len(events) == len(data.unmerged) > len(data)
    for kind, weight in {Kind.PURCHASE: 1, Kind.CART: 0.5, Kind.VIEW: 0.25}.items():
        assert set(events.weight[events.kind == kind]) == {weight}


def test_a_seen_item_is_a_rival_only_where_users_come_back_to_items():
    (batch,) = batches(PAST.select(PAST.user < 20), window=4)
    # On the ring, a target's place in its user's walk tells how many were seen, with itself.
    assert sorted((batch.offsets == NEVER).sum(axis=1)) == sorted([2, 3, 4, 5, 6] * 20)
    assert (batch.offsets[batch.targets[:, None] == batch.negatives] == NEVER).all()
    for batch in batches(Sasrec().shown(aggregate(grocer(10, 30, 10).events))):
        assert ((batch.offsets == NEVER) == (batch.targets[:, None] == batch.negatives)).all()


def test_sampled_negatives_stand_for_the_whole_catalogue():
    random = np.random.default_rng(0)
    source, stood_for = Batches(Sasrec(negatives=16), PAST, random), np.zeros(PAST.n_items)
    for _ in range(1000):
        items, logs = source.negatives(random)
        stood_for[items] += np.exp(logs) / 1000
    np.testing.assert_allclose(stood_for, 1, atol=0.15)


def test_an_epoch_of_large_data_is_a_sample_of_its_users(monkeypatch):
    monkeypatch.setattr(sasrec_batches, "EPOCH_EVENTS", 120)
    assert sum(len(batch.targets) for batch in batches(PAST, window=4)) == 20 * 5


def test_a_step_in_two_parts_gives_one_result_at_any_thread_count(monkeypatch):
    monkeypatch.setattr(sasrec_batches, "_WORTH_PARTS", 1)
    vectors = []
    for threads in (1, 2):
        with limits(threads=threads):
            vectors.append(train(SMALL.replace(epochs=1, device="cpu"), PAST).scorer.item_vectors)
    np.testing.assert_array_equal(*vectors)


def test_a_continued_fit_keeps_what_it_knew_and_learns_new_items():
    past, wanted = walks(33, n_users=240)
    codes = np.arange(PAST.n_users, dtype=np.int32), np.arange(PAST.n_items, dtype=np.int32)
    start = fitted().recoded(*codes, past.n_users, past.n_items)

    def right(settings, start):
        return best(train(settings, past, start=start), past.history()) == wanted.item

    brief, as_before = fitted().for_night(), (wanted.item >= 6) & (wanted.item < 30)
    assert right(brief, start)[as_before].mean() > 0.95 > right(brief, None)[as_before].mean()
    assert right(SMALL, start)[wanted.item >= 30].mean() > 0.9
    with pytest.raises(ModelError, match="Fit it afresh"):
        train(SMALL.replace(blocks=3), past, start=start)


def test_validation_judges_the_first_held_out_visit_alone():
    later = replace(NEXT, item=(NEXT.item + 9) % 30, time=NEXT.time + DAY)
    rows = [row for part in (NEXT, later) for row in part.to_table().select(range(4)).to_pylist()]
    both = interactions(*(tuple(row.values()) for row in rows))
    alone, first, wrong = (
        NextVisits(PAST, held, 8, False, np.random.default_rng(0)).error(fitted().scorer)
        for held in (NEXT, both, later)
    )
    assert alone == first < wrong


def test_where_order_tells_nothing_it_stops_early_and_the_refit_is_short():
    random = np.random.default_rng(0)
    data = interactions(
        *(
            (u, item, None, n)
            for u in range(100)
            for n, item in enumerate(random.choice(50, 9, False))
        )
    )
    settings = SMALL.replace(epochs=100)
    model = train(settings, data.select(data.time < 8), Context(0, data.select(data.time == 8)))
    assert settings.for_refit(model.scorer).epochs < len(model.curve) < 15


def test_the_default_work_is_bounded_and_less_for_short_histories(monkeypatch):
    monkeypatch.setattr("recsys.models.deep.sasrec._WORK", 50_000)
    long, short, larger = (
        Sasrec().most_epochs(planted(users, 500, rows).ratings, Context())
        for users, rows in ((30, 5000), (1000, 5000), (120, 20_000))
    )
    assert long > 2 * max(short, larger)
