"""The evidence that the test for convergence weighs: a Newton step, and how far to trust it.

It comes from a Cholesky factor if the Hessian is plainly definite; from the Hessian's directions,
one by one, if some may be flat or drowned in rounding; and from products if it is too large.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import GRADIENT_NOISE, Curvature, summation_terms, weak_curvature
from jaxreg.objectives.krylov import (
    SCALING_PRODUCTS,
    Units,
    conjugate_gradients,
    downward_direction,
)
from jaxreg.objectives.point import VALUE_NOISE, Point
from jaxreg.runtime.arrays import cond, library, scattered, select
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.plateaus import flat_directions, lost_in_a_valley, probes
from jaxreg.solving.progress import Trail

#: A coefficient below this many standard errors is held to the accuracy of one that size.
NEGLIGIBLE = 1e-3

# Enough for a condition number of a million. Past it the test fails, in bounded time.
_MAX_PRODUCTS = 5000
# A sample's Hessian may stand in if, along the last step, the full data showed at least this share
# of its curvature, and if it retraces that step to within this many times its length.
_LEAST_BORNE_OUT, _MOST_ERROR = 0.4, 2.0
# The last step's error times the next one's share of it: ¼ toward the inflection of x³, more toward
# flatter ones or infinity, and vanishing toward a regular minimum.
_MOST_DRIFT = 0.05


class NewtonStep(NamedTuple):
    step: Any
    #: The roots of the Hessian's diagonal.
    scale: Any
    #: For each parameter, the size below which its digits do not count.
    resolution: Any
    #: For each parameter, how far off rounding in the gradient may have left the step.
    blur: Any = np.float32(0)
    #: The true step may be this many times as long; infinite if there is no telling.
    doubt: Any = 1.0
    #: Whether the way here already shows that the function is the bowl that the Hessian describes.
    is_borne_out: Any = np.False_
    #: Roughly the smallest curvature, in units of `scale`.
    weakest: Any = 1.0
    saddle: Any = np.False_
    #: Directions without curvature, as rows, which the test must look along; or zeros.
    flat: Any = None
    #: Parameters that have no curvature of their own.
    idle: Any = None
    passes: Any = 0
    curvature: Curvature | None = None


def resolution_from(spread: Any, scale: Any) -> Any:
    """Each parameter goes by the terms of its own rows, so no dominant group can loosen it."""
    resolution = NEGLIGIBLE * spread / scale / scale
    return library().where(resolution < np.inf, resolution, 0)


def by_factor(
    objective: Objective,
    trail: Trail,
    hessian: Any,
    solve: Callable[[Any], Any],
    spread: Any,
    is_sampled: bool = False,
) -> NewtonStep:
    """On the host, for one run or a stack. `solve` applies the inverse of `hessian`.

    That is the Hessian at the trail's point, of all the rows or of a sample.
    """
    point, previous = trail.point, trail.previous
    scale = np.sqrt(hessian.diagonal(0, -2, -1))
    slope = objective.steepest_slope(point)
    step = -solve(slope)
    # One vector with no pattern finds the weakest direction, and shows what rounding would do.
    amplified = abs(solve(scale * _pattern(scale.shape[-1], scale.dtype)))
    weakest = 1 / (amplified * scale).max(axis=-1)
    noise = GRADIENT_NOISE * epsilon(step) * np.fmax.reduce(spread / scale, axis=-1, keepdims=True)
    doubt: Any = 1.0
    is_borne_out = np.True_
    if not objective.is_quadratic:
        moved, change = point.params - previous.params, point.grad - previous.grad
        expected = np.matvec(hessian, moved)
        length, missed = np.vecdot(moved, expected), change - expected
        error = np.sqrt(abs(np.vecdot(missed, solve(missed))) / length)
        is_borne_out = error * np.sqrt(abs(np.vecdot(slope, step)) / length) < _MOST_DRIFT
    if is_sampled:
        shown = np.vecdot(moved, change) / length
        is_trusted = (shown > _LEAST_BORNE_OUT) & (error < _MOST_ERROR)
        doubt = np.where(is_trusted, (1 + error) / np.minimum(shown, 1), np.inf)
    doubt = np.where(weakest > 10 * weak_curvature(step), doubt, np.inf)[()]
    resolution = resolution_from(spread, scale)
    blur = noise * amplified + _blur_of_level(objective, point, spread, scale)
    return NewtonStep(step, scale, resolution, blur, doubt, is_borne_out, weakest)


def _blur_of_level(objective: Objective, point: Point, spread: Any, scale: Any) -> Any:
    """Rounding hides small effects if z is far from zero, as for a target in epoch milliseconds.

    That counts if doubled precision can do better, and the residuals are more than rounding too.
    """
    if objective.exactly() is None:
        return np.float32(0)
    xp = library()
    lost = epsilon(scale) * (scale * abs(point.params)).max(axis=-1, keepdims=True)
    is_felt = (VALUE_NOISE * abs(point.value) > 2 * point.rounding)[..., None] & (spread > 0)
    # It moves a parameter as the residuals do, so in proportion to its standard error.
    residuals = xp.where(scale > 0, spread / scale, 0)
    return xp.where(is_felt, lost / scale * residuals / residuals.max(axis=-1, keepdims=True), 0)


@functools.lru_cache(maxsize=16)
def _pattern(size: int, dtype: np.dtype) -> np.ndarray:
    return scattered(np.empty(size, dtype))


def by_curvature(objective: Objective, trail: Trail, tol: Any) -> NewtonStep:
    """Parts of the gradient that are within its rounding error are left out of the step."""
    xp, point = library(), trail.point
    curvature = objective.curvature(point.params)
    spread, count = objective.gradient_spread(point.params)
    resolution = resolution_from(spread, curvature.scale)
    # At a singular minimum at zero, as of x⁴ + (x − y)², rounding hides the curvature long before
    # the parameters vanish. There it must do that they are near zero.
    past = xp.minimum(trail.extent, 1)
    singular_zero = curvature.weak().any() & (abs(point.params) <= 10 * tol * past)
    endless = curvature.slopes_without_curving(point) & ~singular_zero.all()
    if objective.has_curved_valleys:
        endless |= lost_in_a_valley(trail, curvature)
    flat, idle = flat_directions(trail, curvature, objective.has_curved_valleys)
    # A direction may have curvature that other rows' vastly greater curvature has drowned.
    unresolved = curvature.within(abs(curvature.values) < curvature.floor, probes(trail)[0])
    # The eigenvectors' rounding in other parameters would curve, in a row where these are zero.
    shares = abs(unresolved) * curvature.scale
    unresolved = xp.where(shares > epsilon(shares) ** 0.5 * shares.max(), unresolved, 0)
    curves = functools.partial(objective.curves_along, point.params, unresolved)
    is_drowned = cond(unresolved.any(), curves, lambda: np.False_)
    blur = curvature.blur(point, spread, count)
    blur += _blur_of_level(objective, point, spread, curvature.scale)
    return NewtonStep(
        step=curvature.newton_step(point),
        scale=curvature.scale,
        resolution=xp.maximum(singular_zero * past, resolution),
        blur=xp.where(is_drowned, np.inf, blur),
        is_borne_out=np.bool_(objective.is_quadratic),
        doubt=select(endless, np.float32(np.inf), np.float32(1)),
        saddle=curvature.negative().any(),
        flat=flat,
        idle=idle,
        weakest=curvature.values.min(),
        passes=objective.costs(len(point.params)).hessian,
        curvature=curvature,
    )


def by_products(objective: Objective, trail: Trail, tol: Any) -> NewtonStep:
    xp, point = library(), trail.point
    params = point.params
    product, units = objective.hessian_product(params), objective.units(params)
    scale, scaled_product = units.divisor, units.scaled(product)
    spread, count = objective.gradient_spread(params)
    resolution = resolution_from(spread, scale)
    users = abs(objective.users_params(params))
    size = xp.maximum(xp.maximum(abs(params), users), resolution)
    may_vanish = users <= 2 * tol * trail.extent
    if units.sums_are_exact:  # a last resort, so no floor on the curvature cuts the solve short
        grad, noise, least = point.grad / scale, 0, xp.minimum(units.least, 0)
    else:
        grad, noise = _clear_of_rounding(point, units, spread * count**0.5)
        least = units.least / scale.max() ** 2
    # What is left of the gradient could hide a step that much larger as the curvature is small.
    shrinkage = xp.clip(least, weak_curvature(params), 1e-3)
    tolerance = xp.maximum(shrinkage * xp.linalg.norm(grad), noise)

    # The iterates grow toward the step, so one that is plainly too long need not be finished.
    too_long = 100 * tol * xp.linalg.norm(scale * trail.extent)
    limit = xp.where((least > 0) & (resolution > 0) & ~may_vanish, 10 * tol * scale * size, np.inf)
    found = conjugate_gradients(
        scaled_product, grad, tolerance, _MAX_PRODUCTS, too_long, limit, units.correct
    )
    solved = xp.linalg.norm(found.residual) <= tolerance
    # Those parameters can be far too small to show in the residual's norm, but are simply solved.
    step = (found.step + xp.where(units.apart & solved, found.residual, 0)) / scale
    change = abs(objective.users_params(step))
    is_short = solved & (change <= tol * xp.maximum(size, may_vanish * trail.extent)).all()
    downward, searched = downward_direction(
        scaled_product, params, is_short & (least < 0), units.correct
    )
    return NewtonStep(
        step=step,
        scale=scale,
        resolution=resolution,
        blur=_blur_of_level(objective, point, spread, scale),
        doubt=select(solved, np.float32(1), np.float32(np.inf)),
        saddle=found.curves_downward() | (downward != 0).any(),
        flat=xp.where(units.scale == 0, probes(trail), 0),
        passes=(SCALING_PRODUCTS + found.products + searched) * objective.costs(len(params)).hvp,
    )


def _clear_of_rounding(point: Point, units: Units, own_terms: Any) -> tuple[Any, Any]:
    """The scaled gradient, with zeros where it is within its rounding; and the rest's rounding."""
    xp, grad = library(), point.grad / units.divisor
    sums = summation_terms(point, units.scale, units.reach)
    # A column's own terms bound its rounding more tightly, if other rows' terms dwarf them.
    sums = xp.where(own_terms > 0, xp.minimum(sums, own_terms / units.divisor), sums)
    noise = GRADIENT_NOISE * epsilon(grad) * (units.scale * abs(point.params) + sums)
    is_noise = abs(grad) <= noise
    return xp.where(is_noise, 0, grad), xp.linalg.norm(xp.where(is_noise, 0, noise))
