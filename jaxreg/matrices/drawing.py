"""Drawing a weighted sample of the rows, wherever they are."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.dense import SmallMatrix
from jaxreg.matrices.host import centred_rows
from jaxreg.matrices.partition import BY_ROWS, gathered
from jaxreg.matrices.passes import a_pass
from jaxreg.matrices.resident import ResidentMatrix
from jaxreg.runtime.arrays import library, scattered
from jaxreg.runtime.compiling import compiled

_take = a_pass(lambda matrix, picks: matrix.take(picks))


def taken(matrix: DesignMatrix, picks: Any) -> DesignMatrix:
    """Some rows, as a matrix with the same centre."""
    if matrix.on_host:
        return centred_rows(matrix.take(picks), matrix)
    return SmallMatrix(matrix.centre, matrix.intercept, matrix.take(picks))


def drawn(
    matrix: DesignMatrix, per_row: Any, chances: Any, size: int, row_work: int
) -> tuple[DesignMatrix, Any, Any]:
    """About `size` rows of `matrix` and of `per_row`, and how many rows each stands for."""
    if isinstance(matrix, ResidentMatrix):
        share = -(-size // len(matrix.partition.devices))
        features, per_row, counts = _on_each_device(matrix, per_row, chances, share)
        return matrix.replace(features=features), per_row, counts
    picks, counts = _draw(gathered(chances), size)
    rows = np.require(_take(matrix, picks), requirements="W")
    per_row = jax.tree.map(lambda column: gathered(column)[picks], per_row)
    return centred_rows(rows, matrix, row_work), per_row, counts.astype(matrix.centre.dtype)


def _draw(chances: Any, size: int) -> tuple[Any, Any]:
    """One row from each of `size` equal shares of the total chance."""
    xp = library()
    # Beyond this a row is certain to be drawn, and more chance would only draw it again.
    chances = xp.minimum(chances, chances.sum() / size)
    cumulative = xp.cumsum(chances, dtype=np.float64)
    share, places = cumulative[-1] / size, xp.arange(size, dtype=np.float64)
    picks = xp.searchsorted(cumulative, (places + (1 + scattered(places)) / 2) * share)
    return picks, share / chances[picks]


@functools.partial(compiled, static=("size",))
def _on_each_device(matrix: ResidentMatrix, per_row: Any, chances: jax.Array, size: int) -> Any:
    def draw(features: jax.Array, per_row: Any, chances: jax.Array) -> Any:
        picks, counts = _draw(chances, size)
        per_row = jax.tree.map(lambda column: column[picks], per_row)
        return features[picks], per_row, jnp.nan_to_num(counts).astype(matrix.centre.dtype)

    return matrix.partition.on_each_device(draw, BY_ROWS)(matrix.features, per_row, chances)
