"""Least squares to the last digit that the data holds.

Newton steps with one factorisation converge to where the computed gradient vanishes. So the answer
is as exact as the gradient, which here is summed in doubled precision.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.objectives.arrangement import Centring
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import RowFunction
from jaxreg.runtime.checks import is_sparse
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.doubled import Doubled, Sliced, power_above
from jaxreg.runtime.padding import padded, rounded_size

# Below this size refining is nearly free. Above it, four digits must be at risk.
_FREE_ENTRIES = 2**11
_RISKY_CURVATURE = 1e-4
_BLOCK_ENTRIES = 2**16
_MOST_BLOCK_ROWS = 2048
_ROUNDS = 4
_SETTLED = 1e-12


class RowTerms(NamedTuple):
    """A quadratic loss in full, with a row for each of X's and a column for each output."""

    slopes_at_zero: np.ndarray
    curvatures: np.ndarray
    #: One column: the loss at its minimum.
    least: np.ndarray
    #: Whether some output's slope depends on another output.
    coupled: np.ndarray


def row_terms(problem: Problem) -> RowTerms:
    y = problem.data.y.astype(float)
    terms = _row_terms(problem.row_loss, padded(y, max(rounded_size(len(y)), 1024), y[0]))
    return RowTerms(*(np.asarray(part)[: len(y)] for part in terms))


def refined(
    problem: Problem,
    terms: RowTerms,
    centring: Centring,
    newton_step: Callable[[np.ndarray], Any],
    weakest: float,
    params: np.ndarray,
) -> np.ndarray:
    """The user's `params`, made more exact if the `weakest` scaled curvature calls for it.

    `newton_step` applies the inverse Hessian, for the intercepts after `centring`.
    """
    wanted = problem.data.rows * problem.size <= _FREE_ENTRIES or weakest < _RISKY_CURVATURE
    if not wanted or params.dtype != np.float64 or terms.coupled.any():
        return params
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            grad = _centred_gradient(problem, terms, centring.centre, params)
            step = centring.users_params(np.asarray(newton_step(grad)))
            if not np.isfinite(step).all():  # the slices overflow before the data does
                break
            params = params - step
            if np.all(np.abs(step) <= _SETTLED * np.abs(params)):
                break
    return params


@functools.partial(compiled, static=("loss",))
def _row_terms(loss: RowFunction, targets: jax.Array) -> list[jax.Array]:
    origin = loss.predictors(jnp.zeros((len(targets), loss.width)), jnp.zeros(0))
    slopes, bend = jax.linearize(lambda z: loss.losses_and_slopes(z, targets)[1], origin)
    curvatures, uneven = bend(origin + 1), 2.0 ** jnp.arange(loss.width)
    least = jax.vmap(loss)(-slopes / curvatures, targets)
    terms = slopes, curvatures, least, bend(origin + uneven) != curvatures * uneven
    return [term.reshape(len(targets), -1) for term in terms]


def _centred_gradient(
    problem: Problem, terms: RowTerms, centre: np.ndarray, params: np.ndarray
) -> np.ndarray:
    arrangement, data = problem.arrangement, problem.data
    columns = arrangement.table(params).T
    penalised = np.arange(arrangement.columns)[:, None] < arrangement.features
    total = Doubled(columns).times(float(problem.l2) * penalised)
    length = int(np.clip(_BLOCK_ENTRIES // arrangement.columns, 64, _MOST_BLOCK_ROWS))
    for start in range(0, data.rows, length):
        part = data.on_rows(slice(start, start + length))
        picks = start + np.arange(part.rows)
        if part.weights is not None:
            picks, part = picks[part.weights > 0], part.on_rows(np.flatnonzero(part.weights))
        if not len(picks):
            continue
        X = np.ones((len(picks), arrangement.columns))
        X[:, : arrangement.features] = part.X.toarray() if is_sparse(part.X) else part.X
        units = power_above(X)[:, None]
        sliced = Sliced.of(X / units.T, 1)
        z = sliced.times(Doubled(columns * units))
        if part.offset is not None:
            z = z.plus(Doubled(part.offset.reshape(len(picks), -1).astype(float)))
        residuals = z.times(terms.curvatures[picks]).plus(Doubled(terms.slopes_at_zero[picks]))
        if part.weights is not None:
            residuals = residuals.times(part.weights[:, None].astype(float))
        normalised = Doubled(residuals.high).plus(Doubled(residuals.low))
        total = total.plus(sliced.transposed().times(normalised).times(units))
    if arrangement.intercept:
        centre = np.append(centre, 0)[:, None]
        total = total.plus(Doubled(total.high[-1], total.low[-1]).times(-centre))
    return arrangement.joined(total.rounded().T, np.zeros(0))
