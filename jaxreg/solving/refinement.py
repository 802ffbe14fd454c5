"""Least squares to the last digit that the data holds.

Newton steps with one factorisation converge to where the computed gradient vanishes. So the answer
is as exact as the gradient, which here is summed in doubled precision.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.data import Data
from jaxreg.objectives.linear import LinearObjective
from jaxreg.runtime.checks import is_sparse
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.doubled import Doubled, Sliced, power_above

# Below this size refining costs less than a call to JAX. Above it, four digits must be at risk.
_FREE_ENTRIES = 2**13
_RISKY_CURVATURE = 1e-4
_BLOCK_ENTRIES = 2**16
_MOST_BLOCK_ROWS = 2048
_ROUNDS = 4
_SETTLED = 1e-12

_solve = compiled(Curvature.solve)


def refined(objective: LinearObjective, data: Data, params: np.ndarray) -> np.ndarray:
    """The user's `params`, made more exact if the conditioning calls for it."""
    curvature, arrangement = objective.constant_curvature, objective.arrangement
    if curvature is None or params.dtype != np.float64 or arrangement.extras:
        return params
    small = data.rows * arrangement.size <= _FREE_ENTRIES
    if not small and np.asarray(curvature.values).min() > _RISKY_CURVATURE:
        return params
    slopes, curvatures, coupled = map(np.asarray, row_terms(objective))
    if coupled:
        return params
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            grad = _centred_gradient(objective, data, params, slopes, curvatures)
            step = objective.centring.users_params(np.asarray(_solve(curvature, grad)))
            if not np.isfinite(step).all():  # the slices overflow before the data does
                break
            params = params - step
            if np.all(np.abs(step) <= _SETTLED * np.abs(params)):
                break
    return params


@compiled
def row_terms(objective: LinearObjective) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each row's slopes at z = 0, its curvatures, and whether any output affects another's."""
    loss, targets = objective.loss, objective.rows.targets
    origin = loss.predictors(jnp.zeros((len(targets), loss.width)), jnp.zeros(0))

    def along(change: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.jvp(
            lambda z: loss.losses_and_slopes(z, targets)[1], (origin,), (origin + change,)
        )

    slopes, curvatures = along(jnp.ones(()))
    uneven = 2.0 ** jnp.arange(loss.width)
    coupled = jnp.any(along(uneven)[1] != curvatures * uneven)
    return slopes.reshape(len(targets), -1), curvatures.reshape(len(targets), -1), coupled


def _centred_gradient(
    objective: LinearObjective,
    data: Data,
    params: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> np.ndarray:
    arrangement = objective.arrangement
    columns = arrangement.table(params).T
    penalised = np.arange(arrangement.columns)[:, None] < arrangement.features
    total = Doubled(columns).times(objective.l2 * penalised)
    counted = np.arange(data.rows) if data.weights is None else np.flatnonzero(data.weights)
    length = int(np.clip(_BLOCK_ENTRIES // arrangement.columns, 64, _MOST_BLOCK_ROWS))
    for start in range(0, len(counted), length):
        picks = counted[start : start + length]
        part = data.on_rows(picks)
        X = np.ones((len(picks), arrangement.columns))
        X[:, : arrangement.features] = part.X.toarray() if is_sparse(part.X) else part.X
        units = power_above(X)[:, None]
        sliced = Sliced.of(X / units.T, 1)
        z = sliced.times(Doubled(columns * units))
        if part.offset is not None:
            z = z.plus(Doubled(part.offset.reshape(len(picks), -1).astype(float)))
        residuals = z.times(curvatures[picks]).plus(Doubled(slopes[picks]))
        if part.weights is not None:
            residuals = residuals.times(part.weights[:, None].astype(float))
        normalised = Doubled(residuals.high).plus(Doubled(residuals.low))
        total = total.plus(sliced.transposed().times(normalised).times(units))
    if arrangement.intercept:
        centre = np.append(objective.matrix.centre, 0)[:, None]
        total = total.plus(Doubled(total.high[-1], total.low[-1]).times(-centre))
    return arrangement.joined(total.rounded().T, np.zeros(0))
