"""One Newton step for each row, against fitting again without that row."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxreg

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 20))
Z = X @ rng.normal(size=20) / 4


def logistic(z, y):
    return jnp.logaddexp(0, z) - y * z


def cauchy(z, y):
    return jnp.log1p((z - y) ** 2)


def softmax(z, y):
    return jax.nn.logsumexp(z) - z[y]


def normal(z, y, log_scale):
    return ((z - y) * jnp.exp(-log_scale)) ** 2 / 2 + log_scale


def both_ways(loss, X, y, l2, **options):
    found = jaxreg.cross_validate(loss, X, y, l2=l2, cv="loo", **options)
    rows = np.arange(len(y))
    folds = [(np.delete(rows, row), [row]) for row in rows]
    return found.loss, jaxreg.cross_validate(loss, X, y, l2=l2, cv=folds, **options).loss


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "y"),
    [(logistic, Z + rng.logistic(size=500) > 0), (cauchy, Z + rng.standard_t(3, size=500))],
)
def test_within_a_percent_of_refitting(loss, y):
    np.testing.assert_allclose(*both_ways(loss, X, y, [1, 30]), rtol=0.01)


@pytest.mark.parametrize(
    ("loss", "y", "options"),
    [
        (softmax, np.digitize(Z + rng.normal(size=500), [-1, 1]), {"outputs": 3}),
        (normal, Z + rng.normal(size=500), {"extra": 0.0}),
    ],
)
def test_several_outputs_and_extra(loss, y, options):
    weights = np.arange(100) % 3
    found, refitted = both_ways(loss, X[:100, :3], y[:100], [2], weights=weights, **options)
    np.testing.assert_allclose(found, refitted, rtol=0.01)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("factors", [[1, 2, 3], [0, 2, 3]])
def test_exact_for_a_quadratic_loss_under_any_weights_on_the_penalty(store, factors):
    options = {"penalty_weights": factors, "standardize": True, "offset": X[:12, 9]}
    found = both_ways(
        jaxreg.losses.squared, store(X[:12, :3] * [1, 5, 0.1]), Z[:12], [1, 9], **options
    )
    np.testing.assert_allclose(*found, rtol=1e-6)


def test_more_columns_than_rows():
    wide, weights = rng.normal(size=(30, 300)), np.arange(30) % 7
    found = both_ways(logistic, wide, Z[:30] > 0, [1000], weights=weights)
    np.testing.assert_allclose(*found, rtol=0.01)


def test_a_kink_is_refused():
    with pytest.raises(ValueError, match="no kink; give cv a number of folds"):
        jaxreg.cross_validate(lambda z, y: abs(z - y), X, Z, l2=[1, 2], cv="loo")
