"""A preconditioner for a linear model with too many parameters for a Hessian.

Scaling alone leaves each level of a category, or each word, overlapping with the intercept and with
any dense column. So those few heavy columns are solved for exactly, within each output, and taken
out of all the others: the Schur complement, of which only the diagonal is kept.
"""

from typing import Any

import numpy as np

from jaxreg.matrices.base import DesignMatrix
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.krylov import Product
from jaxreg.runtime.arrays import library
from jaxreg.runtime.linalg import eigh

# Keeps the correction definite, and bounded, if columns are dependent.
_LEAST_CURVATURE = 1e-6
# With more columns than the rows tell apart, many directions have the penalty's curvature alone.
# Full scaling would spread that one eigenvalue out, so the data's part of the diagonal counts less.
_TRUST = 0.25


def overlap_correction(
    arrangement: Arrangement, matrix: DesignMatrix, overlaps: list[Any], scale: Any, penalty: Any
) -> Product | None:
    """An approximate inverse of the Hessian in units of `scale`; None if there is none to gain.

    `overlaps` has for each heavy column its row of XᵀRX, for each output.
    """
    if not overlaps:
        return None
    xp, heavy, units = library(), matrix.heavy_columns(), arrangement.table(scale)
    axes = (np.arange(matrix.columns) == heavy[:, None]).astype(scale.dtype)
    rows = xp.stack(overlaps, axis=1) / units[:, heavy, None] / units[:, None]
    rows = xp.where(axes, 1, rows)  # the diagonal holds the penalty too
    values, vectors = eigh(rows[..., heavy])
    inverse = vectors / xp.maximum(values, _LEAST_CURVATURE)[:, None] @ vectors.mT
    is_light = 1 - axes.sum(axis=0)
    shares = inverse @ rows * is_light
    left = xp.maximum(1 - (shares * rows).sum(axis=1), _LEAST_CURVATURE)
    floor = arrangement.table(penalty) / units**2
    left = xp.where(floor > 0, floor + _TRUST * xp.maximum(left - floor, 0), left) / is_light

    places = np.arange(matrix.columns)
    places[heavy] = matrix.columns + np.arange(len(heavy))

    def correct(vector: Any) -> Any:
        table = arrangement.table(vector)
        light = (table - (table[:, None, heavy] @ shares)[:, 0]) / left
        of_heavy = inverse @ table[:, heavy, None] - shares @ light[..., None]
        solved = xp.hstack([light, of_heavy[..., 0]]).take(places, axis=1)
        return arrangement.joined(solved, arrangement.extra(vector))

    return correct


def apart_from_shifts(arrangement: Arrangement, correct: Product, scale: Any) -> Product:
    """`correct`, for a loss that stays the same when all the outputs move together.

    Such a shift has only the penalty's curvature, and the gradient has no part in it. Correcting
    each output on its own would give it one, which takes many steps to remove.
    """
    stiffness = (arrangement.table(scale) ** 2).mean(axis=0)

    def shift_of(vector: Any, divisor: Any = 1) -> Any:
        table = arrangement.table(vector)
        shift = library().broadcast_to(table.mean(axis=0) / divisor, table.shape)
        return arrangement.joined(shift, 0 * arrangement.extra(vector))

    def corrected(vector: Any) -> Any:
        grad = vector * scale
        step = correct((grad - shift_of(grad)) / scale) / scale
        return (step - shift_of(step) + shift_of(grad, stiffness)) * scale

    return corrected
