import numpy as np

from recsys.data.generate import planted
from recsys.models.common.nearest_users import NearestUsers
from recsys.models.common.weights import strengths


def test_votes_equal_those_of_a_dense_search():
    data = planted(50, 40, 500).ratings  # few enough that every user is a neighbour
    user, item = np.indices((data.n_users, data.n_items), np.int32).reshape(2, -1)
    nearest = NearestUsers.of(data)
    votes = nearest.votes(data.history(), 0, user, item)

    rows = data.matrix(strengths(data)).toarray()
    unit = rows * nearest.rarity
    unit /= np.linalg.norm(unit, axis=1, keepdims=True) + 1e-9
    cosines, is_new = unit @ unit.T, data.matrix().toarray() == 0
    expected = {
        "neighbours": cosines @ rows,
        "near neighbours": cosines**3 @ rows,
        "nearest neighbour": (cosines[:, :, None] * rows).max(axis=1),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(votes[name], (values * is_new).ravel(), atol=1e-4, err_msg=name)
