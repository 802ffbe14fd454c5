"""Products with a block of rows, in the forms that BLAS is quickest at and that let threads run."""

from typing import Any

import numpy as np

# NumPy's `@` keeps Python's lock, and so stops the other threads, unless its result is larger.
_MOST_ENTRIES_UNDER_LOCK = 500
# Up to this many multiplications, OpenBLAS reads its operands in place. Past it, it first copies
# them, which takes as long as a product with a few vectors does.
_SMALL_PRODUCT, _FEW_VECTORS = 10**6, 32
# A piece stays in the nearest caches, and is worth a call to BLAS.
_MOST_PIECE_ROWS, _LEAST_PIECE_ROWS = 256, 64


def along_rows(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`rows @ columns`"""
    if not (length := _piece_length(rows, columns)):
        return rows @ columns
    pieces, rest = _in_pieces(rows, length)
    product = np.empty((len(rows), columns.shape[1]), np.result_type(rows, columns))
    of_pieces, of_rest = _in_pieces(product, length)
    np.matmul(pieces, np.ascontiguousarray(columns), out=of_pieces)
    np.matmul(rest, columns, out=of_rest)
    return product


def over_rows(left: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`left.T @ rows`"""
    length = 0 if left is rows else _piece_length(rows, left)
    if not length and rows.flags.forc:
        return np.dot(left.T, rows)
    # `dot` would copy a block of a column-major X. Products in pieces make a larger result.
    fewest = _MOST_ENTRIES_UNDER_LOCK // max(left[:1].size * rows.shape[1], 1) + 1
    length = length or max(len(rows) // fewest, 1)
    (lefts, left), (rights, right) = _in_pieces(left, length), _in_pieces(rows, length)
    rest = left.T @ right
    return (lefts.mT @ rights).sum(axis=0).reshape(rest.shape) + rest


def weighted_products(rows: np.ndarray, weights: np.ndarray, with_sums: bool) -> tuple[Any, Any]:
    """AᵀWA and Aᵀw in the weights' type. For weights of one sign, BLAS does half the work."""
    least, most, dtype = weights.min(), weights.max(), weights.dtype
    if least == most:
        rows = rows.astype(dtype, copy=False)
        square = most * over_rows(rows, rows)
    elif least < 0 < most:
        rows = rows.astype(dtype, copy=False)
        square = over_rows(rows * weights[:, None], rows)
    else:
        roots, sign = np.sqrt(np.abs(weights)), 1 if most > 0 else -1
        rows, weights = np.multiply(rows, roots[:, None], dtype=dtype), sign * roots
        square = sign * over_rows(rows, rows)
    return square, over_rows(weights, rows) if with_sums else None


def _piece_length(rows: np.ndarray, vectors: np.ndarray) -> int:
    """How many rows make a small product with several `vectors`; 0 if pieces would not pay."""
    if vectors.ndim == 1 or vectors.shape[1] > _FEW_VECTORS or not rows.flags.c_contiguous:
        return 0
    length = min(_SMALL_PRODUCT // max(rows.shape[1] * vectors.shape[1], 1), _MOST_PIECE_ROWS)
    return length if _LEAST_PIECE_ROWS <= length < len(rows) // 2 else 0


def _in_pieces(array: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of it: a stack of matrices with `length` rows, and the rows that are left."""
    count = len(array) // length
    return array[: count * length].reshape(count, length, array[:1].size), array[count * length :]
