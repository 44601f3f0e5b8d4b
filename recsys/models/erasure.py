"""Taking out of a model what it has learned about single users.

A scorer keeps that in fields named `users` or `user_...`, with a row for each user and perhaps one
more for a stranger. The few that keep it otherwise are named here. What many users have added to,
such as an item's vector, stays until the next training.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from recsys.core.arrays import UNKNOWN, Bools
from recsys.core.storage import Stored
from recsys.models.deep.perceptron import Perceptron
from recsys.models.ease import EaseOverUsers
from recsys.models.fm.posterior import Sample
from recsys.models.surprise.neighbours import SurpriseKnnScorer
from recsys.models.trained import Trained


def without_unlinked_users(model: Trained) -> Trained:
    """With zeros for each of the scorer's users who no longer has a code, and so a name."""
    gone = model.users == UNKNOWN
    return replace(model, scorer=_erased(model.scorer, gone)) if gone.any() else model


def _erased(value: Any, gone: Bools, is_per_user: bool = False) -> Any:
    match value:
        case np.ndarray() if is_per_user and len(value) - len(gone) in (0, 1):
            value = value.copy()
            value[np.flatnonzero(gone)] = 0
        case sparse.csr_array() if is_per_user:
            return _rows_emptied(value, gone)
        case tuple():
            return tuple(_erased(one, gone, is_per_user) for one in value)
        case dict():
            return {key: _erased(one, gone, is_per_user) for key, one in value.items()}
        case Trained():  # a member of a blend
            return replace(value, scorer=_erased(value.scorer, gone[value.users]))
        case Perceptron():  # a `user_tower` is shared by all users
            return value
        case Sample():  # its `user_` fields describe users in general
            return replace(value, users=_erased(value.users, gone, True))
        case EaseOverUsers():
            return _ease_without(value, gone)
        case SurpriseKnnScorer() if value.ratings is not None:
            return replace(
                value,
                likeness=np.where(gone | gone[:, None], 0, value.likeness),
                biases=_erased(value.biases, gone),
                means=_erased(value.means, gone, True),
                spreads=np.where(gone, value.overall_spread, value.spreads),
                ratings=_rows_emptied(value.ratings, gone),
            )
        case Stored():
            held = {field.name: getattr(value, field.name) for field in fields(value)}  # type: ignore[arg-type]
            erased = {
                name: _erased(one, gone, is_per_user or name.startswith(("users", "user_")))
                for name, one in held.items()
            }
            return replace(value, **erased)  # type: ignore[type-var]
    return value


def _ease_without(scorer: EaseOverUsers, gone: Bools) -> EaseOverUsers:
    """The fit on the others alone: their part of the inverse is its Schur complement."""
    inverse = scorer.inverse.astype(np.float64)
    out = gone & (inverse.diagonal() != 0)  # some may have been erased before
    inverse -= inverse[:, out] @ np.linalg.solve(inverse[np.ix_(out, out)], inverse[out])
    inverse[gone] = inverse[:, gone] = 0
    columns = _rows_emptied(scorer.columns.T.tocsr(), gone).T.tocsr()
    return replace(scorer, columns=columns, inverse=inverse.astype(np.float32))


def _rows_emptied(matrix: sparse.csr_array, gone: Bools) -> sparse.csr_array:
    sizes = np.diff(matrix.indptr)
    kept = np.repeat(~gone, sizes)
    indptr = np.concatenate([[0], np.cumsum(sizes * ~gone)]).astype(matrix.indptr.dtype)
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], indptr), matrix.shape)
