"""Ridge regression's prediction for each row from all the others, for any l2, by one factorisation.

With hat matrix H, the left-out residual of row i is its ordinary residual over 1 − Hᵢᵢ. Both vanish
as the fit nears every row, so they are summed from what the penalty leaves of each direction.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxreg.matrices.features import dense_part, is_at_hand
from jaxreg.objectives.base import MAX_HESSIAN_SIZE
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows

_BLOCK_ENTRIES = 2**19
_EPSILON = np.finfo(float).eps
_GRAM_ACCURACY = 1e-9

Blocks = Callable[[], Iterator[np.ndarray]]


def ridge_predictions(problem: Problem, l2: np.ndarray) -> np.ndarray | None:
    """z, with a row for each of X's and a column for each penalty; None if this is not ridge."""
    data, factors = problem.data, problem.penalty_factors.l2
    fits = is_at_hand(data.X) and min(data.X.shape) <= MAX_HESSIAN_SIZE
    if not (fits and factors.all() and (parabolas := _parabolas(problem))):
        return None
    lowest, curvatures = parabolas
    weights = curvatures if data.weights is None else curvatures * data.weights
    counted = slice(None) if weights.all() else weights > 0
    targets = lowest if data.offset is None else lowest - data.offset
    predictions = np.repeat(lowest[:, None], len(l2), axis=1)
    predictions[counted] -= _residuals(
        data.X[counted], targets[counted], weights[counted], l2, factors, problem.intercept
    )
    return predictions


def _parabolas(problem: Problem) -> tuple[np.ndarray, np.ndarray] | None:
    """For each row, the z that it would choose and its curvature, if its loss is a parabola."""
    if not problem.row_loss.is_scalar:
        return None
    rows = Rows(np.asarray(problem.data.y, float))
    loss = problem.row_loss.traced(rows.targets.dtype, rows.targets)
    if not (loss.is_quadratic or problem.loss.quadratic):
        return None
    _, slopes, curvatures = loss.terms(np.zeros(len(rows.targets)), rows)
    if not curvatures.min() > 0:
        return None
    lowest = -slopes / curvatures.ravel()
    # A declaration serves where the loss's operations do not show it, but is checked.
    if loss.is_quadratic or np.allclose(loss.terms(lowest, rows).curvatures, curvatures, atol=0):
        return lowest, curvatures.ravel()
    return None


def _residuals(
    X: Any, y: np.ndarray, weights: np.ndarray, l2: np.ndarray, factors: np.ndarray, intercept: bool
) -> np.ndarray:
    shares, roots = intercept * weights / weights.sum(), np.sqrt(weights)
    y = roots * (y - shares @ y)
    values, basis_blocks = _left_singular(X, shares, roots, factors**-0.5, l2.min())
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
    X: Any, shares: np.ndarray, roots: np.ndarray, units: np.ndarray, l2: float
) -> tuple[np.ndarray, Any]:
    """The squared singular values of the centred, weighted X, and its left vectors in blocks."""
    (height, width), centre = X.shape, shares @ X

    def part(rows: slice, columns: slice) -> np.ndarray:
        block = dense_part(X, rows, columns) - centre[columns]
        block *= roots[rows, None]
        block *= units[columns]  # in which every column has the same penalty
        return block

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
