"""How well a `sasrec` in training foretells each user's next visit."""

import numpy as np
from scipy.special import log_softmax

from recsys.compute.parallel import map_chunks
from recsys.data.interactions import Interactions
from recsys.data.visits import visit_times
from recsys.models.deep.sasrec import SasrecScorer
from recsys.models.deep.sequences import Sequences
from recsys.models.deep.transformer import NEVER
from recsys.scoring.metrics import among

# The sample of users is as large as these allow, so that it costs a small part of an epoch.
_MOST_EVENTS, _MOST_PAIRS, _FEWEST_USERS = 150_000, 50_000_000, 200
_PAIRS_AT_ONCE = 1 << 19


class NextVisits:
    """The first held-out visit that has a like, for a sample of the users."""

    def __init__(
        self,
        data: Interactions,
        held: Interactions,
        window: int,
        repeats: bool,
        random: np.random.Generator,
    ) -> None:
        held = held.select(held.liked if repeats else held.liked & ~among(held, data))
        user, began = held.unmerged.user, visit_times(held)
        first = np.full(held.n_users, np.iinfo(np.int64).max)
        np.minimum.at(first, user, began)
        held = held.select_events(began == first[user])

        users = random.permutation(np.flatnonzero(held.user_sizes)).astype(np.int32)
        most = np.searchsorted(np.minimum(data.user_sizes[users], window).cumsum(), _MOST_EVENTS)
        users = users[: max(min(int(most), _MOST_PAIRS // data.n_items), _FEWEST_USERS)]
        history = data.history(users)
        self._wanted, self._sequences = held.history(users), Sequences.of(history, window)
        self._no_rivals = history.emptied() if repeats else history

    def __len__(self) -> int:
        return self._wanted.n_users

    def error(self, scorer: SasrecScorer) -> float:
        """The cross-entropy over the whole catalogue. Each user counts alike."""
        vectors = scorer.user_vectors(self._sequences)

        def total(start: int, stop: int) -> float:
            users = np.arange(start, stop, dtype=np.int32)
            wanted, seen = self._wanted.take(users), self._no_rivals.take(users)
            logits = vectors[start:stop] @ scorer.items.vectors.T + scorer.item_bias
            logits[seen.user, seen.item] = NEVER
            chances = log_softmax(logits, axis=1)[wanted.user, wanted.item]
            return -float(np.sum(chances / wanted.user_sizes[wanted.user]))

        at_once = max(_PAIRS_AT_ONCE // len(scorer.item_bias), 16)
        return sum(map_chunks(total, len(self), at_once)) / len(self)
