"""Ridge regression's prediction for each row from all the others, for any l2, by one factorisation.

With hat matrix H, the left-out residual of row i is its ordinary residual over 1 − Hᵢᵢ.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxreg.matrices.features import dense_part, is_at_hand
from jaxreg.objectives.base import MAX_HESSIAN_SIZE
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows
from jaxreg.runtime.precision import full_precision

_BLOCK_ENTRIES = 2**19
_EPSILON = np.finfo(float).eps
_GRAM_ACCURACY = 1e-9

Blocks = Callable[[], Iterator[np.ndarray]]


def left_out_predictions(problem: Problem, l2: np.ndarray) -> np.ndarray:
    """z, with a row for each of X's and a column for each penalty."""
    data, (lowest, curvatures, _) = problem.data, _parabolas(problem)
    if not is_at_hand(data.X):
        raise ValueError(
            "Exact leave-one-out needs X in NumPy's memory; give cv a number of folds."
        )
    if min(data.X.shape) > MAX_HESSIAN_SIZE:
        raise ValueError(
            f"Exact leave-one-out is limited to {MAX_HESSIAN_SIZE:,} rows or as many columns; "
            "give cv a number of folds."
        )
    weights = curvatures if data.weights is None else curvatures * data.weights
    counted = slice(None) if weights.all() else weights > 0
    targets = lowest if data.offset is None else lowest - data.offset
    predictions = np.repeat(lowest[:, None], len(l2), axis=1)
    predictions[counted] -= _residuals(
        data.X[counted], targets[counted], weights[counted], l2, problem.intercept
    )
    return predictions


def left_out_losses(problem: Problem, l2: np.ndarray) -> np.ndarray:
    """The loss at each of `left_out_predictions`."""
    lowest, curvatures, least = (part[:, None] for part in _parabolas(problem))
    return least + curvatures / 2 * (left_out_predictions(problem, l2) - lowest) ** 2


@full_precision()
def _parabolas(problem: Problem) -> tuple[np.ndarray, ...]:
    """For each row, the z that it would choose, and its loss's curvature and value there."""
    if problem.model is None and problem.row_loss.is_scalar:
        rows = Rows(np.asarray(problem.data.y, float))
        loss = problem.row_loss.traced(rows.targets.dtype, rows.targets)
        _, slopes, curvatures = loss.terms(np.zeros(len(rows.targets)), rows)
        lowest = -slopes / curvatures.ravel()
        least, _, there = loss.terms(lowest, rows)
        # A declaration serves where the loss's operations do not show it, but is checked.
        if loss.is_quadratic or (problem.loss.quadratic and np.allclose(there, curvatures, atol=0)):
            return lowest, curvatures.ravel(), least
    raise ValueError(
        "Exact leave-one-out needs a linear model with one target and a quadratic loss; "
        "give cv a number of folds."
    )


def _residuals(
    X: Any, y: np.ndarray, weights: np.ndarray, l2: np.ndarray, intercept: bool
) -> np.ndarray:
    shares, roots = intercept * weights / weights.sum(), np.sqrt(weights)
    y = roots * (y - shares @ y)
    values, basis_blocks = _left_singular(X, shares, roots, l2.min())
    along: Any = sum(y[rows] @ basis for rows, basis in basis_blocks())
    unfitted = l2 / (values[:, None] + l2)  # the share of each direction that the penalty leaves
    spans_rows = len(values) + intercept >= len(y)
    residuals = np.empty((len(y), len(l2)))
    for rows, basis in basis_blocks():
        # What no direction reaches is kept apart, since it is exactly zero if they span the rows.
        beyond, room = y[rows] - basis @ along, 1 - shares[rows] - np.vecdot(basis, basis)
        beyond, room = (0 * beyond, 0 * room) if spans_rows else (beyond, room)
        with np.errstate(divide="ignore", invalid="ignore"):
            residuals[rows] = (beyond[:, None] + basis @ (along[:, None] * unfitted)) / (
                room[:, None] + basis**2 @ unfitted
            )
    return residuals / roots[:, None]


def _left_singular(
    X: Any, shares: np.ndarray, roots: np.ndarray, l2: float
) -> tuple[np.ndarray, Any]:
    """The squared singular values of the centred, weighted X, and its left vectors in blocks."""
    (height, width), centre = X.shape, shares @ X

    def part(rows: slice, columns: slice) -> np.ndarray:
        return (dense_part(X, rows, columns) - centre[columns]) * roots[rows, None]

    length, whole = (
        max(_BLOCK_ENTRIES // max(min(height, width), 1), min(height, width)),
        slice(None),
    )
    pieces = [slice(at, at + length) for at in range(0, max(height, width), length)]
    if width > height:
        values, vectors = _spectrum(lambda: (part(whole, piece).T for piece in pieces), 0)
        return values, lambda: [(whole, vectors)]
    values, vectors = _spectrum(lambda: (part(piece, whole) for piece in pieces), l2)
    return values, lambda: (
        (piece, part(piece, whole) @ (vectors / np.sqrt(values))) for piece in pieces
    )


def _spectrum(blocks: Blocks, l2: float) -> tuple[np.ndarray, np.ndarray]:
    """The positive eigenvalues of AᵀA, and their vectors: by QR, if forming it loses too much."""
    values, vectors = np.linalg.eigh(sum(block.T @ block for block in blocks()))
    noise = _EPSILON * len(values) * values.max(initial=0)
    if _EPSILON * values.max(initial=0) > _GRAM_ACCURACY * (values.min(initial=np.inf) + l2):
        triangle = np.zeros((0, len(values)))
        for block in blocks():
            triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
        _, singular, rows = np.linalg.svd(triangle, full_matrices=False)
        values, vectors, noise = singular**2, rows.T, noise * _EPSILON * len(values)
    return values[values > noise], vectors[:, values > noise]
