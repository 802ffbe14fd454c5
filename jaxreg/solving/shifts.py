"""Losses such as softmax, which do not change if the same amount is added to every output."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.krylov import scattered
from jaxreg.objectives.linear import LinearObjective
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.precision import epsilon


@compiled
def ignores_shifts(objective: LinearObjective, start: jax.Array) -> jax.Array:
    """Whether every row's slopes sum to zero over the outputs, at scattered values of z."""
    rows, outputs = objective.rows, objective.arrangement.outputs
    z = scattered(jnp.zeros(len(rows.targets) * outputs, start.dtype)).reshape(-1, outputs)
    predictors = objective.loss.predictors(z, objective.arrangement.extra(start))
    slopes = rows.weigh(objective.loss.losses_and_slopes(predictors, rows.targets)[1][:, :outputs])
    sizes = jnp.abs(slopes).sum(axis=1)
    return jnp.all(jnp.abs(slopes.sum(axis=1)) <= 1e3 * epsilon(z) * sizes) & jnp.any(sizes > 0)


def shift_directions(arrangement: Arrangement, penalised: bool) -> np.ndarray:
    """The shifts that change nothing, as columns: under a penalty, only that of the intercepts."""
    first = arrangement.features * penalised
    columns = np.eye(arrangement.columns - first, arrangement.columns, first)
    return for_outputs(arrangement, columns, np.ones((1, arrangement.outputs)))


def for_outputs(arrangement: Arrangement, columns: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Each combination of columns, applied to each combination of outputs, as columns."""
    tables = np.einsum("ak,bd->abkd", outputs, columns).reshape(
        -1, outputs.shape[1], columns.shape[1]
    )
    return arrangement.joined(tables, np.zeros((len(tables), arrangement.extras))).T


def summing_to_zero(arrangement: Arrangement, params: np.ndarray, slopes: bool) -> np.ndarray:
    """The parameters, shifted so that the intercepts, and if asked the `slopes`, sum to zero."""
    table = arrangement.table(params)
    shifted = slopes | (np.arange(arrangement.columns) == arrangement.features)
    table = table - shifted * table.mean(axis=-2, keepdims=True)
    return arrangement.joined(table, arrangement.extra(params))
