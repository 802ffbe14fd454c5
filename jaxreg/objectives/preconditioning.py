"""A preconditioner for a linear model with too many parameters for a Hessian.

Scaling alone leaves each level of a category, or each word, overlapping with the intercept and with
any dense column. So those few heavy columns are solved for exactly, within each output, and taken
out of all the others: the Schur complement, of which only the diagonal is kept.
"""

from typing import Any

import numpy as np

from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.krylov import Product, Units
from jaxreg.runtime.arrays import library, with_columns
from jaxreg.runtime.linalg import eigh
from jaxreg.runtime.precision import epsilon

# Keeps the correction definite, and bounded, if columns are dependent.
_LEAST_CURVATURE = 1e-6
# With more columns than the rows tell apart, many directions have the penalty's curvature alone.
# Full scaling would spread that one eigenvalue out, so the data's part of the diagonal counts less.
_TRUST = 0.25


def preconditioned(
    units: Units,
    arrangement: Arrangement,
    heavy: np.ndarray,
    overlaps: list[Any],
    penalty: Any,
    ignores_shifts: bool,
) -> Units:
    """`units`, with their correction and their pins.

    `overlaps` has for each `heavy` column its row of XᵀRX, for each output. The work is on tables,
    which have a row for each output.
    """
    scale, penalty = arrangement.table(units.divisor), arrangement.table(penalty)
    correct, pins = _overlap_correction(heavy, overlaps, scale, penalty) if overlaps else None, None
    if ignores_shifts:
        correct, pins = _apart_from_shifts(correct or library().asarray, scale, penalty[0])

    def on_vectors(function: Product, of_extra: int) -> Product:
        return lambda vector: arrangement.joined(
            function(arrangement.table(vector)), of_extra * arrangement.extra(vector)
        )

    return units._replace(
        correct=correct and on_vectors(correct, of_extra=1),
        pins=pins and on_vectors(pins, of_extra=0),
    )


def _overlap_correction(
    heavy: np.ndarray, overlaps: list[Any], scale: Any, penalty: Any
) -> Product:
    """An approximate inverse of the Hessian in units of `scale`."""
    xp = library()
    axes = (np.arange(scale.shape[1]) == heavy[:, None]).astype(scale.dtype)
    rows = xp.stack(overlaps, axis=1) / scale[:, heavy, None] / scale[:, None]
    rows = xp.where(axes, 1, rows)  # the diagonal holds the penalty too
    values, vectors = eigh(rows[..., heavy])
    inverse = vectors / xp.maximum(values, _LEAST_CURVATURE)[:, None] @ vectors.mT
    is_light = 1 - axes.sum(axis=0)
    shares = inverse @ rows * is_light
    left = xp.maximum(1 - (shares * rows).sum(axis=1), _LEAST_CURVATURE)
    floor = penalty / scale**2
    softness = is_light / xp.where(floor > 0, floor + _TRUST * xp.maximum(left - floor, 0), left)

    def correct(table: Any) -> Any:
        light = (table - xp.einsum("kh,khp->kp", table[:, heavy], shares)) * softness
        of_heavy = xp.matvec(inverse, table[:, heavy]) - xp.matvec(shares, light)
        return with_columns(light, heavy, of_heavy)

    return correct


def _apart_from_shifts(correct: Product, scale: Any, penalty: Any) -> tuple[Product, Product]:
    """The correction and the pins, for a loss that stays the same when all outputs move together.

    Such a shift has only the penalty's curvature, and the gradient has no part in it. Correcting
    each output on its own would give it one, which takes many steps to remove. With no penalty it
    is pinned, or the gradient's rounding would send conjugate gradients along it without end.
    """
    xp, stiffness, reciprocal = library(), (scale**2).mean(axis=0), 1 / scale
    # A penalty this faint is all but lost in the rounding of the rows' curvature.
    is_pinned = penalty < epsilon(scale) ** 0.6 * stiffness

    def mean_of(table: Any, factors: Any) -> Any:
        return xp.einsum("kp,kp->p", table, factors) / len(table)

    def corrected(table: Any) -> Any:
        shift = ~is_pinned * mean_of(table, scale)
        step = correct(table - shift * reciprocal)
        return step + (shift / stiffness - ~is_pinned * mean_of(step, reciprocal)) * scale

    return corrected, lambda table: is_pinned * mean_of(table, scale) / stiffness * scale
