"""`l1` and bounds on a sparse X, with more parameters in play than suit a Hessian."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, Ridge

import jaxreg
from jaxreg import losses


def words(rows, columns, seed=0):
    random, chances = np.random.default_rng(seed), 1 / (np.arange(columns) + 20)
    drawn = random.choice(columns, rows * 15, p=chances / chances.sum()).astype(np.int32)
    places = np.repeat(np.arange(rows, dtype=np.int32), 15), drawn
    X = scipy.sparse.csr_array((random.uniform(0.5, 2, len(drawn)), places), (rows, columns))
    return X, X @ random.normal(size=columns) + random.normal(size=rows)


def assert_balanced(coef, slopes, l1):
    """The conditions for a minimum: `l1` cancels the slope, or else holds it at zero."""
    assert np.all(abs(slopes) <= l1 * (1 + 1e-5))
    assert_allclose(slopes[coef != 0], -l1 * np.sign(coef[coef != 0]), rtol=1e-5)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([0, 1]), st.sampled_from([1e-6, 1, 1e6]))
def test_a_lasso_with_many_words_takes_few_steps(seed, l2, unit):
    X, y = words(1500, 1200, seed)
    fit = jaxreg.fit(losses.squared, X * unit, y, l1=2 * unit, l2=l2 * unit**2, max_steps=40)
    peer = ElasticNet((2 + l2) / 1500, l1_ratio=2 / (2 + l2), tol=1e-13, max_iter=10**5).fit(X, y)
    assert fit.converged
    assert_allclose(fit.coef * unit, peer.coef_, rtol=1e-6, atol=1e-8)
    assert np.count_nonzero(fit.coef) == np.count_nonzero(peer.coef_) > 500


def test_bounds_on_many_words():
    X, y = words(1300, 1100)
    options = {"l2": 1, "bounds": (-0.2, 0.5), "intercept": False, "max_steps": 40}
    fit = jaxreg.fit(losses.squared, X, y, **options)
    stacked = scipy.sparse.vstack([X, scipy.sparse.eye_array(1100)]), np.r_[y, np.zeros(1100)]
    peer = scipy.optimize.lsq_linear(*stacked, (-0.2, 0.5), tol=1e-15, lsmr_tol=1e-14)
    assert fit.converged
    assert_allclose(fit.coef, peer.x, atol=1e-5)
    assert (fit.coef.min(), fit.coef.max()) == (-0.2, 0.5)


def test_one_bound_at_zero_among_free_words():
    X, y = words(1300, 1100)
    held = jaxreg.fit(losses.squared, X, y, l2=0.01).coef.argmin()
    lower = np.where(np.arange(1101) == held, 0, -np.inf)
    fit = jaxreg.fit(losses.squared, X, y, l2=0.01, bounds=(lower, np.inf), max_steps=40)
    without = Ridge(0.01).fit(np.delete(X.toarray(), held, axis=1), y)
    assert_allclose(fit.coef, np.insert(without.coef_, held, 0), rtol=1e-6, atol=1e-8)


def test_several_classes_on_many_words():
    X, z = words(1500, 800)
    y = np.digitize(z, np.quantile(z, [0.3, 0.7]))
    fit = jaxreg.fit(losses.multinomial, X, y, l1=0.5, max_steps=60)
    residuals = scipy.special.softmax(X @ fit.coef.T + fit.intercept, axis=1) - np.eye(3)[y]
    assert fit.converged
    assert_balanced(fit.coef, residuals.T @ X, 0.5)


def test_columns_that_are_nearly_copies_take_few_steps():
    X, y = words(1500, 700)
    twins = X[:, :300].multiply(np.random.default_rng(1).normal(1, 1e-3, (1500, 300)))
    X = scipy.sparse.hstack([X, twins], "csr")
    fit = jaxreg.fit(losses.squared, X, y, l1=0.1, l2=1e-4, max_steps=40)
    assert fit.converged
    assert_balanced(fit.coef, (fit.predict(X) - y) @ X + 1e-4 * fit.coef, 0.1)


def test_so_do_they_with_a_bound_on_the_intercept():
    X, y = words(1500, 1000)
    X = scipy.sparse.hstack([X, 5 + np.random.default_rng(1).normal(0, 0.1, (1500, 40))], "csr")
    fit = jaxreg.fit(losses.squared, X, y + 50, l1=0.1, bounds=(0, None), max_steps=40)
    residuals = fit.predict(X) - y - 50
    slopes = np.r_[residuals @ X + 0.1, residuals.sum()]
    assert fit.converged
    assert slopes.min() > -1e-5
    assert_allclose(slopes[fit.params > 0], 0, atol=1e-5)


def test_words_that_differ_only_in_learnt_texts_count_as_copies():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2))
    y = random.random(200) < scipy.special.expit(X.sum(axis=1))
    X, y = np.r_[X[:, [0, 1, 1]], [[90, 1, 0], [90, 0, 1]]], np.r_[y, 1, 1]
    fit = jaxreg.fit(losses.logistic, X, y, l1=1, x0=[1, 0.4, 0.4, 0], max_steps=30)
    assert fit.converged
    assert_balanced(fit.coef, (fit.predict(X) - y) @ X, 1)


@pytest.mark.parametrize("level", [1e6, 1e9])
def test_a_far_level_leaves_no_words_out(level):
    X, y = words(1500, 1200)
    fit = jaxreg.fit(losses.squared, X, y + level, l1=2, l2=1)
    peer = ElasticNet(3 / 1500, l1_ratio=2 / 3, tol=1e-13, max_iter=10**5).fit(X, y)
    assert_allclose(fit.coef, peer.coef_, atol=1e-6)
    assert fit.converged


@pytest.mark.parametrize("level", [1e6, 1e9])
def test_nor_does_it_stop_a_ridge_with_more_words_than_texts(level):
    X, y = words(300, 1500)
    fit = jaxreg.fit(losses.squared, X, y + level, l2=0.1, max_steps=20)
    peer = Ridge(0.1).fit(X.toarray(), y + level - level)
    assert_allclose(fit.coef, peer.coef_, rtol=1e-6, atol=1e-9)
