"""Items that read like the user's own, by titles, categories, descriptions, tags and vectors:

    score(u, j) = (1 + size_j) ** popularity x sum over u's items i of weight_ui cosine(i, j)

The cosine is over all of an item's fields, each weighted by how well it tells what users choose.
It needs no ratings of j, so it reaches new items, and a new user needs no training.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydantic import Field
from scipy import sparse

from recsys.compute.parallel import map_chunks, vector_kernel
from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats, Longs
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.errors import ModelError
from recsys.models.base import Context, Range, RankerSettings, Scorer, SearchSpace
from recsys.models.common.descriptions import item_descriptions
from recsys.models.common.links import strongest_entries
from recsys.models.common.weights import history_weights, item_strengths
from recsys.scoring.mixed import MixedScores
from recsys.scoring.scores import Lists, Scores
from recsys.scoring.sparse import SparseScores

# Every user's list reads the items of each of their terms, so many users mean fewer for a term.
_READING_BUDGET = 1_000_000_000
_FEWEST_FOR_A_TERM = 200


class Content(RankerSettings):
    """Items whose titles, categories, text and vectors are like those of the user's items."""

    name = "content"
    uses_attributes = True
    adds_up = True

    popularity: float = Field(0.5, ge=0, le=2)
    """How much well-liked items are favoured; 0 goes by content alone."""
    terms: int = Field(24, ge=1)
    """The most words or labels kept from each of an item's fields."""
    recency: float = Field(0.3, ge=0, le=3)
    """How much more a user's newer rows count; 0 counts all alike."""

    def fit(self, data: Interactions, context: Context) -> "ContentScorer":
        if not describes_items(context):
            raise ModelError(
                "content needs titles, categories, descriptions, tags or vectors for the items. "
                "Give a catalogue with --items."
            )
        assert context.catalogue is not None
        crowd = context.crowd(data)
        size = crowd.sum(item_strengths)
        favour = ((1 + size) ** self.popularity).astype(np.float32)
        terms, embeddings = item_descriptions(
            context.catalogue, data, self.terms, favour, context.seed
        )
        most_for_a_term = max(_READING_BUDGET // crowd.n_users, _FEWEST_FOR_A_TERM)
        return ContentScorer(terms, favour, most_for_a_term, self.recency, embeddings)

    def search_space(self, data: Interactions) -> SearchSpace:
        space: SearchSpace = {"popularity": Range(0.0, 1.0, log=False)}
        return space | ({"recency": Range(0.0, 1.0, log=False)} if data.has_times else {})

    def memory_needed(self, data: Interactions) -> int:
        return 64 * self.terms * data.n_items


def describes_items(context: Context) -> bool:
    return context.catalogue is not None and context.catalogue.describes()


@dataclass(frozen=True, eq=False)
class ContentScorer(Scorer):
    tag = "content"

    vectors: sparse.csr_array
    """Items x terms. With its row of `embeddings`, each has length 1."""
    favour: Floats
    most_for_a_term: int
    recency: float
    embeddings: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """Items x numbers, of which there are none without the catalogue's vectors."""

    def scores(self, history: History) -> Scores:
        own = history.matrix(history_weights(history, self.recency))
        return _Explained(self._summed(own, self._favoured_holders, self.favour), own, self)

    def similarity(self, items: Codes) -> Scores:
        """Cosines."""
        itself = SparseScores.of_items(items, self.vectors).weights
        return self._summed(itself, self._holders, np.ones_like(self.favour))

    def _summed(self, own: sparse.csr_array, holders: sparse.csr_array, favour: Floats) -> Scores:
        by_terms = SparseScores(own @ self.vectors, holders)
        if not self.embeddings.size:
            return by_terms
        return MixedScores(by_terms, own, self.embeddings, favour)

    @cached_property
    def _favoured_holders(self) -> sparse.csr_array:
        """Terms x items."""
        holders = self.vectors.T.tocsr()
        holders.data = holders.data * self.favour[holders.indices]
        return strongest_entries(holders, self.most_for_a_term)

    @cached_property
    def _holders(self) -> sparse.csr_array:
        holders = self._favoured_holders.copy()
        holders.data /= self.favour[holders.indices]
        return holders


@dataclass(frozen=True)
class _Explained:
    """Sums over terms cannot tell which of the user's items counted most, so it is looked for."""

    sums: Scores
    own: sparse.csr_array
    scorer: ContentScorer

    def top(self, length: int, seen: History, allowed: Bools) -> Lists:
        return self.sums.top(length, seen, allowed)

    def at(self, user: Codes, item: Codes) -> Floats:
        return self.sums.at(user, item)

    def because(self, history: History, items: Codes) -> Codes:
        reasons, terms = np.full_like(items, UNKNOWN), self.scorer.vectors
        own = history.item, self.own.data
        each = terms.indptr, terms.indices, terms.data, terms.shape[1], self.scorer.embeddings
        map_chunks(
            lambda a, b: _most_alike(history.indptr[a:], *own, *each, items[a:b], reasons[a:b]),
            len(items),
            max(128, terms.shape[1] // 1024),
        )
        return reasons


@vector_kernel
def _most_alike(
    indptr: Longs,
    own: Codes,
    weight: Floats,
    term_indptr: Codes,
    term: Codes,
    value: Floats,
    n_terms: int,
    embeddings: Floats,
    items: Codes,
    out: Codes,
) -> None:
    listed = np.zeros(n_terms, np.float32)
    for user in range(items.shape[0]):
        for place in range(items.shape[1]):
            item, best = items[user, place], np.float32(0)
            if item == UNKNOWN:
                continue
            for at in range(term_indptr[item], term_indptr[item + 1]):
                listed[term[at]] = value[at]
            for row in range(indptr[user], indptr[user + 1]):
                cosine = np.float32(0)
                for at in range(term_indptr[own[row]], term_indptr[own[row] + 1]):
                    cosine += listed[term[at]] * value[at]
                for at in range(embeddings.shape[1]):
                    cosine += embeddings[item, at] * embeddings[own[row], at]
                if weight[row] * cosine > best and own[row] != item:
                    best, out[user, place] = weight[row] * cosine, own[row]
            for at in range(term_indptr[item], term_indptr[item + 1]):
                listed[term[at]] = 0
