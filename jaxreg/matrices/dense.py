"""Dense X, read in cache-sized blocks straight from the user's memory.

JAX shares NumPy's memory only from a 64-byte boundary, and a large array never starts on one. A
copy costs as much as a dozen gradients. So JAX is given the array from its first boundary on, and
only a few rows at each end are copied.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.runtime.precision import is_traced

_ALIGNMENT = 64
_BLOCK_ENTRIES = 2**19
# Fewer rows than this would make adding up the blocks' Gram matrices cost more than forming them.
_LEAST_BLOCK_ROWS = 1024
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


class BlockedMatrix(DesignMatrix):
    """Equal blocks in shared memory, and `ends`: a copy of the rows before and after them."""

    shared: jax.Array
    skipped: jax.Array  # entries of X before `shared`; a leaf, so alignment never recompiles
    ends: jax.Array
    first_row: int
    block_rows: int
    blocks: int

    @property
    def rows(self) -> int:
        return len(self.ends) + self.blocks * self.block_rows

    def read(self, start: jax.Array, count: int) -> jax.Array:
        """Rows from `start` on, as stored. They must lie between the ends."""
        raise NotImplementedError

    def take(self, indices: jax.Array) -> jax.Array:
        between = self.blocks * self.block_rows
        inner = jnp.clip(indices, self.first_row, self.first_row + between - 1)
        shared = jax.vmap(lambda row: self.read(row, 1)[0])(inner)
        ends = self.ends[jnp.where(indices > inner, indices - between, indices)]
        return jnp.where((indices == inner)[:, None], shared, ends).astype(self.centre.dtype)

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        head, tail = self.first_row, self.first_row + self.blocks * self.block_rows

        def visit_stored(stored: jax.Array, rows: Any) -> tuple[Any, Any]:
            return visit(
                Block(stored.astype(self.centre.dtype) - self.centre, self.intercept), rows
            )

        def at_ends(column: jax.Array) -> jax.Array:
            return jnp.concatenate([column[:head], column[tail:]])

        def spread(ends: jax.Array) -> jax.Array:
            gap = jnp.zeros((tail - head, *ends.shape[1:]), ends.dtype)
            return jnp.concatenate([ends[:head], gap, ends[head:]])

        def add_block(index: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            start = head + index * self.block_rows
            rows = jax.tree.map(
                lambda c: lax.dynamic_slice_in_dim(c, start, self.block_rows), per_row
            )
            summary, results = visit_stored(self.read(start, self.block_rows), rows)
            return jax.tree.map(combine, carry[0], summary), jax.tree.map(
                lambda all_rows, new: lax.dynamic_update_slice_in_dim(all_rows, new, start, 0),
                carry[1],
                results,
            )

        summary, results = visit_stored(self.ends, jax.tree.map(at_ends, per_row))
        return lax.fori_loop(0, self.blocks, add_block, (summary, jax.tree.map(spread, results)))


class RowMajorMatrix(BlockedMatrix):
    def read(self, start: jax.Array, count: int) -> jax.Array:
        width = len(self.centre)
        begin = start * width - self.skipped
        return lax.dynamic_slice_in_dim(self.shared, begin, count * width).reshape(count, width)


class ColumnMajorMatrix(BlockedMatrix):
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
    margin = _ALIGNMENT // X.itemsize
    blocks = math.ceil(rows / block_rows)
    block_rows = (rows - 2 * margin) // blocks
    ends = np.concatenate([X[:margin], X[margin + blocks * block_rows :]])
    entries = X.ravel(order="K")
    skipped = _entries_to_boundary(entries)
    layout = (jax.device_put(np.int32(skipped)), jax.device_put(ends), margin, block_rows, blocks)
    if X.flags.c_contiguous:
        shared = entries[skipped : skipped + X.size - margin]
        return RowMajorMatrix(centre, intercept, jax.device_put(shared), *layout)
    shared = entries[skipped : skipped + X.size - rows].reshape(width - 1, rows)
    last_column = on_device(X[:, -1], X.dtype)
    return ColumnMajorMatrix(centre, intercept, jax.device_put(shared), *layout, last_column)


def rows_per_block(width: int) -> int:
    return max(_BLOCK_ENTRIES // max(width, 1), _LEAST_BLOCK_ROWS)


def typical_row(X: Any, weights: np.ndarray | None) -> Any:
    """Column medians of a few evenly spread rows: a centre that no outlier can move far.

    Each is a value from its column, so a constant column centres to exactly zero.
    """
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
    if is_traced(array):
        return array.astype(dtype)
    shape = array.shape if length is None else (length, *array.shape[1:])
    buffer = np.empty(math.prod(shape) + _ALIGNMENT, dtype)
    aligned = buffer[_entries_to_boundary(buffer) :][: math.prod(shape)].reshape(shape)
    aligned[: len(array)], aligned[len(array) :] = array, 0
    # On a CPU, a compiled call takes a small array sooner than `device_put` does.
    as_it_is = array.size <= _BLOCK_ENTRIES and jax.default_backend() == "cpu"
    return aligned if as_it_is else jax.device_put(aligned)


def _entries_to_boundary(array: np.ndarray) -> int:
    return -array.ctypes.data % _ALIGNMENT // array.itemsize
