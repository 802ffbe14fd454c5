import pickle

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Lasso, Ridge

import jaxreg
from jaxreg import losses
from tests.references import K, L, Y, logistic_derivatives, users_logistic

GENERATOR = np.random.default_rng(0)
RARE = np.array([0, 0, 3, 0, 0, 0, 0, 1])


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, sp.coo_array])
@pytest.mark.parametrize("X", [np.c_[K, RARE], np.c_[K + 1.7e9, RARE], np.c_[K, K]])
def test_the_dense_answer_and_standard_errors(form, X):
    dense, sparse = (jaxreg.fit(losses.squared, matrix, L) for matrix in (X, form(X)))
    np.testing.assert_allclose(sparse.params, dense.params, rtol=1e-12)
    np.testing.assert_allclose(sparse.predict(form(X)), dense.predict(X), atol=1e-5)
    np.testing.assert_allclose(
        sparse.covariance("sandwich"), dense.covariance("sandwich"), rtol=1e-5
    )
    assert sparse.rank == dense.rank


def test_separation_by_a_rare_column():
    with pytest.warns(jaxreg.ConvergenceWarning, match="column 1 separates"):
        jaxreg.fit(losses.logistic, sp.csr_array(np.c_[K, RARE]), Y)


def test_products_under_a_transformation():
    X, p = np.c_[K, RARE], np.array([0.1, -0.2, 0.3])
    problem = jaxreg.Problem(losses.logistic, sp.csr_array(X), Y)
    with jax.enable_x64(True):
        found = jax.jit(lambda p: (jax.grad(problem.value)(p), problem.hessian(p)))(p)
    for actual, expected in zip(found, logistic_derivatives(X, Y, p), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_far_too_wide_to_make_dense():
    rows, columns = 20_000, 500_000
    places = np.repeat(np.arange(rows), 5), GENERATOR.zipf(1.2, 5 * rows) % columns
    X = sp.csr_array((GENERATOR.random(5 * rows), places), (rows, columns))
    X = X @ sp.diags_array(10 ** GENERATOR.uniform(-1, 2, columns))
    y = GENERATOR.random(rows) < 0.3
    fit = jaxreg.fit(losses.logistic, X, y, l2=1)
    assert fit.converged
    # The objective curves by at least l2, so the gradient bounds the error.
    np.testing.assert_allclose(X.T @ (fit.predict(X) - y) + fit.coef, 0, atol=1e-6)


def documents(classes):
    """A long one is fitted so well that its own words get coefficients like 1e-40."""
    random, rows, columns = np.random.default_rng(1), 1000, 3000
    lengths = np.minimum(random.zipf(1.5, rows) + 3, 2000)
    y = classes - 1 - (classes * random.random(rows)).astype(int)
    owners = np.repeat(np.arange(rows), lengths)
    words = (random.zipf(1.3, len(owners)) + 2 * y[owners]) % columns
    return sp.csr_array((np.ones(len(owners)), (owners, words)), (rows, columns)), y


def test_coefficients_that_all_but_vanish_do_not_prolong_the_fit():
    X, y = documents(2)
    fit = jaxreg.fit(losses.logistic, X, y, l2=1)
    assert fit.converged
    assert fit.steps < 30
    np.testing.assert_allclose(X.T @ (fit.predict(X) - y) + fit.coef, 0, atol=1e-6)


def test_nor_do_they_among_several_classes():
    X, y = documents(4)
    fit = jaxreg.fit(losses.multinomial, X, y, l2=1)
    assert fit.converged
    assert fit.steps <= 16
    np.testing.assert_allclose(X.T @ (fit.predict(X) - np.eye(4)[y]) + fit.coef.T, 0, atol=1e-6)


def test_one_class_is_found_out_early():
    X, y = documents(1)
    with pytest.warns(jaxreg.ConvergenceWarning, match="only one class"):
        assert jaxreg.fit(losses.logistic, X, y, l2=1).steps <= 20


@pytest.mark.parametrize("free", [0, 100])
def test_rows_that_matter_only_together_still_guide_the_steps(free):
    random = np.random.default_rng(0)
    X = sp.random_array((20_000, 2500), density=0.004, format="csr", rng=random)
    y = random.random(20_000) < 1 / (1 + np.exp(3 - X @ random.standard_normal(2500)))
    factors = 1.0 * (np.arange(2500) >= free)
    fit = jaxreg.fit(losses.squared, X, y, l2=1e3, penalty_weights=factors)
    assert fit.converged
    assert fit.steps < 12
    np.testing.assert_allclose(X.T @ (fit.predict(X) - y), -1e3 * factors * fit.coef, atol=1e-6)


@pytest.mark.parametrize("form", [sp.csr_array, np.asarray])
def test_a_problem_that_was_solved_can_be_pickled(form):
    problem = jaxreg.Problem(users_logistic, form(np.c_[K, RARE]), Y, l2=1)
    first = jaxreg.minimize(problem).params
    np.testing.assert_array_equal(
        jaxreg.minimize(pickle.loads(pickle.dumps(problem))).params, first
    )


def test_wide_lasso_and_ridge_agree_with_scikit_learn():
    X = sp.random_array((120, 1500), density=0.1, rng=GENERATOR, format="csc")
    y = X[:, :10] @ np.arange(10) + GENERATOR.normal(size=120)
    lasso = Lasso(0.02, tol=1e-13, max_iter=10**5).fit(X.toarray(), y)
    np.testing.assert_allclose(
        jaxreg.fit(losses.squared, X.toarray(), y, l1=2.4).coef, lasso.coef_, atol=1e-7
    )
    ridge = Ridge(2).fit(X.toarray(), y)
    np.testing.assert_allclose(jaxreg.fit(losses.squared, X, y, l2=2).coef, ridge.coef_, atol=1e-7)


def test_a_wide_lasso_with_no_intercept_starts_from_few_columns():
    X = GENERATOR.normal(size=(60, 2000))
    y = X[:, :3].sum(axis=1)
    peer = Lasso(0.2, fit_intercept=False, tol=1e-13).fit(X, y)
    fit = jaxreg.fit(losses.squared, X, y, l1=12, intercept=False)
    np.testing.assert_allclose(fit.coef, peer.coef_, atol=1e-9)


def test_nan_is_located():
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        jaxreg.fit(losses.squared, sp.csc_array(np.c_[K, np.where(RARE == 3, np.nan, 0)]), L)
