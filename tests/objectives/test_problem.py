"""JAX's derivatives against the hand-derived formulas."""

import jax
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit

from jaxreg import Problem, losses
from tests.references import K, Y, logistic_derivatives, with_ones


def by_hand(loss, z, y):
    """Each row's loss, slope and curvature, and the size of the slope's terms."""
    if loss is losses.squared:
        return 0.5 * (z - y) ** 2, z - y, np.ones_like(z), np.abs(z) + np.abs(y)
    value = y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z)
    return value, expit(z) - y, expit(z) * expit(-z), expit(z) + y


def assert_matches_formulas(loss, X, y, params):
    problem, A = Problem(loss, X, y), with_ones(X)
    values, slopes, curvatures, terms = by_hand(loss, A @ params, y)
    vector = np.cos(np.arange(len(params)))
    hessian, hessian_terms = (A.T * curvatures) @ A, (np.abs(A).T * curvatures) @ np.abs(A)
    for found, expected, size in [
        (problem.value(params), values.sum(), values.sum()),
        (problem.grad(params), A.T @ slopes, np.abs(A).T @ terms),
        (problem.hessian(params), hessian, hessian_terms),
        (problem.hvp(params, vector), hessian @ vector, hessian_terms @ np.abs(vector)),
    ]:
        # XLA flushes numbers below the smallest normal float to zero.
        assert np.all(np.abs(found - expected) <= 1e-12 * size + 1e-290)


@pytest.mark.parametrize("loss", [losses.logistic, losses.squared], ids=["logistic", "squared"])
class TestFormulas:
    @pytest.mark.parametrize("size", [0, 1e-3, 0.1])
    def test_on_real_data(self, loss, size, raw_cancer, cancer):
        params = size * np.random.default_rng(0).standard_normal(31)
        assert_matches_formulas(loss, *raw_cancer, params)
        assert_matches_formulas(loss, *cancer, params)

    @given(seed=st.integers(0, 1000), largest_z=st.floats(0, 800))
    @example(seed=0, largest_z=0)
    @example(seed=0, largest_z=800)
    def test_on_generated_data(self, loss, seed, largest_z):
        rng = np.random.default_rng(seed)
        units = 10 ** rng.uniform(-4, 4, 3)
        X, params = rng.standard_normal((40, 3)) * units, rng.standard_normal(4) / [*units, 1]
        params *= largest_z / np.abs(with_ones(X) @ params).max()
        assert_matches_formulas(loss, X, rng.integers(0, 2, 40), params)

    def test_on_data_read_in_blocks_and_panels(self, loss):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((4000, 300))
        assert_matches_formulas(loss, X, rng.integers(0, 2, 4000), rng.standard_normal(301) / 10)


def test_objective_is_a_weighted_sum_and_spares_the_intercept():
    weights, offset, params = np.arange(8.0), np.linspace(-1, 1, 8), np.array([0.3, -0.7])
    problem = Problem(losses.logistic, K, Y, l2=3, weights=weights, offset=offset)
    z = 0.3 * K[:, 0] - 0.7 + offset
    expected = weights @ (np.log(1 + np.exp(z)) - Y * z) + 1.5 * 0.3**2
    assert problem.value(params) == pytest.approx(expected, rel=1e-14)
    shifted = np.column_stack([K, offset]), Y, np.array([0.3, 1, -0.7])
    grad, hessian = logistic_derivatives(*shifted, l2=3, weights=weights)
    np.testing.assert_allclose(problem.grad(params), grad[::2], rtol=1e-13)
    np.testing.assert_allclose(problem.hessian(params), hessian[::2, ::2], rtol=1e-13)


def test_logistic_loss_is_convex(cancer):
    problem = Problem(losses.logistic, *cancer)
    for params in np.random.default_rng(0).standard_normal((5, 31)):
        assert np.linalg.eigvalsh(problem.hessian(params))[0] > 0


def test_value_can_be_differentiated_in_the_callers_precision():
    problem, params = Problem(losses.logistic, K, Y, l2=1), np.array([0.3, -0.7])
    grad = jax.jit(jax.grad(problem.value))(params.astype(np.float32))
    assert grad.dtype == np.float32
    np.testing.assert_allclose(grad, logistic_derivatives(K, Y, params, 1)[0], rtol=1e-4)
    assert problem.grad(params).dtype == np.float64


def test_unravel():
    coef, intercept = Problem(losses.logistic, K, Y).unravel([2.0, 3.0])
    assert (coef.tolist(), intercept) == ([2], 3)
    with pytest.raises(ValueError, match="vector of 2 numbers"):
        Problem(losses.logistic, K, Y).value([1, 2, 3])
