"""The one test behind `converged`, for every optimizer.

From fresh derivatives, the Newton step must change no parameter, nor the value, by more than `tol`
of its size, and no negative curvature may show. Parts of the gradient that are rounding error are
left out. Nothing here depends on the units of the parameters or of the function.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import GRADIENT_NOISE, Curvature, summation_terms, weak_curvature
from jaxreg.objectives.krylov import (
    SCALING_PRODUCTS,
    conjugate_gradients,
    downward_direction,
)
from jaxreg.objectives.point import Point
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.plateaus import lost_in_a_valley, probe
from jaxreg.solving.progress import Progress

#: A coefficient below this many standard errors is held to the accuracy of one that size.
NEGLIGIBLE = 1e-3

_OVERSHOOT = 8
_MAX_PRODUCTS = 5000
# A sample's Hessian may stand in if, along the last step, the full data showed at least this share
# of its curvature, and if it retraces that step to within this many times its length.
_LEAST_BORNE_OUT = 0.4
_MOST_ERROR = 2.0


class Verdict(NamedTuple):
    #: How many times too large the Newton step is: at most 1 at a minimum.
    excess: jax.Array
    saddle: jax.Array
    #: A direction without curvature, or zeros. `is_flat_minimum` must look along it.
    flat: jax.Array
    #: False if a sample's curvature was used and the full data does not bear it out.
    trusted: jax.Array
    newton_step: jax.Array
    #: For each parameter, the size below which its digits do not count.
    resolution: jax.Array
    scale: jax.Array
    passes: Any
    curvature: Curvature | None

    def passed(self) -> jax.Array:
        return (self.excess <= 1) & ~self.saddle & self.trusted


def check(objective: Objective, progress: Progress, tol: jax.Array, dense: bool) -> Verdict:
    """The test, on all the data. It takes nothing from the optimizer but the parameters."""
    point = objective.at(progress.point.params)
    if (face := objective.face(point)) is not objective:
        objective, point = face, face.at(point.params)
    progress = progress._replace(point=point)
    if dense:
        verdict = _by_curvature(objective, progress, tol, objective.curvature(point.params))
        verdict = verdict._replace(passes=objective.costs(len(point.params)).hessian)
    else:
        verdict = _by_products(objective, progress, tol)

    # Near an inflection point the Newton step is small too, but the slope beyond it never turns.
    step = verdict.newton_step
    beyond = objective.at(point.params + _OVERSHOOT * step)
    falls_on = (beyond.grad @ step < 0) & ~_is_rounding(point, step, verdict.scale)
    flat = jnp.where(falls_on, 1e4 * step, verdict.flat)
    return verdict._replace(flat=flat, passes=verdict.passes + 2)


def check_with_sample(
    objective: Objective, sample: Objective, progress: Progress, tol: jax.Array
) -> Verdict:
    """The test with the full data's gradient and a sample's curvature, both at this point."""
    point, previous = progress.point, progress.previous
    curvature = sample.curvature(point.params)
    verdict = _by_curvature(objective, progress, tol, curvature)
    moved, change = point.params - previous.params, point.grad - previous.grad
    error = curvature.norm(curvature.solve(change) - moved) / curvature.norm(moved)
    borne_out = moved @ change / curvature.norm(moved) ** 2
    trusted = (borne_out > _LEAST_BORNE_OUT) & (error < _MOST_ERROR) & ~jnp.any(curvature.weak())
    return verdict._replace(excess=verdict.excess * (1 + error) / borne_out, trusted=trusted)


def _by_curvature(
    objective: Objective, progress: Progress, tol: jax.Array, curvature: Curvature
) -> Verdict:
    point = progress.point
    step = curvature.newton_step(point)
    resolution = NEGLIGIBLE * objective.statistical_error(point, curvature.scale, curvature.reach)
    # At a singular minimum at zero, as of x⁴ + (x − y)², rounding hides the curvature long before
    # the parameters vanish. There it must do that they are near zero.
    past = jnp.minimum(progress.extent, 1)
    singular_zero = jnp.any(curvature.weak()) & (jnp.abs(point.params) <= 10 * tol * past)
    floor = jnp.where(singular_zero, jnp.maximum(past, resolution), resolution)
    excess = step_excess(objective, point, step, curvature.scale, floor, tol, progress)
    endless = curvature.slopes_without_curving(point) & ~jnp.all(singular_zero)
    if objective.has_curved_valleys:
        endless |= lost_in_a_valley(progress, curvature)
    return Verdict(
        excess=jnp.where(endless, jnp.inf, excess),
        saddle=jnp.any(curvature.negative()),
        flat=curvature.within(curvature.weak(), probe(progress)),
        trusted=jnp.array(True),
        newton_step=step,
        resolution=resolution,
        scale=curvature.scale,
        passes=0,
        curvature=curvature,
    )


def _by_products(objective: Objective, progress: Progress, tol: jax.Array) -> Verdict:
    point = progress.point
    params, eps = point.params, epsilon(point.params)
    product = objective.hessian_product(params)
    row_scale, reach = objective.hessian_scale(params)
    scale = jnp.where(row_scale == 0, 1, row_scale)

    def scaled_product(vector: jax.Array) -> jax.Array:
        return product(vector / scale) / scale

    terms = row_scale * jnp.abs(params) + summation_terms(point, row_scale, reach)
    grad = point.grad / scale
    grad = jnp.where(jnp.abs(grad) <= GRADIENT_NOISE * eps * terms, 0, grad)
    noise = GRADIENT_NOISE * eps * jnp.linalg.norm(jnp.where(grad == 0, 0, terms))
    least = objective.least_curvature(params) / jnp.max(scale) ** 2
    # What is left of the gradient could hide a step that much larger as the curvature is small.
    shrinkage = jnp.clip(least, weak_curvature(params), 1e-3)
    tolerance = jnp.maximum(shrinkage * jnp.linalg.norm(grad), noise)
    resolution = NEGLIGIBLE * objective.statistical_error(point, scale, reach)

    # The iterates grow toward the step, so one that is plainly too long need not be finished.
    too_long = 100 * tol * jnp.linalg.norm(scale * progress.extent)
    size = jnp.maximum(
        jnp.maximum(jnp.abs(params), jnp.abs(objective.users_params(params))), resolution
    )
    limit = jnp.where((least > 0) & (resolution > 0), 10 * tol * scale * size, jnp.inf)
    newton = conjugate_gradients(scaled_product, grad, tolerance, _MAX_PRODUCTS, too_long, limit)
    solved = jnp.linalg.norm(newton.residual) <= tolerance
    step = newton.step / scale
    excess = step_excess(objective, point, step, scale, resolution, tol, progress)
    excess = jnp.where(solved, excess, jnp.maximum(excess, 100))

    downward, searched = downward_direction(scaled_product, params, (excess <= 1) & (least < 0))
    products = SCALING_PRODUCTS + newton.products + searched
    return Verdict(
        excess=excess,
        saddle=newton.curves_downward() | jnp.any(downward != 0),
        flat=jnp.where(row_scale == 0, probe(progress), 0),
        trusted=jnp.array(True),
        newton_step=step,
        resolution=resolution,
        scale=scale,
        passes=products * objective.costs(len(params)).hvp,
        curvature=None,
    )


def step_excess(
    objective: Objective,
    point: Point,
    step: jax.Array,
    scale: jax.Array,
    resolution: jax.Array,
    tol: jax.Array,
    progress: Progress | None = None,
) -> jax.Array:
    """How many times too large a Newton step is. Without the run's `progress`, this is stricter."""
    params, change = objective.users_params(point.params), objective.users_params(step)
    size, value = jnp.maximum(jnp.abs(params), resolution), jnp.abs(point.value)
    if progress is not None:
        # What is heading for zero has no digits to get right. Judge it by its past size.
        past = jnp.minimum(progress.extent, 1)
        size = jnp.maximum(size, jnp.where(jnp.abs(params + change) <= tol**2 * past, past, 0))
        value += tol * jnp.abs(progress.first.value - point.value)
    in_params = jnp.max(jnp.where(change == 0, 0, jnp.abs(change) / (tol * size)))

    # A parameter with a large offset, such as a date, can have many digits right and still be off.
    gain = 0.5 * jnp.abs(point.grad @ step)
    in_value = jnp.where(_is_rounding(point, step, scale), 0, jnp.sqrt(gain / (tol * value)))
    excess = jnp.maximum(in_params, in_value)
    return jnp.where(point.is_finite() & jnp.isfinite(gain + excess), excess, jnp.inf)


def _is_rounding(point: Point, step: jax.Array, scale: jax.Array) -> jax.Array:
    """Whether the step gains no more than rounding the parameters loses."""
    lost = 16 * epsilon(step) * jnp.max(scale * jnp.abs(point.params))
    return jnp.sqrt(jnp.abs(point.grad @ step)) <= lost
