"""What every model keeps of an erased user."""

from dataclasses import fields

import numpy as np
import pytest
from scipy import sparse

from recsys.core.arrays import UNKNOWN
from recsys.core.storage import Stored
from recsys.data.generate import planted
from recsys.models.erasure import without_unlinked_users
from recsys.models.registry import model_settings
from recsys.models.trained import Trained, train
from tests.models.test_contract import TRAINING, every_model, fitted, top

GONE = [7, 201]


def rows_of_the_gone(value, n_users, gone, place=""):
    """From each array that has a row for every user, whatever its name."""
    if isinstance(value, Trained):
        own = np.flatnonzero(np.isin(value.users, gone))
        yield from rows_of_the_gone(value.scorer, len(value.users), own, place)
    elif isinstance(value, Stored):
        for field in fields(value):
            yield from rows_of_the_gone(getattr(value, field.name), n_users, gone, field.name)
    elif isinstance(value, tuple | dict):
        for one in value.values() if isinstance(value, dict) else value:
            yield from rows_of_the_gone(one, n_users, gone, place)
    elif getattr(value, "ndim", 0) and value.shape[0] - n_users in (0, 1):
        yield place, value[gone].toarray() if sparse.issparse(value) else value[gone]


@every_model
def test_erased_users_leave_nothing_that_tells_them_apart(name):
    model, users = fitted(name), np.arange(TRAINING.n_users, dtype=np.int32)
    users[GONE] = UNKNOWN
    items = np.arange(TRAINING.n_items, dtype=np.int32)
    erased = without_unlinked_users(model.recoded(users, items, len(users), len(items)))
    gone = np.flatnonzero(erased.users == UNKNOWN)
    for place, rows in rows_of_the_gone(erased.scorer, len(erased.users), gone):
        np.testing.assert_array_equal(rows[0], rows[1], err_msg=place)

    others = TRAINING.history(users[users != UNKNOWN])
    assert np.mean(top(erased, others).item == top(model, others).item) > 0.8


def test_weights_that_all_users_share_stay_though_they_have_as_many_rows():
    pytest.importorskip("torch")
    data = planted(20, 20, 200).ratings
    model = train(model_settings("deep-mf", epochs=1), data)
    assert len(model.users) == len(model.items) == 20
    codes = np.arange(20, dtype=np.int32)
    erased = without_unlinked_users(model.recoded(np.where(codes, codes, UNKNOWN), codes, 20, 20))
    others = data.history(codes[1:])
    np.testing.assert_array_equal(top(erased, others).score, top(model, others).score)
