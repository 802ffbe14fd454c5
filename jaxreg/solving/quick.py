"""A first try for small linear models: damped Newton steps, as one short compiled loop.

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

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import select
from jaxreg.runtime.compiling import compiled
from jaxreg.solving.convergence import NEGLIGIBLE, step_excess
from jaxreg.solving.progress import Limits
from jaxreg.solving.rank import is_clearly_regular
from jaxreg.solving.result import Result, Status

_MOST_TRIES = 30
# Toward an inflection, a flat minimum or infinity, a step gains over a tenth of what the last did.
_QUADRATIC_SHRINKAGE = 0.01
_SHORTENING = 0.25


class Attempt(NamedTuple):
    """The last point that was accepted, and Newton's step from it."""

    params: jax.Array
    value: jax.Array
    step: jax.Array
    gain: jax.Array
    scale: jax.Array
    #: The scaled Hessian.
    matrix: jax.Array
    steps: jax.Array
    passed: jax.Array


def quick_newton(
    objective: LinearObjective, start: Any, limits: Limits, full_rank: bool
) -> Result | None:
    """A converged result, or None. With `full_rank`, X must also show that it has that."""
    began = time.perf_counter()
    found, tries = jax.device_get(_newton(objective, start, limits.ready_to_compile(start.dtype)))
    judged = objective if full_rank else objective.replace(l2=0)  # the penalty may then help
    if not (found.passed and is_clearly_regular(found.matrix, found.scale, judged)):
        return None
    return Result(
        params=objective.users_params(np.array(found.params)),
        value=float(found.value),
        status=Status.CONVERGED,
        message="Converged.",
        steps=int(found.steps),
        passes=2.0 * tries,
        seconds=time.perf_counter() - began,
        check_passes=0.0,
        check_seconds=0.0,
    )


def newton(objective: LinearObjective, start: jax.Array, limits: Limits) -> tuple[Attempt, Any]:
    """Also returns how many points were tried."""

    def unfinished(carry: tuple[Attempt, Any, Any]) -> jax.Array:
        last, _, tries = carry
        within = (tries < _MOST_TRIES) & (last.steps < limits.max_steps)
        return ~last.passed & (last.gain >= 0) & within  # an indefinite Hessian gives NaN

    def attempt(carry: tuple[Attempt, Any, Any]) -> tuple[Attempt, Any, Any]:
        last, length, tries = carry
        point = objective.at(last.params + length * last.step)
        scale, matrix, reach = objective.scaled_hessian(point.params)
        factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
        step = -cho_solve((factor, True), point.grad / scale) / scale
        gain = -point.grad @ step
        resolution = NEGLIGIBLE * objective.statistical_error(point, scale, reach)
        close = step_excess(objective, point, step, scale, resolution, limits.tol) <= 1
        passed = close & (gain < _QUADRATIC_SHRINKAGE * last.gain) & (length == 1)
        lower = point.value <= last.value - 1e-4 * length * last.gain + point.rounding
        accepted = lower & jnp.isfinite(point.value)
        latest = Attempt(
            point.params, point.value, step, gain, scale, matrix, last.steps + 1, passed
        )
        return (
            select(accepted, latest, last),
            jnp.where(accepted, 1, _SHORTENING * length),
            tries + 1,
        )

    zero, still, square = (
        jnp.zeros((), start.dtype),
        0 * start,
        jnp.zeros((len(start),) * 2, start.dtype),
    )
    unstarted = Attempt(
        start, zero + jnp.inf, still, zero, still, square, jnp.int32(-1), jnp.array(False)
    )
    found, _, tries = lax.while_loop(unfinished, attempt, (unstarted, zero + 1, 0))
    return found, tries


_newton = compiled(newton)
