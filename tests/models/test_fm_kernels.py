"""The factorisation machine's parts, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from recsys.models.fm import draws
from recsys.models.fm.features import Features
from recsys.models.fm.link import ProbitLink
from recsys.models.fm.posterior import Estimates, Sample, merged, truncated

seeds, widths, carries = st.integers(0, 99), st.integers(2, 40), st.sampled_from([0.0, -0.7])


def floats(values):
    return np.ascontiguousarray(values, np.float32)


def relaxed(old, mean, precision, carry, noise):
    return mean + carry * (old - mean) + np.sqrt((1 - carry**2) / precision) * noise


def test_the_fast_normals_are_standard_normal():
    values = draws.normals(np.random.default_rng(0), 20_001, 7).ravel()
    assert stats.kstest(values, "norm").statistic < 0.005
    assert values.std() == pytest.approx(1, abs=0.005)
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.01


@given(seeds, widths, carries)
def test_vectors_are_drawn_from_each_coordinates_conditional(seed, width, carry):
    random = np.random.default_rng(seed)
    indptr = np.cumsum([0, 1, 3, 70])
    partner, place = random.integers(9, size=74, dtype="i4"), random.permutation(74).astype("i4")
    partners = floats(random.normal(size=(9, width)))
    noise, vectors, offsets = floats(random.normal(size=(3, 3, width)))
    partner_weight, weight, prior = (floats(random.uniform(0.5, 3, n)) for n in (9, 3, width))
    residual, squares = floats(random.normal(size=74)), np.empty(3, np.float32)

    means, wanted, left, sums = vectors - offsets, offsets.astype(float), residual.astype(float), []
    for row in range(3):
        own = slice(*indptr[row : row + 2])
        terms, at = np.c_[np.ones(9), partners[:, 1:]][partner[own]], place[own]
        trust = weight[row] * partner_weight[partner[own]]
        for k, x in enumerate(terms.T):
            target, precision = left[at] + wanted[row, k] * x, trust @ x**2 + prior[k]
            mean = trust @ (x * target) / precision
            wanted[row, k] = relaxed(wanted[row, k], mean, precision, carry, noise[row, k])
            left[at] = target - wanted[row, k] * x
        sums.append(trust @ left[at] ** 2 / weight[row])

    fixed = indptr, partner, place, draws.weighed(partners, partner_weight), weight, prior, noise
    draws.draw_vectors(*fixed, np.float32(carry), vectors, offsets, residual, squares)
    np.testing.assert_allclose(offsets, wanted, atol=2e-3)
    np.testing.assert_allclose(vectors, means + wanted, atol=2e-3)
    np.testing.assert_allclose(residual, left, atol=2e-3)
    np.testing.assert_allclose(squares, sums, rtol=2e-3, atol=2e-3)


def test_repeated_draws_of_weights_have_the_exact_posterior():
    random = np.random.default_rng(0)
    design = floats(random.normal(size=(12, 3)) * (random.random((12, 3)) < 0.7))
    columns, vectors = sparse.csc_array(design), floats(random.normal(size=(12, 2)))
    precision, prior = floats([2, 0.5]), floats([1, 4])
    fixed = columns.indptr.astype(np.int64), columns.indices, columns.data, precision, prior
    weights, offsets, drawn = np.zeros((3, 2), np.float32), vectors.copy(), []
    for _ in range(20_000):
        draws.draw_weights(*fixed, draws.normals(random, 3, 2), np.float32(-0.7), weights, offsets)
        drawn.append(weights.copy())
    np.testing.assert_allclose(offsets, vectors - design @ weights, atol=1e-3)
    for k, values in enumerate(np.transpose(drawn, (2, 1, 0))):
        covariance = np.linalg.inv(precision[k] * design.T @ design + prior[k] * np.eye(3))
        mean = covariance @ design.T @ vectors[:, k] * precision[k]
        np.testing.assert_allclose(values.mean(axis=1), mean, atol=0.01)
        np.testing.assert_allclose(np.cov(values), covariance, atol=0.01)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_latent_values_settle_into_their_truncated_normal(level):
    random, size, fitted, deviation = np.random.default_rng(0), 20_000, 0.8, 0.5
    edges = floats([-np.inf, -1, 0.5, np.inf])
    latent = floats(np.full(size, [-1.5, 0, 1][level]))
    residual = floats(latent - fitted)
    fixed = edges, np.full(size, level, np.uint8), floats(np.full(size, deviation**-2))
    for _ in range(30):
        chance = floats(random.exponential(size=size)), floats(random.random(size))
        draws.draw_latents(*fixed, *chance, latent, residual)
    exact = stats.truncnorm(*(edges[level : level + 2] - fitted) / deviation, fitted, deviation)
    assert stats.kstest(latent, exact.cdf).statistic < 0.015
    np.testing.assert_allclose(latent - residual, fitted, atol=1e-4)


@given(seeds, widths)
def test_residuals_and_terms_follow_the_models_equation(seed, width):
    random = np.random.default_rng(seed)
    users, others, items = floats(random.normal(size=(3, 6, width)))
    user, item = random.integers(6, size=(2, 20), dtype="i4")
    latent, scale, residual = floats(random.normal(size=(3, 20)))
    partners = np.c_[np.ones(20), items[item, 1:]]
    draws.set_residuals(user, item, users, items, latent, residual)
    fitted = items[item, 0] + (users[user] * partners).sum(axis=1)
    np.testing.assert_allclose(residual, latent - fitted, atol=1e-4)
    terms = np.empty((20, 2 * width), np.float32)
    draws.set_terms(user, item, users, others, items, scale, terms)
    wanted = scale[:, None] * np.c_[users[user] * partners, others[user] * partners]
    np.testing.assert_allclose(terms, wanted, atol=1e-4)


def test_the_probit_link_gives_the_mean_level_of_a_normal_latent_value():
    ratings = floats(np.repeat([-2, 0, 0.5, 7], [10, 20, 30, 40]))
    link = ProbitLink.of(ratings)
    mean, variance = floats([0, -1, 2]), floats([1, 0.3, 2])
    shares = np.diff(stats.norm.cdf(link.edges[:, None], mean, variance**0.5), axis=0)
    np.testing.assert_allclose(shares[:, 0], [0.1, 0.2, 0.3, 0.4], atol=1e-6)
    np.testing.assert_allclose(link.expected(mean, variance), link.levels @ shares, atol=1e-5)


def test_the_next_prior_mean_is_the_training_one_with_the_rating_added():
    rated = np.array([[1, 0, 1, 0], [0, 1, 0, 0]], np.float32)
    attributes = sparse.csr_array(floats([[1, 1], [0, 1]]))
    before = Features.of(sparse.csr_array(rated), attributes)
    rated[:, 3] = 1
    after = Features.of(sparse.csr_array(rated), attributes)
    weights = floats(np.random.default_rng(0).normal(size=(8, 3)))
    weights[after.partner_group][3] = 0
    recentred = np.log(after.usual_size / before.usual_size) / 2 * weights[1]
    wanted = after.columns() @ weights + recentred
    np.testing.assert_allclose(before.next_means(weights)[:-1], wanted, atol=1e-5)


def test_compression_gives_the_best_low_rank_form_of_the_mean_scores():
    random = np.random.default_rng(0)

    def estimates(rows):
        return Estimates(floats(random.normal(size=(rows, 4))), *floats(random.random((3, rows))))

    def scores(sample):
        return sample.users.vectors[:, 1:] @ sample.items.vectors[:, 1:].T

    sides = [(estimates(30), estimates(20)) for _ in range(3)]
    samples = [Sample(users, items, users.vectors, np.eye(4)) for users, items in sides]
    shares = [0.5, 0.3, 0.2]
    mean = np.average([scores(sample) for sample in samples], axis=0, weights=shares)
    left, strengths, right = np.linalg.svd(mean)
    for rank in (2, 9, 50):
        small = truncated(merged(samples, shares), rank, np.ones(30, int), np.ones(20, int))
        best = left[:, : min(rank, 9)] * strengths[: min(rank, 9)] @ right[: min(rank, 9)]
        np.testing.assert_allclose(scores(small), best, atol=1e-3)
        np.testing.assert_allclose(small.user_weights, small.users.vectors, atol=1e-5)
        bias = np.average([users.vectors[:, 0] for users, _ in sides], axis=0, weights=shares)
        np.testing.assert_allclose(small.users.vectors[:, 0], bias, atol=1e-5)
