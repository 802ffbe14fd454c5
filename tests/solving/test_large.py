"""The fast path: sampling may change the speed, and never the answer."""

import numpy as np
import pytest

import jaxreg
from experiments.inputs import Input
from jaxreg import Status, losses
from tests.references import logistic_by_irls, users_logistic, with_ones

SHAPE = 60_000, 20
KINDS = ["independent", "raw", "sorted", "1% class", "rare columns"]


def assert_six_digits(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_matches_reweighted_least_squares_in_few_passes(kind):
    X, y = Input(kind, *SHAPE).generate(0)
    fit = jaxreg.fit(users_logistic, X, y, l2=1)
    assert_six_digits(fit.params, logistic_by_irls(X, y, 1))
    assert fit.passes <= 20
    assert (fit.check_passes, fit.rank) == (0, 20)


def test_hessians_in_float32_do_not_reach_the_answer():
    X, y = Input("raw", 20_000, 200).generate(0)
    assert_six_digits(jaxreg.fit(users_logistic, X, y, l2=1).params, logistic_by_irls(X, y, 1))


def test_weights_and_a_wild_row_of_no_weight():
    X, y = Input("raw", *SHAPE).generate(0)
    weights = np.random.default_rng(0).integers(0, 3, len(y)) ** 4
    expected = logistic_by_irls(X, y, 1, weights)
    X[np.argmin(weights)] = 1e18
    assert_six_digits(jaxreg.fit(users_logistic, X, y, l2=1, weights=weights).params, expected)


def test_duplicate_column_shares_its_slope():
    X, y = Input("correlated", *SHAPE).generate(0)
    X[:, 0] = X[:, 1]
    fit, expected = jaxreg.fit(users_logistic, X, y), logistic_by_irls(X[:, 1:], y)
    assert_six_digits(fit.params, [expected[0] / 2, expected[0] / 2, *expected[1:]])
    assert fit.rank == 19


def test_rare_column_that_separates():
    X, y = Input("correlated", *SHAPE).generate(0)
    X[:, 4] = 0
    X[np.flatnonzero(y)[:3], 4] = 1
    result = jaxreg.minimize(jaxreg.Problem(users_logistic, X, y))
    assert result.status == Status.NO_FINITE_MINIMUM
    assert "column 4 separates" in result.message


def test_least_squares():
    X, _ = Input("raw", *SHAPE).generate(0)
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
