"""Paths and folds that share their passes reach the minima that separate fits do."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import jaxreg
from jaxreg import losses

rng = np.random.default_rng(0)
X = rng.normal(size=(17_000, 6)) + 0.7 * rng.normal(size=(17_000, 1)) + [0, 0, 3, 0, 0, 0]
Z = X @ [1, -1, 0.3, 0, 0, 0] - 1
LABELS = 1.0 * (Z + rng.logistic(size=len(X)) > 0)


def square(z, y):
    return (z - y) ** 2


def distance_left(X, y, params, l1, l2):
    """Newton's step for the logistic loss, by hand, as a share of each parameter."""
    design, is_slope = np.column_stack([X, np.ones(len(X))]), np.arange(len(params)) < X.shape[1]
    chances = special.expit(design @ params)
    grad = design.T @ (chances - y) + is_slope * (l2 * params + l1 * np.sign(params))
    hessian = design.T * (chances * (1 - chances)) @ design + np.diag(l2 * is_slope)
    free = params != 0
    assert np.all(abs(grad[~free]) <= l1)
    return abs(np.linalg.solve(hessian[free][:, free], grad[free]) / params[free]).max()


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, jaxreg.stream])
@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_every_fit_of_a_path_is_within_tol(store, ratio):
    strengths = rng.permutation(np.geomspace(5000, 1, 25))
    l1, l2 = ratio * strengths, (1 - ratio) * strengths
    found = jaxreg.path(losses.logistic, store(X), LABELS, l1=l1, l2=l2)
    assert found.converged.all()
    assert max(map(distance_left, [X] * 25, [LABELS] * 25, found.params, l1, l2)) < 1e-7


def test_a_column_that_separates_a_few_rows_is_followed_as_its_curvature_fades():
    rare = np.column_stack([X, LABELS * (np.arange(len(X)) < 9)])
    found = jaxreg.path(losses.logistic, rare, LABELS, l2=np.geomspace(1e3, 1e-7, 12))
    for params, l2 in zip(found.params, found.l2, strict=True):
        assert distance_left(rare, LABELS, params, 0, l2) < 1e-7
    with pytest.warns(jaxreg.ConvergenceWarning, match="1 of 12 fits failed.*separates"):
        jaxreg.path(losses.logistic, rare, LABELS, l2=[*range(12)])


@pytest.mark.parametrize("seed", [1, 9, 13])
def test_an_automatic_path_begins_with_exact_zeros(seed):
    generator = np.random.default_rng(seed)
    small = generator.normal(size=(300, 6)) + 1
    counts = generator.poisson(np.exp(small[:, 0] / 2))
    found = jaxreg.path(losses.poisson, small, counts, l1="auto")
    assert not found.coef[0].any()


def test_folds_agree_with_scikit_learn():
    l2, weights = np.geomspace(1e-2, 1e4, 5), rng.uniform(0, 2, len(X))
    expected = np.zeros(5)
    for training, test in KFold(3).split(X):
        for index, value in enumerate(l2):
            peer = LogisticRegression(solver="newton-cholesky", tol=1e-12)
            z = peer.fit(
                X[training], LABELS[training], weights[training] / value
            ).decision_function(X[test])
            expected[index] += weights[test] @ (np.logaddexp(0, z) - LABELS[test] * z)
    found = jaxreg.cross_validate(losses.logistic, X, LABELS, l2=l2, cv=KFold(3), weights=weights)
    np.testing.assert_allclose(found.loss, expected / weights.sum(), rtol=1e-7)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_offsets_free_columns_and_a_dict_of_targets(dtype):
    def binomial(z, y):
        return y["trials"] * jnp.logaddexp(0, z) - y["wins"] * z

    y = {"wins": rng.binomial(4, special.expit(Z)), "trials": np.full(len(X), 4)}
    options = {"offset": X[:, 5] ** 2 / 9, "penalty_weights": [1, 0, 2, 1, 1, 1], "dtype": dtype}
    found = jaxreg.path(binomial, X, y, l1="auto", **options)
    for index in 0, 7, 13:
        alone = jaxreg.fit(binomial, X, y, l1=found.l1[index], **options)
        np.testing.assert_allclose(
            found.params[index], alone.params, atol=np.finfo(dtype).eps ** 0.4
        )


def test_bootstrap_draws_agree_with_fits_made_one_by_one():
    shared, bounded = (
        jaxreg.fit(losses.logistic, X, LABELS, bounds=bounds).covariance("bootstrap", draws=4)
        for bounds in (None, (-99, 99))
    )
    np.testing.assert_allclose(shared, bounded, atol=1e-4 * bounded.max())


def test_tall_least_squares_forms_its_hessian_while_it_checks_x():
    tall, y = np.vstack([X, X[::-1] ** 2]), np.append(Z, LABELS)
    tall[:, 5] = np.arange(len(tall)) == 77  # which no even sample holds
    expected = np.linalg.lstsq(np.column_stack([tall, np.ones(len(tall))]), y)[0]
    scale = {"of y": 1.0}
    problem = jaxreg.Problem(lambda z, y: (z / scale["of y"] - y) ** 2, tall, y)
    np.testing.assert_allclose(jaxreg.minimize(problem).params, expected, rtol=1e-9)
    scale["of y"] = 1e9
    np.testing.assert_allclose(jaxreg.minimize(problem).params, 1e9 * expected, rtol=1e-9)
    copied = pickle.loads(pickle.dumps(jaxreg.Problem(square, tall, y)))
    np.testing.assert_allclose(jaxreg.minimize(copied).params, expected, rtol=1e-9)
    tall[20_001, 3] = np.inf
    with pytest.raises(ValueError, match="infinity at row 20001, column 3"):
        jaxreg.Problem(losses.squared, tall, y, weights=np.arange(len(y)) != 20_001)
