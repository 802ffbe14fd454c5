"""Small inputs, and answers that owe nothing to jaxreg."""

import jax.numpy as jnp
import numpy as np
from scipy.special import expit

import jaxreg

K = np.arange(8.0)[:, None]
Y = np.array([0, 0, 1, 0, 1, 0, 1, 1])
L = np.array([1, 3, 4, 8, 9, 10, 14, 15])
# As (slope, intercept). The first is from mpmath, the second by hand.
LOGISTIC_FIT = np.array([0.59408436, -2.07929526])
LINE_FIT = np.array([43 / 21, 5 / 6])


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def logistic_derivatives(X, y, params, l2=0.0, weights=1.0):
    """By hand: Xᵀ(σ(Xw) − y) and XᵀRX."""
    A = with_ones(X)
    z = A @ params
    penalty = l2 * np.append(np.ones(X.shape[1]), 0)
    grad = A.T @ (weights * (expit(z) - y)) + penalty * params
    return grad, (A.T * (weights * expit(z) * expit(-z))) @ A + np.diag(penalty)


def logistic_by_irls(X, y, l2=0.0, weights=1.0):
    params = np.zeros(X.shape[1] + 1)
    for _ in range(25):
        grad, hessian = logistic_derivatives(X, y, params, l2, weights)
        params -= np.linalg.solve(hessian, grad)
    return params


def users_logistic(z, y):
    return jnp.logaddexp(0.0, z) - y * z


def rosenbrock(x, constant=0.0):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2) + constant


def quadratic(x, A, b):
    return 0.5 * x @ A @ x - b @ x


def conditioned_matrix(size, condition, seed=0):
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((size, size)))[0]
    return rotation * np.geomspace(1, condition, size) @ rotation.T


class HeavyBall(jaxreg.Optimizer):
    """An optimizer written outside the package."""

    rate: float
    momentum: float

    def init(self, objective, point):
        return jnp.zeros_like(point.params)

    def step(self, objective, point, velocity):
        velocity = self.momentum * velocity - self.rate * point.grad
        return objective.at(point.params + velocity), velocity
