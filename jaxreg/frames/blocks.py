"""Groups of a matrix's columns, stored so that a category costs one entry a row."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

MAX_COLUMNS = 200_000
#: The most columns that one interaction may fill in a row.
MAX_FILLED = 1000
#: A matrix is sparse if it has more columns than this, and a row fills at most this share of them.
SPARSE_COLUMNS = 100
SPARSE_SHARE = 0.1


class ColumnGroup(NamedTuple):
    """Row i has `values[i]` in the columns `positions[i]`, and zero in the others."""

    names: Sequence[Hashable]
    values: np.ndarray
    positions: np.ndarray

    @classmethod
    def dense(cls, names: Sequence[Hashable], values: np.ndarray) -> "ColumnGroup":
        return cls(names, values, np.broadcast_to(np.arange(len(names)), values.shape))

    def times(self, other: "ColumnGroup") -> "ColumnGroup":
        """The interaction: every product of two columns, with ours varying fastest."""
        shape = len(self.values), self.values.shape[1] * other.values.shape[1]
        if len(self.names) * len(other.names) > MAX_COLUMNS or shape[1] > MAX_FILLED:
            raise ValueError(
                f"The interaction of {self.names[0]}, ... with {other.names[0]}, ... is too large: "
                f"the limits are {MAX_COLUMNS:,} columns, and {MAX_FILLED:,} filled in a row."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.values[:, None, :] * other.values[:, :, None]
        positions = self.positions[:, None, :] + len(self.names) * other.positions[:, :, None]
        names = [f"{ours}:{theirs}" for theirs in other.names for ours in self.names]
        return ColumnGroup(names, values.reshape(shape), positions.reshape(shape))


def side_by_side(blocks: Sequence[ColumnGroup], rows: int) -> Any:
    """One matrix. Whether it is sparse depends on the columns alone, never on the rows."""
    starts = np.cumsum([0, *(len(block.names) for block in blocks)])
    width, filled = starts[-1], sum(block.values.shape[1] for block in blocks)
    placed = list(zip(starts, blocks, strict=False))
    if width > SPARSE_COLUMNS and filled <= SPARSE_SHARE * width:
        from scipy import sparse

        values = np.hstack([block.values for block in blocks], dtype=np.float64)
        positions = np.hstack([start + block.positions for start, block in placed])
        row_starts = filled * np.arange(rows + 1)
        csr = sparse.csr_matrix((values.ravel(), positions.ravel(), row_starts), (rows, width))
        csr.eliminate_zeros()
        return csr
    matrix = np.zeros((rows, width), order="F")
    for start, block in placed:
        part = matrix[:, start : start + len(block.names)]
        if part.shape == block.values.shape:
            part[:] = block.values
        else:
            np.put_along_axis(part, block.positions, block.values, axis=1)
    return matrix
