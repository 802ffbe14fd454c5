import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import jaxreg
from jaxreg.losses import logistic, squared
from tests.references import LINE_FIT, LOGISTIC_FIT, K, L, Y, with_ones


def test_solves_to_rounding():
    fit = jaxreg.fit(squared, K, L)
    np.testing.assert_allclose(fit.params, LINE_FIT, rtol=1e-14)
    assert (fit.rank, fit.steps) == (1, 1)


@pytest.mark.parametrize("l2", [0.1, 1e12])
def test_ridge_is_the_closed_form_and_scikit_learns(l2, cancer):
    X, y = cancer
    fit = jaxreg.fit(squared, X, y, l2=l2)
    np.testing.assert_allclose(
        fit.coef, np.linalg.solve(X.T @ X + l2 * np.eye(30), X.T @ y), rtol=1e-8
    )
    np.testing.assert_allclose(fit.predict(X), Ridge(alpha=l2).fit(X, y).predict(X), atol=1e-10)
    assert fit.rank == 30


@pytest.mark.parametrize(
    ("loss", "y", "base"), [(squared, L, LINE_FIT), (logistic, Y, LOGISTIC_FIT)]
)
@pytest.mark.parametrize("factor", [1, 0.1, 1e8, 0])
def test_dependent_column_gets_the_smallest_slopes_in_the_users_units(loss, y, base, factor):
    fit = jaxreg.fit(loss, np.column_stack([K, factor * K]), y)
    slopes = base[0] * np.array([1, factor]) / (1 + factor**2)
    np.testing.assert_allclose(fit.coef, slopes, rtol=1e-6, atol=1e-15 * slopes.max())
    assert fit.intercept == pytest.approx(base[1], rel=1e-6)
    assert fit.rank == 1
    assert "rank 1" in fit.message


def test_more_columns_than_rows():
    fit = jaxreg.fit(squared, [[1, 0, 2], [0, 1, 4]], [1, 7])
    np.testing.assert_allclose(fit.params, [-1, 1, 2, -2], rtol=1e-13)


@pytest.mark.parametrize("l2", [0, 2])
def test_far_more_columns_than_rows(l2):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((12, 20_000)) + 3, rng.standard_normal(12)
    centred = X - X.mean(axis=0)
    coef = centred.T @ np.linalg.pinv(centred @ centred.T + l2 * np.eye(12), 1e-12) @ (y - y.mean())
    fit = jaxreg.fit(squared, X, y, l2=l2)
    np.testing.assert_allclose(fit.params, [*coef, y.mean() - X.mean(axis=0) @ coef], atol=1e-12)
    assert fit.rank == 11


@given(st.integers(0, 10**6))
def test_rank_and_smallest_solution_whatever_the_units(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.standard_normal((3, 30)) + rng.uniform(-1000, 1000, (3, 1))
    unit, y = 10 ** rng.uniform(-9, 9), rng.standard_normal(30)
    fit = jaxreg.fit(squared, np.column_stack([a, b, a + b, unit * c]), y)
    on_a, on_b, on_c, _ = np.linalg.lstsq(with_ones(np.column_stack([a, b, c])), y)[0]
    shared = (on_a + on_b) / 3
    assert fit.rank == 3
    expected = [on_a - shared, on_b - shared, shared, on_c]
    np.testing.assert_allclose(fit.coef * [1, 1, 1, unit], expected, rtol=1e-6, atol=1e-9)


def test_polynomial_too_ill_conditioned_for_the_normal_equation():
    x = np.linspace(1, 3, 40)
    X, y = x[:, None] ** np.arange(1, 9), np.sin(3 * x)
    with mpmath.workdps(60):
        exact = mpmath.qr_solve(mpmath.matrix(with_ones(X).tolist()), mpmath.matrix(y.tolist()))[0]
    fit = jaxreg.fit(squared, X, y)
    assert fit.rank == 8
    np.testing.assert_allclose(fit.params, [float(value) for value in exact], rtol=1e-6)


def test_weights_count_rows():
    weights = np.array([2, 0, 1, 3, 1, 1, 0, 2])
    X, wild = K.copy(), L.astype(float)
    X[1], wild[1] = 1e18, 1e18
    line = jaxreg.fit(squared, X, wild, weights=weights)
    np.testing.assert_allclose(line.params, [1.97426471, 1.1875], rtol=1e-8)
    repeated = np.polyfit(np.repeat(K[:, 0], weights), np.repeat(L, weights), 1)
    np.testing.assert_allclose(line.params, repeated, rtol=1e-13)
    curve = jaxreg.fit(logistic, X, Y, weights=weights, l2=1)
    np.testing.assert_allclose(curve.params, [0.55782628, -2.42924992], rtol=1e-6)
