"""A preconditioner for a linear model with too many parameters for a Hessian.

Scaling alone leaves each level of a category, or each word, overlapping with the intercept and with
any dense column. So those few heavy columns are solved for exactly, within each output, and taken
out of all the others: the Schur complement, of which only the diagonal is kept.
"""

from typing import Any

import numpy as np

from jaxreg.matrices.base import DesignMatrix
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.krylov import Product, Units
from jaxreg.runtime.arrays import library
from jaxreg.runtime.linalg import eigh
from jaxreg.runtime.precision import epsilon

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


def apart_from_shifts(units: Units, arrangement: Arrangement, penalty: Any) -> Units:
    """`units`, for a loss that stays the same when all the outputs move together.

    Such a shift has only the penalty's curvature, and the gradient has no part in it. Correcting
    each output on its own would give it one, which takes many steps to remove. With no penalty it
    is pinned, or the gradient's rounding would send conjugate gradients along it without end.
    """
    scale, mean_of = units.divisor, arrangement.common_shift
    correct, typical = units.correct or (lambda vector: vector), mean_of(scale**2)
    stiffness = typical + (typical == 0)  # extra parameters have no shift
    # A penalty this faint is all but lost in the rounding of the rows' curvature.
    is_pinned = penalty < epsilon(scale) ** 0.6 * stiffness

    def shift_of(vector: Any) -> Any:
        return ~is_pinned * mean_of(vector)

    def corrected(vector: Any) -> Any:
        shift = shift_of(grad := vector * scale)
        step = correct((grad - shift) / scale) / scale
        return (step - shift_of(step) + shift / stiffness) * scale

    def pins(vector: Any) -> Any:
        return is_pinned * scale * mean_of(scale * vector) / stiffness

    return units._replace(correct=corrected, pins=pins)
