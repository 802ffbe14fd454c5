"""Dense X inside a compiled program, read in cache-sized blocks straight from the user's memory.

JAX shares NumPy's memory only from a 64-byte boundary, and a large array never starts on one. A
copy costs as much as a dozen gradients. So JAX is given the array from its first boundary on, and
only a few rows at each end are copied.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.blocked import BlockedMatrix, equal_blocks, rows_per_block
from jaxreg.matrices.remote import Remote
from jaxreg.runtime.devices import block_entries, on_cpu
from jaxreg.runtime.padding import ALIGNMENT, aligned_empty, entries_to_boundary
from jaxreg.runtime.precision import is_traced

_CENTRE_ROWS = 65


class SmallMatrix(DesignMatrix):
    """X as one block."""

    features: jax.Array

    @property
    def rows(self) -> int:
        return len(self.features)

    def take(self, indices: jax.Array) -> jax.Array:
        return self.features[indices]

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        return visit(Block(self.features - self.centre, self.intercept), per_row)


class _SharedMatrix(BlockedMatrix):
    shared: jax.Array
    skipped: jax.Array  # entries of X before `shared`; a leaf, so alignment never recompiles


class RowMajorMatrix(_SharedMatrix):
    def read(self, start: jax.Array, count: int) -> jax.Array:
        width = len(self.centre)
        begin = start * width - self.skipped
        return lax.dynamic_slice_in_dim(self.shared, begin, count * width).reshape(count, width)


class ColumnMajorMatrix(_SharedMatrix):
    last_column: jax.Array  # the shift to a boundary leaves this one incomplete in `shared`

    def read(self, start: jax.Array, count: int) -> jax.Array:
        others = lax.dynamic_slice_in_dim(self.shared, start - self.skipped, count, axis=1)
        last = lax.dynamic_slice_in_dim(self.last_column, start, count)
        return jnp.concatenate([others, last[None]]).T


def dense_matrix(X: Any, centre: Any, intercept: bool, row_work: int = 1) -> DesignMatrix:
    """The design matrix of a two-dimensional array. Work is done in `centre`'s type.

    `row_work` is how many numbers a pass holds for each row, besides the row.
    """
    rows, width = X.shape
    block_rows = rows_per_block(max(width, row_work))
    if is_traced(X) or rows <= 2 * block_rows or not width:
        return SmallMatrix(centre, intercept, on_device(X, centre.dtype))

    if not (X.flags.forc and X.flags.aligned) or jax.dtypes.canonicalize_dtype(X.dtype) != X.dtype:
        X = np.array(X, jax.dtypes.canonicalize_dtype(X.dtype), order="C")
    margin = ALIGNMENT // X.itemsize
    blocks, block_rows = equal_blocks(rows - 2 * margin, block_rows)
    ends = np.concatenate([X[:margin], X[margin + blocks * block_rows :]])
    entries = X.ravel(order="K")
    skipped = entries_to_boundary(entries)
    layout = centre, intercept, jax.device_put(ends), margin, block_rows, blocks
    before = jax.device_put(np.int32(skipped))
    if X.flags.c_contiguous:
        shared = entries[skipped : skipped + X.size - margin]
        return RowMajorMatrix(*layout, jax.device_put(shared), before)
    shared = entries[skipped : skipped + X.size - rows].reshape(width - 1, rows)
    return ColumnMajorMatrix(*layout, jax.device_put(shared), before, on_device(X[:, -1], X.dtype))


def typical_row(X: Any, weights: Any) -> Any:
    """Column medians of a few evenly spread rows: a centre that no outlier can move far.

    Each is a value from its column, so a constant column centres to exactly zero.
    """
    if isinstance(X, Remote):
        among = None if weights is None else weights[X.pilot_rows()]
        return typical_row(X.pilot, among) if among is None or among.any() else X[weights.argmax()]
    counted = None if weights is None else np.flatnonzero(weights)
    available = len(X) if counted is None else len(counted)
    taken = min(available, _CENTRE_ROWS)
    picks = (2 * np.arange(taken) + 1) * available // (2 * taken)
    rows = X[picks if counted is None else counted[picks]]
    return (jnp.sort(lax.stop_gradient(rows), axis=0) if is_traced(X) else np.sort(rows, axis=0))[
        taken // 2
    ]


def on_device(array: Any, dtype: np.dtype, length: int | None = None) -> Any:
    """A copy for JAX, with zeros added up to `length`.

    Making it in aligned NumPy memory is several times faster than JAX's own way.
    """
    if isinstance(array, jax.Array):
        return array.astype(dtype)
    shape = array.shape if length is None else (length, *array.shape[1:])
    aligned = aligned_empty(shape, dtype)
    aligned[: len(array)], aligned[len(array) :] = array, 0
    # On a CPU, a compiled call takes a small array sooner than `device_put` does.
    as_it_is = on_cpu() and array.size <= block_entries()
    return aligned if as_it_is else jax.device_put(aligned)
