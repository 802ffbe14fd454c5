"""XᵀRX when each row's curvature R is a matrix, over the outputs and the extra parameters."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.runtime.arrays import library


class Gram(NamedTuple):
    """The distinct parts of the matrix, in a form that adds up over blocks of rows."""

    #: A square for each pair of outputs.
    between_outputs: Any
    #: For each extra parameter, a table of its terms with the others, and its terms with its kind.
    extra_tables: Any = None
    between_extras: Any = None

    @classmethod
    def of(cls, block: Block, curvatures: Any, outputs: int, dtype: Any) -> "Gram":
        """The squares are formed in `dtype`."""
        if outputs == 1:
            between = block.gram(curvatures[:, 0, 0].astype(dtype, copy=False))[None]
        else:
            between = block.grams(curvatures.T[_pairs(outputs)[0]].astype(dtype, copy=False))
        between, extras = between.astype(curvatures.dtype, copy=False), len(curvatures.T) - outputs
        if not extras:
            return cls(between)
        mixed = block.transposed_times(
            curvatures[:, outputs:, :outputs].reshape(-1, extras * outputs)
        )
        among = curvatures[:, outputs:, outputs:].sum(axis=0)
        return cls(between, mixed.reshape(extras, outputs, -1), among)

    def assembled(self, arrangement: Arrangement) -> Any:
        """The symmetric matrix, in the order of the parameters."""
        outputs, size = arrangement.outputs, arrangement.size - arrangement.extras
        xp, matrix = library(), self.between_outputs[0]
        if outputs > 1:
            squares = self.between_outputs[_pairs(outputs)[1]]
            order = arrangement.joined(np.arange(size).reshape(outputs, -1), np.arange(0))
            matrix = squares.transpose(0, 2, 1, 3).reshape(size, size)[order].take(order, axis=1)
        if self.extra_tables is None:
            return matrix
        last_rows = arrangement.joined(self.extra_tables, self.between_extras)
        return xp.concatenate([xp.concatenate([matrix, last_rows[:, :size].T], 1), last_rows])


def stacked_root(
    matrix: DesignMatrix, rows_of: Callable[[Block, Any], tuple[Any, Any]], per_row: Any
) -> tuple[Any, Any]:
    """A triangle T with TᵀT = AᵀA, by QR. `rows_of` gives a block of A, and a vector to sum."""
    xp = library()

    def triangle(*parts: Any) -> Any:
        factor = xp.linalg.qr(xp.concatenate(parts), mode="r")
        return xp.pad(factor, ((0, factor.shape[1] - len(factor)), (0, 0)))

    def visit(block: Block, rows: Any) -> tuple[Any, Any]:
        part, vector = rows_of(block, rows)
        return triangle(part), vector

    def combine(a: Any, b: Any) -> Any:
        return triangle(a, b) if a.ndim == 2 else a + b

    return matrix.in_dense_blocks().total(visit, per_row, combine)


@functools.lru_cache(maxsize=16)
def _pairs(outputs: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Each pair of outputs once; and for either order, its place among those."""
    pairs, places = np.triu_indices(outputs), np.zeros((outputs, outputs), int)
    places[pairs] = np.arange(len(pairs[0]))
    return pairs, np.maximum(places, places.T)
