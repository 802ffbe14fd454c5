"""X in NumPy's memory or in a file, read by BLAS in blocks. Nothing here is compiled."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import jax
import numpy as np

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.blas import along_rows, over_rows, weighted_products
from jaxreg.runtime.padding import power_within
from jaxreg.runtime.threads import CORES, in_shares

# A block stays in the cache between X·w and r·X, yet is long enough to hide Python's share.
_BLOCK_ENTRIES = 2**21
_LEAST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 1024, 2**14
# Up to these sizes, a copy of X and the products of its columns are worth keeping.
_MOST_COPIED, _MOST_PRODUCTS = 2**19, 2**23
# And so are the loss's terms, which several passes at one point then share.
_MOST_REMEMBERED = 2**21
# Centring by algebra loses the digits of a column's distance from zero, in units of its spread.
_MOST_OFFSET = 256


class HostBlock(Block):
    """`stored` rows, from which `shift` has yet to be subtracted, unless it is None."""

    shift: np.ndarray | None = None

    def times(self, vector: np.ndarray) -> np.ndarray:
        if not self.intercept:
            return along_rows(self.stored, vector.T)
        slopes, level = vector[..., :-1], vector[..., -1]
        product = along_rows(self.stored, slopes.T)
        product += level if self.shift is None else level - slopes @ self.shift
        return product

    def times_features(self, per_row: np.ndarray) -> np.ndarray:
        return over_rows(per_row, self.stored)

    def transposed_times(self, per_row: np.ndarray) -> np.ndarray:
        product = super().transposed_times(per_row)
        if self.shift is not None:
            product[..., :-1] -= product[..., -1:] * self.shift
        return product

    @property
    def features(self) -> np.ndarray:
        return self.stored if self.shift is None else self.stored - self.shift

    def mapped(self, function: Callable[[Any], Any]) -> Block:
        return HostBlock(function(self.features), self.intercept)

    def gram(self, per_row: np.ndarray) -> np.ndarray:
        square, sums = weighted_products(self.features, per_row, self.intercept)
        if not self.intercept:
            return square
        gram = np.empty((len(square) + 1,) * 2, square.dtype)
        gram[:-1, :-1], gram[-1, :-1], gram[:-1, -1], gram[-1, -1] = (
            square,
            sums,
            sums,
            per_row.sum(),
        )
        return gram


class WholeBlock(HostBlock):
    """All of a small X, centred, with its column of ones. It keeps what later passes can reuse."""

    def times(self, vector: np.ndarray) -> np.ndarray:
        return (vector @ self.stored.T).T

    def transposed_times(self, per_row: np.ndarray) -> np.ndarray:
        return per_row.T @ self.stored

    @property
    def features(self) -> np.ndarray:
        return self.stored[:, : self.stored.shape[1] - self.intercept]

    def dense(self) -> np.ndarray:
        return self.stored

    def squared(self) -> Block:
        return WholeBlock(self.stored**2, self.intercept)

    def gram(self, per_row: np.ndarray) -> np.ndarray:
        return weighted_products(self.stored, per_row, with_sums=False)[0]

    def grams(self, per_row: np.ndarray) -> np.ndarray:
        if self.stored.size * self.stored.shape[1] > 2 * _MOST_PRODUCTS:
            return super().grams(per_row)
        products, places = self._pairs
        return (per_row @ products.T).take(places, axis=1)

    @functools.cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The product of each pair of columns, and where in XᵀRX each belongs."""
        columns, count = self.stored.T, self.stored.shape[1]
        products = np.empty((count * (count + 1) // 2, len(self.stored)), columns.dtype)
        places, start = np.empty((count, count), int), 0
        for j in range(count):
            np.multiply(columns[j], columns[j:], out=products[start : start + count - j])
            places[j, j:] = places[j:, j] = np.arange(start, start + count - j)
            start += count - j
        return products, places


class HostMatrix(DesignMatrix):
    """Each core takes an equal share of the blocks, so the sums do not depend on timing."""

    #: Anything whose slices are rows: an array, or a stream.
    X: Any
    block_rows: int
    #: What is yet to be subtracted from X; None if nothing is.
    shift: np.ndarray | None = None
    #: Whether products take `shift` off their results, which saves writing each block.
    by_algebra: bool = False
    most_threads: int = CORES

    on_host: ClassVar[bool] = True

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    def take(self, indices: np.ndarray) -> np.ndarray:
        rows = self.X[indices].astype(self.centre.dtype, copy=False)
        return rows + self.centre if self.shift is None and self.centre.any() else rows

    def uncentred(self) -> Self:
        return self.replace(centre=0 * self.centre, shift=None)

    def precisely(self) -> Self:
        return self.replace(by_algebra=False) if self.by_algebra else self

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        if self.rows <= self.block_rows:
            return visit(self._only_block, per_row)
        columns, structure = jax.tree.flatten(per_row)
        merged = functools.partial(jax.tree.map, combine)

        def sliced(rows: slice) -> Any:
            return jax.tree.unflatten(structure, [column[rows] for column in columns])

        def of_share(first: int, end: int) -> tuple[Any, list[Any]]:
            total, results = None, list[Any]()
            for rows, block in self._blocks(first, end):
                own = block.recall(type(per_row), functools.partial(sliced, rows), per_row)
                summary, result = visit(block, own)
                total = merged(total, summary) if results else summary
                results.append(result)
            return total, results

        count = -(-self.rows // self.block_rows)
        totals, results = zip(*in_shares(of_share, count, self.most_threads), strict=True)
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *itertools.chain(*results))
        return functools.reduce(merged, totals), joined

    def _blocks(self, first: int, end: int) -> Iterator[tuple[slice, Block]]:
        for start in range(first * self.block_rows, end * self.block_rows, self.block_rows):
            rows = slice(start, start + self.block_rows)
            yield rows, self._block(self.X[rows])

    def _block(self, stored: Any) -> Block:
        if self.shift is not None and not self.by_algebra:
            return HostBlock(
                np.subtract(stored, self.shift, dtype=self.shift.dtype), self.intercept
            )
        if stored.dtype != self.centre.dtype or stored.itemsize not in stored.strides:
            stored = stored.astype(self.centre.dtype, order="C")  # as BLAS needs it
        return HostBlock(stored, self.intercept, self.shift)

    @functools.cached_property
    def _only_block(self) -> Block:
        stored = self.X[: self.block_rows]
        if self.entries > _MOST_COPIED:
            return self._block(stored).remembering()
        whole = np.empty((self.rows, self.columns), self.centre.dtype, order="F")
        whole[:, : len(self.centre)], whole[:, len(self.centre) :] = stored, 1
        if self.shift is not None:
            whole[:, : len(self.centre)] -= self.shift
        return WholeBlock(whole, self.intercept).remembering()


class KeptMatrix(HostMatrix):
    """One whose blocks are made once, since they copy nothing."""

    #: As for `host_matrix`.
    row_work: int = 1

    def _blocks(self, first: int, end: int) -> Iterator[tuple[slice, Block]]:
        return iter(self._parts[first:end])

    def _block_of(self, rows: slice) -> Block:
        return self._block(self.X[rows])

    @functools.cached_property
    def _parts(self) -> list[tuple[slice, Block]]:
        starts = range(0, self.rows, self.block_rows)
        slices = [slice(start, min(start + self.block_rows, self.rows)) for start in starts]
        blocks = map(self._block_of, slices)
        if self.rows * self.row_work <= _MOST_REMEMBERED:
            blocks = map(Block.remembering, blocks)
        return list(zip(slices, blocks, strict=True))


def host_matrix(X: np.ndarray, centre: np.ndarray, intercept: bool, row_work: int) -> HostMatrix:
    """Work is done in `centre`'s type. A pass holds `row_work` numbers for each row, besides it."""
    length = block_length(len(X), X.shape[1], row_work)
    if not centre.any() or length >= len(X):
        return HostMatrix(centre, intercept, X, length, centre if centre.any() else None)
    # A few hundred rows tell a spread well enough.
    pilot = X[:: -(-len(X) // 256)] - centre
    offsets = np.abs(centre) / np.abs(pilot).mean(axis=0)
    if np.mean(offsets**2) < 0.1 and offsets.max() < 1:  # too near zero to cost a digit
        return HostMatrix(0 * centre, intercept, X, length)
    by_algebra = centre.dtype == np.float64 and not np.any(offsets > _MOST_OFFSET)
    return HostMatrix(centre, intercept, X, length, centre, by_algebra)


def centred_rows(rows: np.ndarray, like: DesignMatrix, row_work: int = 1) -> HostMatrix:
    """A matrix of `rows`, which it takes over, with the centre of `like`."""
    if like.centre.any():
        rows -= like.centre
    length = block_length(len(rows), rows.shape[1], row_work)
    return KeptMatrix(like.centre, like.intercept, rows, length, row_work=row_work)


def block_length(rows: int, width: int, row_work: int = 1) -> int:
    """The length of equal blocks, of which every core has as many."""
    if rows * max(width, 16 * row_work) <= _MOST_COPIED:  # too little to share between threads
        return rows
    most = min(max(_BLOCK_ENTRIES // max(width, 1), _LEAST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
    # The loss's buffers have such a length too, so little of them is padding.
    most = power_within(min(most, _BLOCK_ENTRIES // row_work))
    return rows if rows <= most else -(-rows // (CORES * -(-rows // (CORES * most))))
