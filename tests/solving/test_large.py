"""The fast path: sampling may change the speed, and never the answer."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import jaxreg
from jaxreg import Status, losses
from tests.references import logistic_by_irls, logistic_derivatives, users_logistic, with_ones

pytestmark = pytest.mark.slow  # most of these compile a program of their own

SHAPE = 60_000, 20
KINDS = ["independent", "raw", "sorted", "1% class", "rare columns"]


def table(kind, rows=SHAPE[0], columns=SHAPE[1]):
    """Unless they are independent, neighbouring columns have a correlation of 0.9."""
    random = np.random.default_rng(0)
    X, slopes = random.standard_normal((rows, columns)), random.standard_normal(columns)
    if kind != "independent":
        X = lfilter([0.19**0.5], [1, -0.9], X)
    if kind == "rare columns":
        X[:, :4] = random.permuted(np.arange(rows)[:, None] < [5, 23, 107, 500], axis=0)
        slopes[:4] *= 10
    z = 2 * X @ slopes / np.std(X @ slopes) - 6.3 * (kind == "1% class")
    y = 1.0 * (random.random(rows) < expit(z))
    if kind == "raw":
        units = random.permutation(np.geomspace(0.01, 100, columns))
        X = (X + random.uniform(-3, 3, columns)) * units
    order = np.lexsort((z, y)) if kind == "sorted" else np.arange(rows)
    return X[order], y[order]


def assert_six_digits(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_matches_reweighted_least_squares_in_few_passes(kind):
    X, y = table(kind)
    fit = jaxreg.fit(users_logistic, X, y, l2=1)
    assert_six_digits(fit.params, logistic_by_irls(X, y, 1))
    assert fit.passes <= 20
    assert (fit.check_passes, fit.rank) == (0, 20)


@pytest.mark.parametrize("columns", [20, 300])
def test_a_large_table_takes_few_passes_however_wide(columns):
    X, y = table("raw", 60_000, columns)
    fit = jaxreg.fit(users_logistic, X, y, l2=1)
    assert_six_digits(fit.params, logistic_by_irls(X, y, 1))
    assert fit.passes <= 9


@pytest.mark.parametrize("unit", [1e18, 1e-30])
def test_units_that_float32_cannot_square_cost_few_steps(unit):
    X, y = table("independent")
    units = np.append(unit, np.ones(19))
    fit = jaxreg.fit(users_logistic, X * units, y)
    assert_six_digits(fit.coef * units, logistic_by_irls(X, y, 0)[:-1])
    assert fit.steps <= 9


def test_hessians_in_float32_do_not_reach_the_answer():
    X, y = table("raw", 20_000, 200)
    assert_six_digits(jaxreg.fit(users_logistic, X, y, l2=1).params, logistic_by_irls(X, y, 1))


def test_weights_and_a_wild_row_of_no_weight():
    X, y = table("raw")
    weights = np.random.default_rng(0).integers(0, 3, len(y)) ** 4
    expected = logistic_by_irls(X, y, 1, weights)
    X[np.argmin(weights)] = 1e18
    assert_six_digits(jaxreg.fit(users_logistic, X, y, l2=1, weights=weights).params, expected)


def test_duplicate_column_shares_its_slope():
    X, y = table("correlated")
    X[:, 0] = X[:, 1]
    fit, expected = jaxreg.fit(users_logistic, X, y), logistic_by_irls(X[:, 1:], y)
    assert_six_digits(fit.params, [expected[0] / 2, expected[0] / 2, *expected[1:]])
    assert fit.rank == 19


def test_rare_column_that_separates():
    X, y = table("correlated")
    X[:, 4] = 0
    X[np.flatnonzero(y)[:3], 4] = 1
    result = jaxreg.minimize(jaxreg.Problem(users_logistic, X, y))
    assert result.status == Status.NO_FINITE_MINIMUM
    assert "column 4 separates" in result.message


def test_least_squares():
    X, _ = table("raw")
    y = X @ np.arange(1, 21) + np.random.default_rng(1).standard_normal(len(X))
    fit = jaxreg.fit(losses.squared, X, y)
    np.testing.assert_allclose(fit.params, np.linalg.lstsq(with_ones(X), y)[0], rtol=1e-8)


@pytest.mark.parametrize("row", [0, 31_234, 59_999])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_every_row_is_checked(row, bad):
    X, y = np.ones(SHAPE), np.zeros(SHAPE[0])
    X[row, 3] = bad
    with pytest.raises(ValueError, match=f"row {row}, column 3"):
        jaxreg.Problem(users_logistic, X, y)


@pytest.mark.parametrize("columns", [1, 20])
def test_blocks_of_a_column_major_table(columns):
    X, y = table("raw", rows=40_003, columns=columns)
    fit = jaxreg.fit(users_logistic, np.asfortranarray(X), y, l2=1)
    assert_six_digits(fit.params, logistic_by_irls(X, y, 1))
    hessian = logistic_derivatives(X, y, fit.params, 1)[1]
    assert_six_digits(fit.covariance("model"), np.linalg.inv(hessian))


def test_many_classes_take_few_passes():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 2))
    y = np.argmax(X @ random.normal(size=(2, 60)) + random.gumbel(size=(3000, 60)), axis=1)
    y = np.unique(y, return_inverse=True)[1]
    fit = jaxreg.fit(losses.multinomial, X, y, l2=1)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert fit.converged
    np.testing.assert_allclose(fit.coef, peer.coef_, rtol=1e-6)
    assert fit.passes <= 45
