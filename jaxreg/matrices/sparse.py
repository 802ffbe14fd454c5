"""Sparse X inside a compiled program, never made dense as a whole.

On a CPU the products are SciPy's, which are several times faster than XLA's. Elsewhere, and inside
a caller's transformation, they are gathers and sums by segment.
"""

import operator
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.buffer_callback import buffer_callback

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.blocked import rows_per_block
from jaxreg.matrices.dense import on_device
from jaxreg.matrices.host_sparse import centred_csr, csr_rows, shares_of
from jaxreg.runtime.padding import rounded_size
from jaxreg.runtime.struct import Struct
from jaxreg.runtime.threads import in_shares

Product = Callable[[Any, np.ndarray, slice], np.ndarray]


def _times(X: Any, columns: np.ndarray, _: slice) -> np.ndarray:
    return X @ columns


def _transposed_times(X: Any, per_row: np.ndarray, rows: slice) -> np.ndarray:
    return X.T @ per_row[rows]


def _gram(X: Any, per_row: np.ndarray, rows: slice) -> np.ndarray:
    return (X.T @ X.multiply(per_row[rows, None])).toarray()


class Compressed(Struct):
    """Compressed sparse rows. Entries past the last row's end are padding, and zero."""

    values: jax.Array
    columns: jax.Array
    starts: jax.Array
    width: int
    longest_row: int
    by_scipy: bool

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def times(self, columns: jax.Array) -> jax.Array:
        if self.by_scipy:
            return self.in_scipy(_times, columns, (self.height, *columns.shape[1:]))
        terms = (columns[self.columns].T * self.values).T
        return jax.ops.segment_sum(terms, self.entry_rows(), self.height, indices_are_sorted=True)

    def transposed_times(self, per_row: jax.Array) -> jax.Array:
        if self.by_scipy:
            return self.in_scipy(_transposed_times, per_row, (self.width, *per_row.shape[1:]))
        terms = (per_row[self.entry_rows()].T * self.values).T
        return jax.ops.segment_sum(terms, self.columns, self.width)

    def dense_rows(self, indices: jax.Array) -> jax.Array:
        places = self.starts[indices, None] + jnp.arange(self.longest_row, dtype=self.starts.dtype)
        values = jnp.where(places < self.starts[indices + 1, None], self.values[places], 0)
        empty = jnp.zeros((len(indices), self.width), values.dtype)
        return empty.at[jnp.arange(len(indices))[:, None], self.columns[places]].add(values)

    def entry_rows(self) -> jax.Array:
        return jnp.cumsum(jnp.zeros_like(self.columns).at[self.starts[1:-1]].add(1, mode="drop"))

    def in_scipy(self, product: Product, operand: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        width = self.width

        def call(_: Any, out: Any, *buffers: Any) -> None:
            values, columns, starts, operand = map(np.asarray, buffers)

            def of_share(first: int, end: int) -> np.ndarray:
                rows = slice(first, end)
                return product(csr_rows(values, columns, starts, width, rows), operand, rows)

            parts = in_shares(of_share, len(starts) - 1, shares_of(int(starts[-1])))
            np.asarray(out)[...] = np.concatenate(parts) if product is _times else sum(parts)

        result = jax.ShapeDtypeStruct(shape, operand.dtype)
        callback = buffer_callback(call, result, vmap_method="sequential")
        return callback(self.values, self.columns, self.starts, operand)


class SparseBlock(Block):
    """All the rows, stored as `Compressed`."""

    def features_times(self, columns: jax.Array) -> jax.Array:
        return self.stored.times(columns)

    def times_features(self, per_row: jax.Array) -> jax.Array:
        return self.stored.transposed_times(per_row).T

    def gram(self, per_row: jax.Array) -> jax.Array:
        width = self.stored.width
        if not self.stored.by_scipy:
            centre = jnp.zeros(width, per_row.dtype)
            return _DenseBlocks(centre, self.intercept, self.stored).total(Block.gram, per_row)
        gram = self.stored.in_scipy(_gram, per_row, (width, width))
        if not self.intercept:
            return gram
        sums = self.transposed_times(per_row)
        return jnp.block([[gram, sums[:-1, None]], [sums[None]]])

    def mapped(self, function: Callable[[jax.Array], jax.Array]) -> Self:
        return self.replace(stored=self.stored.replace(values=function(self.stored.values)))


class SparseMatrix(DesignMatrix):
    """Only full columns have a centre, and they are stored with it subtracted."""

    stored: Compressed

    @property
    def rows(self) -> int:
        return self.stored.height

    @property
    def entries(self) -> int:
        return len(self.stored.values)

    def take(self, indices: jax.Array) -> jax.Array:
        return self.stored.dense_rows(indices) + self.centre

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        return visit(SparseBlock(self.stored, self.intercept), per_row)

    def in_dense_blocks(self) -> DesignMatrix:
        return _DenseBlocks(self.centre, self.intercept, self.stored)


class _DenseBlocks(DesignMatrix):
    """Sparse rows, made dense a few at a time. It gives summaries, and no results for rows."""

    stored: Compressed

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        height = self.stored.height
        size = min(rows_per_block(self.stored.width), height)
        first = height % size or size

        def summary(indices: jax.Array) -> Any:
            block = Block(self.stored.dense_rows(indices), self.intercept)
            return visit(block, jax.tree.map(lambda column: column[indices], per_row))[0]

        def add_block(index: jax.Array, total: Any) -> Any:
            return jax.tree.map(combine, total, summary(first + index * size + jnp.arange(size)))

        blocks = (height - first) // size
        return lax.fori_loop(0, blocks, add_block, summary(jnp.arange(first))), None


def sparse_matrix(X: Any, centre: np.ndarray, intercept: bool, by_scipy: bool) -> SparseMatrix:
    """The design matrix of a CSR array. Work is done in `centre`'s type."""
    X, dtype = centred_csr(X, centre), centre.dtype
    entries = rounded_size(X.nnz, steps=8)
    stored = Compressed(
        on_device(X.data, dtype, entries),
        on_device(X.indices, X.indices.dtype, entries),
        on_device(X.indptr, X.indices.dtype),
        X.shape[1],
        min(rounded_size(np.diff(X.indptr).max()), X.shape[1]),
        by_scipy,
    )
    return SparseMatrix(centre, intercept, stored)
