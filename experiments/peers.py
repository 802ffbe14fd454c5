"""The entrants of the race, and how each is timed.

Each entrant maps (X, y, tol) to the parameters, intercept last, of logistic regression with l2 = 1.
This module imports no JAX itself, so that it also runs in scikit-learn-intelex's own environment.
"""

import functools
import importlib
import json
import sys
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from experiments.inputs import Input

Entrant = Callable[[np.ndarray, np.ndarray, float | None], np.ndarray]

TARGET_GAP = 1e-8
MAX_ITERATIONS = 200
REPEAT_SECONDS = 4
_TOLERANCES = [10 ** (-k / 2) for k in range(1, 23)]


class Timing(NamedTuple):
    seconds: float
    first_seconds: float
    tol: float | None
    gap: float


def objective(X: np.ndarray, y: np.ndarray, params: np.ndarray) -> float:
    z = X @ params[:-1] + params[-1]
    return float(np.sum(np.logaddexp(0, z) - y * z) + 0.5 * params[:-1] @ params[:-1])


def time_once(entrant: Entrant, X, y, tol: float | None, minimum: float) -> Timing:
    if X.size > 10**6:
        time.sleep(0.2)  # BLAS threads go on spinning after a call, and would slow the next entrant
    with warnings.catch_warnings(action="ignore"):
        began = time.perf_counter()
        params = entrant(X, y, tol)
        seconds = time.perf_counter() - began
    return Timing(seconds, seconds, tol, objective(X, y, params) / minimum - 1)


def best_time(entrant: Entrant, X, y, tol: float | None, minimum: float) -> Timing:
    first = time_once(entrant, X, y, tol, minimum)
    # Short runs suffer most from a busy neighbour, and are cheap to repeat.
    repeats = int(np.clip(REPEAT_SECONDS / first.seconds, 3, 30))
    return min(first, *(time_once(entrant, X, y, tol, minimum) for _ in range(repeats - 1)))


def race(entrant: Entrant, X, y, minimum: float, give_up: float) -> Timing | None:
    """The time at the loosest tolerance that closes the gap, or None if that takes too long."""
    first = attempt = time_once(entrant, X, y, _TOLERANCES[0], minimum)
    failed, index = -1, 0
    while not attempt.gap < TARGET_GAP:
        if index == len(_TOLERANCES) - 1 or (index and attempt.seconds > give_up):
            return None
        # Each notch shrinks the gap about tenfold, so skip some while it is far off.
        failed, notches = index, int(np.clip(np.log10(attempt.gap / TARGET_GAP) / 2, 1, 3))
        index = min(index + notches, len(_TOLERANCES) - 1)
        attempt = time_once(entrant, X, y, _TOLERANCES[index], minimum)
    for looser in range(index - 1, failed, -1):
        if not time_once(entrant, X, y, _TOLERANCES[looser], minimum).gap < TARGET_GAP:
            break
        index = looser
    best = best_time(entrant, X, y, _TOLERANCES[index], minimum)
    return best._replace(first_seconds=first.seconds)


def scikit_learn(solver: str, package: str = "sklearn") -> Entrant:
    def fit(X, y, tol):
        linear_model = importlib.import_module(f"{package}.linear_model")
        model = linear_model.LogisticRegression(solver=solver, tol=tol, max_iter=MAX_ITERATIONS)
        model.fit(X, y)
        return np.append(model.coef_, model.intercept_)

    return fit


def glum(X, y, tol):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", alpha=1 / len(X), l1_ratio=0, gradient_tol=tol, max_iter=MAX_ITERATIONS
    ).fit(X, y)
    return np.append(model.coef_, model.intercept_)


def optax_lbfgs(X, y, tol):
    import jax

    with jax.enable_x64(True):
        return np.asarray(_optax_solver()(np.zeros(X.shape[1] + 1), (X, y), tol)[0])


@functools.cache
def _optax_solver():
    import jax.numpy as jnp

    from experiments import rivals

    def mean_loss(params, X, y):
        z = X @ params[:-1] + params[-1]
        return (jnp.sum(jnp.logaddexp(0, z) - y * z) + 0.5 * params[:-1] @ params[:-1]) / len(X)

    return rivals.optax_lbfgs(mean_loss, MAX_ITERATIONS)


PEERS: dict[str, Entrant] = {
    "scikit-learn newton-cholesky": scikit_learn("newton-cholesky"),
    "scikit-learn newton-cg": scikit_learn("newton-cg"),
    "scikit-learn lbfgs": scikit_learn("lbfgs"),
    "glum": glum,
    "optax L-BFGS": optax_lbfgs,
}

if __name__ == "__main__":
    fields, seed, minimum, give_up = json.loads(sys.argv[1])
    X, y = Input(*fields).generate(seed)
    solvers = ("lbfgs", "newton-cg")
    timings = [race(scikit_learn(s, "sklearnex"), X, y, minimum, give_up) for s in solvers]
    print(json.dumps(min(filter(None, timings), default=None)))
