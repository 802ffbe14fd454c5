"""A small weighted sample of rows whose objective resembles the whole.

Rows are drawn in proportion to how unusual they are and weighted back, so rare columns and rare
classes are present, and the order of the rows does not matter.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.dense import dense_matrix
from jaxreg.objectives.data import Data
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.storage import device_rows
from jaxreg.runtime.compiling import compiled

_PILOT_ROWS = 1024


def unusualness(X: np.ndarray, matrix: DesignMatrix) -> np.ndarray:
    """Each row's squared distance from the centre, in standard deviations. NaN if it holds one."""
    pilot = X[np.linspace(0, len(X) - 1, _PILOT_ROWS).astype(int)] - matrix.centre
    with np.errstate(all="ignore"):
        # A column that is constant in the pilot gets a huge factor: any other value is rare.
        factors = np.nan_to_num(1 / np.mean(pilot**2, axis=0), nan=1, posinf=1e30)
    return np.asarray(_weighted_squares(matrix, factors))


@compiled
def _weighted_squares(matrix: DesignMatrix, factors: jax.Array) -> jax.Array:
    return matrix.each_row(lambda block, _: block.features**2 @ factors)


def sample_size(rows: int, columns: int) -> int | None:
    """Enough rows for a good Hessian that costs a few passes; None if all would do as well."""
    affordable = max(200 * rows // columns, 10 * columns)
    size = min(max(rows // 32, 100 * columns), affordable, rows // 4)
    return size if size >= 8 * columns and rows >= 20_000 else None


def draw_sample(
    objective: LinearObjective, data: Data, start: np.ndarray, unusual: np.ndarray, size: int
) -> dict[str, Any]:
    """The `matrix` and `rows` of the sample's objective."""
    chances = np.asarray(_chances(objective, start, unusual, size))
    # One draw from each of `size` equal shares of the total chance.
    cumulative = np.cumsum(chances, dtype=np.float64)
    share = cumulative[-1] / size
    draws = (np.arange(size) + np.random.default_rng(0).random(size)) * share
    picks = np.searchsorted(cumulative, draws)

    drawn, centre = data.on_rows(picks), objective.matrix.centre
    weights = share / chances[picks] * (1 if drawn.weights is None else drawn.weights)
    rows = device_rows(drawn._replace(weights=weights), objective.loss, centre.dtype)
    matrix = dense_matrix(drawn.X, centre, objective.matrix.intercept, objective.loss.width**2)
    return {"matrix": matrix, "rows": rows}


@compiled
def _chances(
    objective: LinearObjective, start: jax.Array, unusual: jax.Array, size: int
) -> jax.Array:
    rows, count, arrangement = objective.rows, len(unusual), objective.arrangement
    # Rows of a rare class stand out by their slope at the start.
    z = jnp.full((count, arrangement.outputs), 1e-30, start.dtype)
    predictors = rows.shift(objective.loss.predictors(z, arrangement.extra(start)))
    _, slopes = objective.loss.losses_and_slopes(predictors, rows.targets)
    slopes = jnp.nan_to_num(slopes, posinf=0, neginf=0).reshape(count, -1)[:, : arrangement.outputs]
    surprise = jnp.abs(slopes - rows.weigh(slopes).sum(axis=0) / rows.total_weight())
    usual_surprise = rows.weigh(surprise).sum(axis=0) / rows.total_weight()
    surprise = jnp.where(usual_surprise > 0, surprise / usual_surprise, 0).mean(axis=1)
    # Beyond the caps a row is certain to be drawn, and more chance would only draw it again.
    certain = count / size
    distance = 1 + jnp.minimum(unusual / objective.matrix.columns, 4 * certain)
    chances = rows.weigh(distance * (1 + surprise))
    return jnp.minimum(chances, certain * chances.mean())
