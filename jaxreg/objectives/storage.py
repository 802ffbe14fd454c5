"""A problem's data as JAX reads it: made once, and shared by every fit to the same X."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.dense import on_device, typical_row
from jaxreg.matrices.placing import design_matrix, within_reach
from jaxreg.matrices.sharded import Sharded
from jaxreg.objectives.data import Data
from jaxreg.objectives.rows import RowFunction, Rows
from jaxreg.runtime.checks import is_sparse
from jaxreg.runtime.devices import on_cpu
from jaxreg.runtime.padding import padded, rounded_size
from jaxreg.runtime.precision import eagerly, is_traced, under_transformation

_LEAST_PADDED_ROWS = 128
_MOST_PADDED_ROWS = 16_384
_MOST_PADDED_ENTRIES = 2**19


class Storage:
    """Design matrices for one X.

    A padded one repeats a row, with zero weight, up to one of a few sizes. Then small tables of
    any length share their compiled programs.
    """

    def __init__(self, data: Data, intercept: bool, loss: RowFunction) -> None:
        self._data, self._intercept, self._loss = data, intercept, loss
        self._matrices: dict[tuple[Any, ...], DesignMatrix] = {}

    def padded_rows(self) -> int | None:
        """The number of rows after padding; None unless X is in memory, and small."""
        X, rows = self._data.X, max(rounded_size(self._data.rows), _LEAST_PADDED_ROWS)
        small = rows <= _MOST_PADDED_ROWS and rows * X.shape[1] <= _MOST_PADDED_ENTRIES
        return rows if small and self._data.is_in_memory() and not under_transformation() else None

    def matrix(self, dtype: np.dtype, length: int | None, centre: bool) -> DesignMatrix:
        by_scipy = on_cpu() and not under_transformation()
        key = dtype, length, by_scipy and is_sparse(self._data.X), centre
        if key in self._matrices:
            return self._matrices[key]
        X = self._data.X if under_transformation() else self._within_reach
        with eagerly():  # what is kept must not belong to a caller's trace
            matrix = self._new_matrix(X, dtype, length, centre and self._intercept, by_scipy)
        if not self._data.is_traced():
            self._matrices[key] = matrix
        return matrix

    def rows(self, data: Data, dtype: np.dtype, length: int | None) -> Rows:
        """`data` may differ from the stored rows in its weights."""
        if length is not None:
            weights = np.ones(data.rows) if data.weights is None else data.weights
            y, offset = (a if a is None else self._padded(a, length) for a in (data.y, data.offset))
            data = data._replace(y=y, offset=offset, weights=padded(weights, length))
        with eagerly():
            return device_rows(data, self._loss, dtype)

    @functools.cached_property
    def _within_reach(self) -> Any:
        return within_reach(self._data.X)

    def _new_matrix(
        self, X: Any, dtype: np.dtype, length: int | None, centre: bool, by_scipy: bool
    ) -> DesignMatrix:
        weights = None if is_traced(self._data.weights) else self._data.weights
        origin = np.zeros(X.shape[1], dtype)
        if is_sparse(X):
            from jaxreg.matrices import sparse  # SciPy's part is slow to import

            origin = sparse.typical_sparse_row(X, weights).astype(dtype) if centre else origin
            return sparse.sparse_matrix(X, origin, self._intercept, by_scipy)
        origin = typical_row(self._data.X, weights).astype(dtype) if centre else origin
        X = X if length is None else self._padded(self._data.X, length)
        return design_matrix(X, origin, self._intercept, self._loss.width**2)

    def _padded(self, array: np.ndarray, length: int) -> np.ndarray:
        weights = self._data.weights
        return padded(array, length, array[0 if weights is None else weights.argmax()])


def device_rows(data: Data, loss: RowFunction, dtype: np.dtype) -> Rows:
    y, weights, offset = data.y, data.weights, data.offset
    if isinstance(data.X, Sharded):
        y, weights, offset = _laid_out(data.X, y, weights, offset)
    # Whole numbers stay whole where they may be classes, for a loss that indexes by them.
    indexes = not loss.is_scalar and y.dtype.kind in "iu"
    targets = on_device(y, jax.dtypes.canonicalize_dtype(np.int64) if indexes else dtype)
    if offset is not None and not loss.is_scalar:
        library = jnp if isinstance(offset, jax.Array) else np
        offset = library.broadcast_to(offset.reshape(len(y), -1), (len(y), loss.outputs or 1))
        offset = library.pad(offset, ((0, 0), (0, loss.extras)))
    return Rows(targets, *(a if a is None else on_device(a, dtype) for a in (weights, offset)))


def _laid_out(X: Sharded, *per_row: Any) -> tuple[Any, Any, Any]:
    y, weights, offset = (a if a is None else X.padded_alike(a) for a in per_row)
    if X.partition.is_padded:
        present = X.partition.place(np.ones(sum(X.partition.own_counts), bool), False)
        weights = present if weights is None else weights * present
    return y, weights, offset
