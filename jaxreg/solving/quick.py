"""A first try for small models: damped Newton steps, as one short compiled loop.

Most fits are regular: the Hessian is clearly definite and the steps shrink quadratically. They need
none of the driver's care for flat, singular or noisy minima, which takes seconds to compile. Any
other run is given up, and the driver starts it again.
"""

import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve

from jaxreg.matrices.paired import with_pairs
from jaxreg.objectives.curvature import scaled, weak_curvature
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import Point
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.compiling import compiled
from jaxreg.solving.convergence import NEGLIGIBLE, step_excess
from jaxreg.solving.progress import Limits
from jaxreg.solving.rank import is_clearly_regular
from jaxreg.solving.result import Result, converged_result

_MOST_STEPS, _MOST_TRIES = 25, 60
# Toward an inflection, a flat minimum or infinity, a step gains over a tenth of what the last did.
_QUADRATIC_SHRINKAGE = 0.01
_SHORTFALL, _LENGTHENING, _SHORTENING = 0.1, 1.8, 0.25


class Attempt(NamedTuple):
    """A point that was accepted, and Newton's step from it."""

    params: jax.Array
    value: jax.Array
    step: jax.Array
    #: Minus the slope along the step, and the length to try first.
    gain: jax.Array
    length: jax.Array
    scale: jax.Array
    #: The scaled Hessian.
    matrix: jax.Array
    steps: jax.Array
    #: The points tried so far.
    tries: jax.Array
    passed: jax.Array


def quick_newton(
    objective: LinearObjective, start: Any, limits: Limits, full_rank: bool
) -> Result | None:
    """A converged result, or None. With `full_rank`, X must also show that it has that."""
    began = time.perf_counter()
    counts, found = _newton(objective, start, limits.ready_to_compile(start.dtype))
    passed, value, steps, tries = np.asarray(counts).tolist()
    if not passed:
        return None
    params, scale, matrix = (found := np.asarray(found))[0], found[1], found[2:]
    if full_rank and objective.l2 > 0 and not is_clearly_regular(matrix, scale, objective):
        return None
    params = objective.users_params(params.copy())
    return converged_result(
        params, value, int(steps), tries + steps + 1, time.perf_counter() - began
    )


def newton(objective: RowObjective, start: jax.Array, limits: Limits) -> Attempt:
    def unfinished(last: Attempt) -> jax.Array:
        within = (last.steps < jnp.minimum(limits.max_steps, _MOST_STEPS)) & (
            last.tries < _MOST_TRIES
        )
        return ~last.passed & (last.gain >= 0) & within  # an indefinite Hessian gives NaN

    def advance(last: Attempt) -> Attempt:
        point, length, tries = _backtrack(objective, last)
        scale, matrix, reach = objective.scaled_hessian(point.params)
        step = _step(point, scale, matrix)
        resolution = NEGLIGIBLE * objective.statistical_error(point, scale, reach)
        close = step_excess(objective, point, step, scale, resolution, limits.tol) <= 1
        if objective.has_curved_valleys:  # Gauss–Newton is safer until the two agree
            safe = _step(point, *scaled(objective.gauss_newton_matrix(point.params), None))
            agree = jnp.abs((point.grad @ step) / (point.grad @ safe) - 1) < 0.1
            step = jnp.where(agree | close, step, safe)
        elif objective.loss.extras:  # far off, a scale and a mean are convex only one at a time
            is_extra = np.arange(len(step)) >= len(step) - objective.loss.extras
            safe = _step(point, scale, jnp.where(is_extra == is_extra[:, None], matrix, 0))
            step = jnp.where(jnp.isnan(step), safe, step)
        gain = -point.grad @ step
        passed = close & (gain < _QUADRATIC_SHRINKAGE * last.gain) & (length == 1)
        # If a whole step fell well short of its line's minimum, the curvature fades as it goes.
        short = (length >= 1) & (-point.grad @ last.step > _SHORTFALL * last.gain)
        length = jnp.where(short & (not objective.has_curved_valleys), _LENGTHENING, 1).astype(
            gain.dtype
        )
        return Attempt(
            point.params,
            point.value,
            step,
            gain,
            length,
            scale,
            matrix,
            last.steps + 1,
            tries,
            passed,
        )

    zero, still, unit = (
        jnp.zeros((), start.dtype),
        0 * start,
        jnp.eye(len(start), dtype=start.dtype),
    )
    counts = jnp.int32(-1), jnp.int32(0), jnp.array(False)
    found = lax.while_loop(
        unfinished,
        advance,
        Attempt(start, zero + jnp.inf, still, zero, zero + 1, still, unit, *counts),
    )
    lowered = found.matrix - 10 * weak_curvature(start) * unit
    regular = jnp.isfinite(lax.linalg.cholesky(lowered, symmetrize_input=False)[-1, -1])
    return found._replace(passed=found.passed & regular & (found.tries < _MOST_TRIES))


def _backtrack(objective: RowObjective, last: Attempt) -> tuple[Point, jax.Array, jax.Array]:
    def too_high(search: tuple[Point, Any, Any]) -> jax.Array:
        point, length, tries = search
        lower = point.value <= last.value - 1e-4 * length * last.gain + point.rounding
        return ~(lower & jnp.isfinite(point.value)) & (tries < _MOST_TRIES)

    def shorten(search: tuple[Point, Any, Any]) -> tuple[Point, Any, Any]:
        length = _SHORTENING * search[1]
        return objective.at(last.params + length * last.step), length, search[2] + 1

    shapes = jax.eval_shape(objective.at, last.params)
    untried = jax.tree.map(lambda part: jnp.full(part.shape, jnp.nan, part.dtype), shapes)
    return lax.while_loop(too_high, shorten, (untried, last.length / _SHORTENING, last.tries))


def _step(point: Point, scale: jax.Array, matrix: jax.Array) -> jax.Array:
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return -cho_solve((factor, True), point.grad / scale) / scale


@compiled
def _newton(
    objective: LinearObjective, start: jax.Array, limits: Limits
) -> tuple[jax.Array, jax.Array]:
    """Packed into two arrays, as fetching each takes as long as a step."""
    if objective.arrangement.outputs > 1:
        objective = objective.replace(matrix=with_pairs(objective.matrix))
    found = newton(objective, start, limits)
    counts = jnp.array([found.passed, found.value, found.steps, found.tries], start.dtype)
    return counts, jnp.vstack([found.params, found.scale, found.matrix])
