"""Sparse X on the host, where SciPy does the products."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse

from jaxreg.matrices.base import MOST_HEAVY_COLUMNS, Block, DesignMatrix
from jaxreg.matrices.dense import typical_row
from jaxreg.matrices.host import HostBlock, HostMatrix, KeptMatrix, block_length
from jaxreg.runtime.threads import CORES

# A smaller share would take less time than handing it to a thread.
_LEAST_SHARE = 100_000
# Copying some rows takes a few products' time, so it must make the others clearly faster.
_MOST_KEPT = 0.7
# Bounds what a block holds for its rows, when each has many outputs.
_MOST_ROW_ENTRIES = 2**21


class _SciPyBlock(Block):
    @functools.cached_property
    def _transposed(self) -> Any:
        return self.stored.T  # which checks the whole matrix, so once is enough

    def times_features(self, per_row: np.ndarray) -> np.ndarray:
        return (self._transposed @ per_row).T

    def gram(self, per_row: np.ndarray) -> np.ndarray:
        X, per_row = self.stored, per_row.astype(self.stored.dtype)
        weighted = _with_values(X, X.data * np.repeat(per_row, np.diff(X.indptr)))
        square = (self._by_columns @ weighted).toarray()
        if not self.intercept:
            return square
        sums = self.transposed_times(per_row)
        return np.block([[square, sums[:-1, None]], [sums[None]]])

    @functools.cached_property
    def _by_columns(self) -> Any:
        return self._transposed.tocsr()

    def mapped(self, function: Callable[[Any], Any]) -> Block:
        return _SciPyBlock(_with_values(self.stored, function(self.stored.data)), self.intercept)

    def in_units(self, units: np.ndarray, kept: np.ndarray) -> Block:
        ones = scipy.sparse.csr_array(np.ones((len(kept), int(self.intercept))))
        X = scipy.sparse.hstack([self.stored, ones], "csr")
        values = np.where(np.repeat(kept, np.diff(X.indptr)), X.data, 0) / units[X.indices]
        return _SciPyBlock(_with_values(X, values), intercept=False)

    def squared(self) -> Block:
        return self._squared

    @functools.cached_property
    def _squared(self) -> Block:
        return self.mapped(np.square)

    def column_maxima(self, chosen: np.ndarray) -> np.ndarray:
        if not chosen.any():
            return np.full(self.stored.shape[1], -np.inf)
        return self.stored[chosen].max(axis=0).toarray().ravel()


class HostSparseMatrix(KeptMatrix):
    """Only mostly filled columns have a centre, and they are stored with it subtracted."""

    #: X as the user has it.
    source: Any = None

    @property
    def entries(self) -> int:
        return self.X.nnz

    def heavy_columns(self) -> np.ndarray:
        return self._heavy_columns

    @functools.cached_property
    def _heavy_columns(self) -> np.ndarray:
        heavy = np.append(_mostly_filled(self.source), np.arange(len(self.centre), self.columns))
        return heavy[-MOST_HEAVY_COLUMNS:]

    def take(self, indices: np.ndarray) -> np.ndarray:
        return self.source[indices].toarray().astype(self.centre.dtype, copy=False)

    def uncentred(self) -> Self:
        return self.replace(centre=0 * self.centre, X=self.source)

    def thinned(self, matters: Callable[[], Any], per_row: Any) -> tuple[DesignMatrix, Any]:
        kept = np.flatnonzero(matters())
        entries = np.diff(self.X.indptr)[kept].sum()
        if not 0 < entries < _MOST_KEPT * self.entries:
            return self, per_row
        length = -(-len(kept) // shares_of(entries))
        return self.replace(X=self.X[kept], block_rows=length, source=None), per_row[kept]

    def in_dense_blocks(self) -> DesignMatrix:
        length = block_length(self.rows, self.columns, row_work=-(-self.columns // 8))
        return _MadeDense(self.centre, self.intercept, self.X, length)

    def _block_of(self, rows: slice) -> Block:
        X = self.X
        return _SciPyBlock(csr_rows(X.data, X.indices, X.indptr, X.shape[1], rows), self.intercept)

    @functools.cached_property
    def _only_block(self) -> Block:
        return self._parts[0][1]


class _MadeDense(HostMatrix):
    def _block(self, stored: Any) -> Block:
        return HostBlock(stored.toarray().astype(self.centre.dtype, copy=False), self.intercept)

    @functools.cached_property
    def _only_block(self) -> Block:
        return self._block(self.X)


def host_sparse_matrix(X: Any, centre: np.ndarray, intercept: bool, row_work: int) -> HostMatrix:
    blocks = max(shares_of(X.nnz), X.shape[0] * row_work // _MOST_ROW_ENTRIES)
    stored = centred_csr(X, centre).astype(centre.dtype, copy=False)
    length = -(-X.shape[0] // blocks)
    return HostSparseMatrix(centre, intercept, stored, length, row_work=row_work, source=X)


def shares_of(entries: int) -> int:
    return min(max(entries // _LEAST_SHARE, 1), CORES)


def typical_sparse_row(X: Any, weights: Any) -> np.ndarray:
    """`typical_row` in mostly filled columns, whose entries centring at most doubles."""
    centre = np.zeros(X.shape[1])
    if len(full := _mostly_filled(X)):
        centre[full] = typical_row(X[:, full].toarray(), weights)
    return centre


def centred_csr(X: Any, centre: np.ndarray) -> Any:
    if not centre.any():
        return X
    ones = scipy.sparse.csr_array(np.ones((X.shape[0], 1)))
    return X - ones @ scipy.sparse.csr_array(centre[None])


def csr_rows(values: Any, columns: Any, starts: Any, width: int, rows: slice) -> Any:
    """Consecutive rows of a CSR matrix with these arrays, with no copy of its entries."""
    starts = starts[rows.start : rows.stop + 1]
    # The constructor copies what it sees as a view of a much larger array.
    values, columns = (np.asarray(a[starts[0] : starts[-1]].data) for a in (values, columns))
    return scipy.sparse.csr_array((values, columns, starts - starts[0]), (len(starts) - 1, width))


def _mostly_filled(X: Any) -> np.ndarray:
    """Judged from some evenly spread rows."""
    pilot = X[:: -(-X.shape[0] // 1024)]
    return np.flatnonzero(np.bincount(pilot.indices, minlength=X.shape[1]) > pilot.shape[0] / 2)


def _with_values(X: Any, values: np.ndarray) -> Any:
    return scipy.sparse.csr_array((values, X.indices, X.indptr), X.shape)
