"""A small weighted sample of rows whose objective resembles the whole.

Rows are drawn in proportion to how unusual they are and weighted back, so rare columns and rare
classes are present, and the order of the rows does not matter.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.dense import dense_matrix
from jaxreg.matrices.partition import BY_ROWS
from jaxreg.matrices.resident import ResidentMatrix
from jaxreg.matrices.streamed import Streamed
from jaxreg.objectives.data import Data
from jaxreg.objectives.krylov import scattered
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.storage import device_rows
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.precision import library_of
from jaxreg.runtime.remote import Remote, evenly_spread

_MOST_STREAMED_ENTRIES = 2**25


def unusualness(X: Any, matrix: DesignMatrix) -> tuple[jax.Array, bool]:
    """Each row's squared distance from the centre, in standard deviations; and if X is finite."""
    pilot = (X.pilot if isinstance(X, Remote) else X[evenly_spread(len(X))]) - matrix.centre
    with np.errstate(all="ignore"):
        # A column that is constant in the pilot gets a huge factor: any other value is rare.
        factors = np.nan_to_num(1 / np.mean(pilot**2, axis=0), nan=1, posinf=1e30)
    squares, finite = _weighted_squares(matrix, factors)
    return squares, bool(finite)


@compiled
def _weighted_squares(matrix: DesignMatrix, factors: jax.Array) -> tuple[jax.Array, jax.Array]:
    squares = matrix.each_row(lambda block, _: block.mapped(jnp.square).features_times(factors))
    return squares, jnp.isfinite(squares.sum())


def sample_size(X: Any, columns: int) -> int | None:
    """Enough rows for a good Hessian that costs a few passes; None if all would do as well."""
    rows = X.shape[0]
    affordable = _MOST_STREAMED_ENTRIES if isinstance(X, Streamed) else 200 * rows
    size = min(max(rows // 32, 100 * columns), max(affordable // columns, 10 * columns), rows // 4)
    return size if size >= 8 * columns and rows >= 20_000 else None


def draw_sample(
    objective: LinearObjective, data: Data, start: np.ndarray, unusual: jax.Array, size: int
) -> dict[str, Any]:
    """The `matrix` and `rows` of the sample's objective."""
    matrix, chances = objective.matrix, _chances(objective, start, unusual, size)
    if isinstance(matrix, ResidentMatrix):
        share = -(-size // len(matrix.partition.devices))
        features, rows = _draw_on_each_device(matrix, objective.rows, chances, share)
        return {"matrix": matrix.replace(features=features), "rows": rows}
    picks, weights = _draw(np.asarray(chances), np.random.default_rng(0).random(size))
    drawn, centre = data.on_rows(picks), matrix.centre
    weights = weights * (1 if drawn.weights is None else drawn.weights)
    rows = device_rows(drawn._replace(weights=weights), objective.loss, centre.dtype)
    matrix = dense_matrix(drawn.X, centre, matrix.intercept, objective.loss.width**2)
    return {"matrix": matrix, "rows": rows}


def _draw(chances: Any, fractions: Any) -> tuple[Any, Any]:
    """Rows and their weights: one draw from each of some equal shares of the total chance."""
    library = library_of(chances)
    cumulative = library.cumsum(chances, dtype=np.float64)
    share = cumulative[-1] / len(fractions)
    picks = library.searchsorted(cumulative, (library.arange(len(fractions)) + fractions) * share)
    return picks, share / chances[picks]


@functools.partial(compiled, static=("size",))
def _draw_on_each_device(
    matrix: ResidentMatrix, rows: Rows, chances: jax.Array, size: int
) -> tuple[jax.Array, Rows]:
    def draw(features: jax.Array, rows: Rows, chances: jax.Array) -> tuple[jax.Array, Rows]:
        picks, weights = _draw(chances, (1 + scattered(jnp.zeros(size))) / 2)
        drawn = jax.tree.map(lambda column: column[picks], rows)
        weights = drawn.weigh(weights.astype(matrix.centre.dtype))
        return features[picks], drawn._replace(weights=weights)

    return matrix.partition.on_each_device(draw, BY_ROWS)(matrix.features, rows, chances)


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
