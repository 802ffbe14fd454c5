"""One X, and the design matrices made of it: each once, and shared by every fit to that X."""

import functools
from typing import Any

import jax
import numpy as np

from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.dense import on_device, typical_row
from jaxreg.matrices.host import HostMatrix, host_matrix
from jaxreg.matrices.placing import design_matrix, within_reach
from jaxreg.matrices.remote import Remote, evenly_spread
from jaxreg.matrices.sharded import Sharded
from jaxreg.matrices.streamed import Streamed
from jaxreg.runtime.checks import is_sparse
from jaxreg.runtime.devices import on_cpu
from jaxreg.runtime.padding import padded, rounded_size
from jaxreg.runtime.precision import eagerly, is_traced, under_transformation

# Between these sizes, padding a table costs less than compiling for it.
_LEAST_PADDED_ROWS = 32
_MOST_PADDED_ROWS = 16_384
_MOST_PADDED_ENTRIES = 2**19
# What a sample may hold of an X that is too large for memory.
_MOST_STREAMED_ENTRIES = 2**25


class Storage:
    """`row_work` is how many numbers a pass holds for each row, besides the row."""

    def __init__(self, X: Any, weights: Any, intercept: bool, row_work: int) -> None:
        self._X, self._intercept, self._row_work = X, intercept, row_work
        self._weights = None if is_traced(weights) else weights
        self._is_traced = is_traced(X) or is_traced(weights)
        self._matrices: dict[tuple[Any, ...], DesignMatrix] = {}

    @property
    def most_sampled_entries(self) -> float:
        """A sample's rows are dense and in memory."""
        if is_sparse(self._X):
            return 0
        return _MOST_STREAMED_ENTRIES if isinstance(self._X, Streamed) else np.inf

    def pilot(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of a few well-spread rows, and those rows."""
        if isinstance(self._X, Remote):
            return self._X.pilot_rows(), self._X.pilot
        return (picks := evenly_spread(len(self._X))), self._X[picks]

    def padded_rows(self) -> int | None:
        """For a small X in memory, a length to pad to, so that tables share compiled programs."""
        X = self._X
        rows = max(rounded_size(X.shape[0]), _LEAST_PADDED_ROWS)
        small = rows <= _MOST_PADDED_ROWS and rows * X.shape[1] <= _MOST_PADDED_ENTRIES
        return rows if small and isinstance(X, np.ndarray) and not under_transformation() else None

    def matrix(
        self, dtype: np.dtype, centre: bool, to_compile: bool, length: int | None = None
    ) -> DesignMatrix:
        """X for NumPy's passes, unless it lies on a device or is wanted `to_compile`."""
        traced = under_transformation()
        key = dtype, centre and self._intercept, to_compile, length, traced and is_sparse(self._X)
        if key in self._matrices:
            return self._matrices[key]
        X = self._X if traced else self._within_reach
        # Beside an accelerator, a stream is read for that.
        on_host = not (to_compile or isinstance(X, Sharded))
        on_host &= not isinstance(X, Streamed) or on_cpu()
        with eagerly():  # what is kept must not belong to a caller's trace
            origin = self._centre(dtype) if key[1] else np.zeros(X.shape[1], dtype)
            if on_host:
                matrix: DesignMatrix = self._on_host(X, origin)
            else:
                X = X if length is None else self._padded(self._X, length)
                matrix = self._to_compile(X, origin, by_scipy=on_cpu() and not traced)
        if not self._is_traced:
            self._matrices[key] = matrix
        return matrix

    def beside(self, matrix: DesignMatrix, values: Any, dtype: np.dtype) -> Any:
        """A user's values for the rows, laid out as those of `matrix` are."""
        if values is None or matrix.on_host:
            return None if values is None else np.asarray(values, dtype)
        if isinstance(self._X, Sharded):
            values = self._X.padded_alike(values)
        elif matrix.rows > len(values):
            values = self._padded(values, matrix.rows)
        return on_device(values, jax.dtypes.canonicalize_dtype(dtype))

    def weights_beside(self, matrix: DesignMatrix, weights: Any, dtype: np.dtype) -> Any:
        """`beside`, with no weight for any row of padding."""
        X = self._X
        if matrix.rows == X.shape[0]:
            return self.beside(matrix, weights, dtype)
        if not isinstance(X, Sharded):
            return padded(np.ones(len(X)) if weights is None else weights, matrix.rows).astype(
                dtype
            )
        present = X.partition.place(np.ones(sum(X.partition.own_counts), dtype), 0)
        return present if weights is None else self.beside(matrix, weights, dtype) * present

    @functools.cached_property
    def _within_reach(self) -> Any:
        return within_reach(self._X)

    def _centre(self, dtype: np.dtype) -> np.ndarray:
        if not is_sparse(self._X):
            return typical_row(self._X, self._weights).astype(dtype)
        from jaxreg.matrices.host_sparse import typical_sparse_row  # SciPy's part is slow to import

        return typical_sparse_row(self._X, self._weights).astype(dtype)

    def _on_host(self, X: Any, centre: np.ndarray) -> HostMatrix:
        if is_sparse(X):
            from jaxreg.matrices.host_sparse import host_sparse_matrix

            return host_sparse_matrix(X, centre, self._intercept, self._row_work)
        if isinstance(X, Streamed) and X.shape[1]:
            # One reader goes through the file in order.
            length = X.rows_at_once(self._row_work)
            return HostMatrix(centre, self._intercept, X, length, centre, most_threads=1)
        X = X if X.shape[1] else np.empty(X.shape)
        return host_matrix(X, centre, self._intercept, self._row_work)

    def _to_compile(self, X: Any, centre: Any, by_scipy: bool) -> DesignMatrix:
        if not is_sparse(X):
            return design_matrix(X, centre, self._intercept, self._row_work)
        from jaxreg.matrices.sparse import sparse_matrix

        return sparse_matrix(X, centre, self._intercept, by_scipy)

    def _padded(self, array: np.ndarray, length: int) -> np.ndarray:
        """Padding repeats a row that counts, on which the model is sure to be defined."""
        return padded(array, length, array[0 if self._weights is None else self._weights.argmax()])
