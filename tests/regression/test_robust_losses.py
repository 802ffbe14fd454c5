"""Losses whose rows mostly have no curvature, on raw data."""

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import jaxreg
from tests.references import with_ones

X, TARGET = load_diabetes(return_X_y=True, scaled=False)


def huber(z, y):
    size = jnp.abs(z - y)
    return jnp.where(size <= 1, 0.5 * size**2, size - 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 100, 1e4, 1e6])
@pytest.mark.parametrize("l1", [0, 10])
def test_huber_meets_the_optimality_conditions(scale, l1):
    fit = jaxreg.fit(huber, X, scale * TARGET, l1=l1)
    A, active = with_ones(X), fit.params != 0
    residuals = A @ fit.params - scale * TARGET
    grad = A.T @ np.clip(residuals, -1, 1) + l1 * np.append(np.sign(fit.coef), 0)
    curved = A[np.abs(residuals) < 1][:, active]
    step = np.linalg.solve(curved.T @ curved, grad[active])
    assert np.all(np.abs(step) <= 1e-6 * np.abs(fit.params[active]))
    assert np.all(np.abs(grad[~active]) <= l1)
