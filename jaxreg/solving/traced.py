"""`minimize` inside a caller's `jit`, `vmap` or `grad`: the driver's steps as one JAX loop."""

import functools
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.objectives.base import DENSE_SIZE, Objective
from jaxreg.objectives.composite import CompositeObjective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import conjugate_gradients
from jaxreg.objectives.point import Point
from jaxreg.objectives.proximal import Envelope, ProximalObjective
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.precision import epsilon
from jaxreg.solving import loop
from jaxreg.solving.convergence import check
from jaxreg.solving.progress import RUNNING, Limits, Progress
from jaxreg.solving.result import Result


def solve_traced(objective: Objective, optimizer: Optimizer, params: Any, limits: Limits) -> Result:
    """The solution's derivatives come from its being stationary, not from the steps."""
    limits = limits.ready_to_compile(params.dtype)
    solution, (status, *counts) = _solve(objective, optimizer, params, limits)
    steps, passes, check_passes = counts
    return Result(
        params=objective.users_params(solution),
        value=cast(float, objective.at(solution).value),
        status=status.astype(jnp.int32),
        message="This run was traced by JAX; see its status.",
        steps=steps.astype(jnp.int32),
        passes=passes,
        check_passes=check_passes,
        seconds=float("nan"),
        check_seconds=float("nan"),
    )


@compiled
def _solve(objective: Objective, optimizer: Optimizer, params: Any, limits: Limits) -> Any:
    def run(_: Any, start: jax.Array) -> tuple[jax.Array, Any]:
        progress = _run(objective, optimizer, start, limits)
        at_last = loop.ends_at_last(optimizer, progress.status)
        facts = progress.status, progress.steps, progress.passes, progress.check_passes
        solution = jnp.where(at_last, progress.point.params, progress.best.params)
        return solution, [fact.astype(start.dtype) for fact in facts]

    stationarity = functools.partial(_stationarity, objective)
    return lax.custom_root(stationarity, params, run, _solve_symmetric, has_aux=True)


def _run(objective: Objective, optimizer: Optimizer, params: jax.Array, limits: Limits) -> Progress:
    def first_step(progress: Progress, state: Any) -> Point:
        return loop.advance(objective, optimizer, progress, state, limits, 1, None)[0].point

    def advance_and_check(carry: tuple[Progress, Any]) -> tuple[Progress, Any]:
        progress, state, _ = loop.advance(
            objective, optimizer, *carry, limits, limits.max_steps, None
        )
        verdict = check(objective, progress.trail, limits.tol, dense=len(params) <= DENSE_SIZE)
        checked, ends = loop.planned(objective, progress, verdict), verdict.status != RUNNING
        if optimizer.may_project():
            ends &= ~lax.cond(
                ends & (progress.steps == 0),
                lambda: loop.has_left(progress.point, first_step(checked, state), limits.tol),
                lambda: False,
            )
        return checked._replace(status=jnp.where(ends, verdict.status, checked.status)), state

    state, passes = loop.initial_state(objective, optimizer, point := objective.at(params))
    # A search never leaves a minimum, so only other methods need the start tested.
    start = Progress.at_start(point, passes, not optimizer.searches()), state
    return lax.while_loop(lambda carry: carry[0].status == RUNNING, advance_and_check, start)[0]


def _stationarity(objective: Objective, params: jax.Array) -> jax.Array:
    """Zero at a solution, with a symmetric Jacobian."""
    if isinstance(objective, ProximalObjective):
        fixed = lax.stop_gradient(objective)
        rate = fixed.face(fixed.at(lax.stop_gradient(params))).rate
        return Envelope(objective.smooth, objective.term, rate).at(params).grad
    if not isinstance(objective, CompositeObjective):
        return objective.at(params).grad
    face = objective.face(objective.at(params))
    _, lower, upper = objective.nonsmooth
    held_at = jnp.where(params <= lower, lower, jnp.where(params >= upper, upper, 0))
    return jnp.where(
        face.free, face.at(jnp.where(face.free, params, held_at)).grad, params - held_at
    )


def _solve_symmetric(product: Any, right_side: jax.Array) -> jax.Array:
    def solve(product: Any, vector: jax.Array) -> jax.Array:
        if len(vector) <= DENSE_SIZE:
            hessian = jax.vmap(product)(jnp.eye(len(vector), dtype=vector.dtype))
            return Curvature.of_matrix(hessian).solve(vector)
        tolerance = epsilon(vector) ** 0.7 * jnp.linalg.norm(vector)
        return conjugate_gradients(product, -vector, tolerance, 10 * len(vector)).step

    return lax.custom_linear_solve(product, right_side, solve, symmetric=True)
