"""The compiled parts of a run: starting, stepping until something is due, and concluding."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.objectives.base import Objective
from jaxreg.objectives.counting import counted_step, counting
from jaxreg.objectives.point import Point, select
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.precision import library_of
from jaxreg.solving.convergence import Verdict, check, check_with_sample
from jaxreg.solving.progress import RUNNING, Limits, Progress
from jaxreg.solving.result import Status

#: The most steps that one call records.
LOG_STEPS = 1024
MAX_LOGGED_PARAMS = 1000
# A schedule may start at zero and momentum may pass through it, so one idle step proves little.
_PATIENCE = 100


class Log(NamedTuple):
    """Entries of the history, without their times."""

    value: jax.Array
    grad_norm: jax.Array
    passes: jax.Array
    params: jax.Array | None

    @classmethod
    def entry(cls, objective: Objective, progress: Progress) -> "Log":
        point = progress.point
        logged = len(point.params) <= MAX_LOGGED_PARAMS
        params = objective.users_params(point.params) if logged else None
        grad_norm = jnp.linalg.norm(objective.users_grad(objective.steepest_slope(point)))
        return cls(point.value, grad_norm, progress.passes, params)


@compiled
def start(
    objective: Objective, optimizer: Optimizer, params: jax.Array, check_first: jax.Array
) -> tuple[Progress, Any]:
    point = objective.at(params)
    state, passes = counting(objective, optimizer.init, point)
    return Progress.at_start(point, 1 + passes, check_first), state


@functools.partial(compiled, static=("record",))
def advance(
    objective: Objective,
    optimizer: Optimizer,
    progress: Progress,
    state: Any,
    limits: Limits,
    until: jax.Array,
    resolution: jax.Array | None,
    record: bool,
) -> tuple[Progress, Any, Log | None]:
    """Step until the run ends, a check is due or `until` steps are done.

    The log's first entry is the point before these steps.
    """
    first_step = progress.steps

    def unfinished(carry: tuple[Progress, Any, Any]) -> jax.Array:
        progress = carry[0]
        within = progress.steps < jnp.minimum(until, limits.max_steps)
        return (progress.status == RUNNING) & ~progress.due & within

    def step(carry: tuple[Progress, Any, Any]) -> tuple[Progress, Any, Any]:
        before, state, log = carry
        point, state, passes = counted_step(objective, optimizer.step, before.point, state)
        after = _after_step(objective, optimizer, before, point, limits)
        after = after._replace(
            passes=before.passes + passes,
            due=_check_is_due(objective, after, limits.tol, resolution),
        )
        if record:
            row, entry = after.steps - first_step, Log.entry(objective, after)
            log = jax.tree.map(lambda rows, new: rows.at[row].set(new), log, entry)
        return after, state, log

    log = None
    if record:
        entry = Log.entry(objective, progress)
        log = jax.tree.map(lambda x: jnp.broadcast_to(x, (LOG_STEPS + 1, *x.shape)), entry)
    progress, state, log = lax.while_loop(unfinished, step, (progress, state, log))
    spent = (progress.status == RUNNING) & (progress.steps >= limits.max_steps)
    return progress._replace(status=_status(progress.status, (spent, Status.MAX_STEPS))), state, log


@functools.partial(compiled, static=("dense",))
def judge(
    objective: Objective, sample: Objective | None, progress: Progress, tol: jax.Array, dense: bool
) -> tuple[Progress, Verdict, jax.Array]:
    """Run the test for convergence, and plan the next in case the run goes on."""
    if sample is None:
        verdict = check(objective, progress, tol, dense)
    else:
        verdict = check_with_sample(objective, sample, progress, tol)
    scale = jnp.where(jnp.isfinite(verdict.scale), verdict.scale, 1)
    progress = progress._replace(scale=scale)
    # The Newton step shrinks roughly as the gradient does.
    needed = jnp.clip(0.9 / verdict.excess, 1e-4, 0.7)
    planned = progress._replace(
        due=jnp.array(False),
        gradient_target=needed * progress.gradient_size(objective, progress.point),
        next_check=jnp.maximum(2 * progress.steps, progress.next_check),
        check_passes=progress.check_passes + verdict.passes,
    )
    return planned, verdict, verdict.passed()


def ends_at_last(optimizer: Optimizer, status: Any) -> Any:
    """Whether a run returns its last point, and not its lowest, which may break a constraint."""
    if optimizer.may_project():
        return status != Status.DIVERGED
    return (status == Status.CONVERGED) | (status == Status.STOPPED)


def leaves_start(
    objective: Objective,
    optimizer: Optimizer,
    progress: Progress,
    state: Any,
    limits: Limits,
    record: bool,
) -> Any:
    """Whether a step leaves a start that is a minimum, as it does if that is infeasible."""
    after = advance(objective, optimizer, progress, state, limits, np.int32(1), None, record)[0]
    library = library_of(after.point.params)
    old, new = library.asarray(progress.point.params), library.asarray(after.point.params)
    return abs(new - old).max() > 10 * limits.tol * abs(old).max()


def _after_step(
    objective: Objective, optimizer: Optimizer, before: Progress, point: Point, limits: Limits
) -> Progress:
    last, finite = before.point, point.is_finite()
    moved = jnp.any(point.params != last.params)
    idle = jnp.where(moved, 0, before.idle + 1)
    if optimizer.searches():
        # The second try starts afresh, without the memory that may have misled the first.
        stuck = (idle >= 2, Status.SEARCH_FAILED)
    else:
        stuck = (idle >= _PATIENCE, Status.STALLED)
    stopped = jnp.array(False)
    if limits.stop is not None:
        grad, step = (
            objective.users_grad(objective.steepest_slope(point)),
            objective.users_params(point.params - last.params),
        )
        measures = [jnp.linalg.norm(grad), jnp.abs(point.value - last.value), jnp.linalg.norm(step)]
        stopped = jnp.any(jnp.stack(measures) < limits.stop)
    lowest = point.value <= before.best.value + before.best.rounding
    if optimizer.may_project():
        lowest |= before.steps == 0  # the start may be infeasible
    return before._replace(
        point=point,
        previous=last,
        best=select(finite & lowest, point, before.best),
        extent=jnp.maximum(before.extent, jnp.abs(point.params)),
        status=_status(before.status, (~finite, Status.DIVERGED), (stopped, Status.STOPPED), stuck),
        steps=before.steps + 1,
        idle=idle,
        rises=before.rises + (point.value > last.value + last.rounding),
    )


def _check_is_due(
    objective: Objective, progress: Progress, tol: jax.Array, resolution: jax.Array | None
) -> jax.Array:
    """The cheap test: whether the real one may pass."""
    point, previous = progress.point, progress.previous
    gradient = progress.gradient_size(objective, point)
    # The next step is likely to be the last one, shrunk as the gradient has shrunk.
    shrinkage = jnp.where(gradient == 0, 0, gradient / progress.gradient_size(objective, previous))
    remaining = jnp.abs(point.params - previous.params) * jnp.minimum(shrinkage, 1)
    size = jnp.max(progress.extent) if resolution is None else resolution
    near = jnp.all(remaining <= tol * jnp.maximum(jnp.abs(point.params), size))
    promising = near & (gradient < progress.gradient_target)
    return promising | (progress.idle == 1) | (progress.steps >= progress.next_check)


def _status(current: jax.Array, *cases: tuple[jax.Array, Status]) -> jax.Array:
    """The status of the first case that holds, or else the current one."""
    for holds, status in reversed(cases):
        current = jnp.where(holds, jnp.int32(status), current)
    return current
