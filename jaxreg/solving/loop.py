"""The parts of a run: starting, stepping until something is due, and planning the next test."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.counting import counted_step, counting
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.arrays import library, select, while_loop
from jaxreg.runtime.compiling import compiled
from jaxreg.solving.convergence import Verdict
from jaxreg.solving.progress import RUNNING, Limits, Progress, Trail
from jaxreg.solving.result import Status

#: The most steps that one call records.
LOG_STEPS = 1024
MAX_LOGGED_PARAMS = 1000
# A schedule may start at zero and momentum may pass through it, so one idle step proves little.
_PATIENCE = 100


class Log(NamedTuple):
    """Entries of the history, without their times."""

    value: Any
    grad_norm: Any
    passes: Any
    params: Any | None

    @classmethod
    def entry(cls, objective: Objective, point: Point, passes: Any) -> "Log":
        logged = len(point.params) <= MAX_LOGGED_PARAMS
        params = objective.users_params(point.params) if logged else None
        grad_norm = library().linalg.norm(objective.users_grad(objective.steepest_slope(point)))
        return cls(point.value, grad_norm, passes, params)


@compiled
def start(
    objective: Objective, optimizer: Optimizer, params: Any, check_first: Any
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
    until: Any,
    record: bool,
) -> tuple[Progress, Any, Log | None]:
    """Step until the run ends, a check is due or `until` steps are done.

    The log's first entry is the point before these steps.
    """
    xp = library()
    first_step = progress.steps

    def unfinished(carry: tuple[Progress, Any, Any]) -> Any:
        progress = carry[0]
        within = progress.steps < xp.minimum(until, limits.max_steps)
        return (progress.status == RUNNING) & ~progress.due & within

    def step(carry: tuple[Progress, Any, Any]) -> tuple[Progress, Any, Any]:
        before, state, log = carry
        point, state, passes = counted_step(objective, optimizer.step, before.point, state)
        after = after_step(objective, optimizer, before, point, limits)
        after = after._replace(passes=before.passes + passes)
        if record:
            row, entry = after.steps - first_step, Log.entry(objective, point, after.passes)
            log = jax.tree.map(lambda rows, new: rows.at[row].set(new), log, entry)
        return after, state, log

    log = None
    if record:
        entry = Log.entry(objective, progress.point, progress.passes)
        log = jax.tree.map(lambda x: xp.broadcast_to(x, (LOG_STEPS + 1, *x.shape)), entry)
    progress, state, log = while_loop(unfinished, step, (progress, state, log))
    spent = (progress.status == RUNNING) & (progress.steps >= limits.max_steps)
    return progress._replace(status=_status(progress.status, (spent, Status.MAX_STEPS))), state, log


def wants_check(progress: Progress) -> bool:
    hopeless = progress.status in (Status.DIVERGED, Status.NOT_FINITE)
    return not hopeless and bool(progress.status != RUNNING or progress.due)


def planned(objective: Objective, progress: Progress, verdict: Verdict) -> Progress:
    """After a test for convergence: when the next is due, in case the run goes on."""
    xp = library()
    newton, dtype = verdict.newton, progress.scale.dtype
    progress = progress._replace(scale=xp.where(xp.isfinite(newton.scale), newton.scale, 1))
    # The Newton step shrinks roughly as the gradient does.
    needed = xp.clip(0.9 / verdict.excess, 1e-4, 0.7)
    return progress._replace(
        due=np.False_,
        gradient_target=(needed * progress.gradient_size(objective, progress.point)).astype(dtype),
        next_check=xp.maximum(2 * progress.steps, progress.next_check),
        check_passes=(progress.check_passes + newton.passes).astype(dtype),
    )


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
    xp = library()
    after = advance(objective, optimizer, progress, state, limits, np.int32(1), record)[0]
    old, new = xp.asarray(progress.point.params), xp.asarray(after.point.params)
    return abs(new - old).max() > 10 * limits.tol * abs(old).max()


def stops(objective: Objective, trail: Trail, limits: Limits) -> Any:
    """Whether the user's stop rule ends the run after the trail's last step."""
    xp = library()
    if limits.stop is None:
        return np.False_
    point, last = trail.point, trail.previous
    grad = objective.users_grad(objective.steepest_slope(point))
    step = objective.users_params(point.params - last.params)
    measures = [xp.linalg.norm(grad), abs(point.value - last.value), xp.linalg.norm(step)]
    return (xp.stack(measures) < limits.stop).any()


def after_step(
    objective: Objective, optimizer: Optimizer, before: Progress, point: Point, limits: Limits
) -> Progress:
    xp = library()
    last, finite = before.point, point.is_finite()
    moved = xp.any(point.params != last.params)
    idle = ~moved * (before.idle + 1)
    if optimizer.searches():
        # The second try starts afresh, without the memory that may have misled the first.
        stuck = (idle >= 2, Status.SEARCH_FAILED)
    else:
        stuck = (idle >= _PATIENCE, Status.STALLED)
    # A search refuses to overflow, and so sticks at the very end of a way down that has none.
    has_no_end = stuck[0] & (point.value < -(np.finfo(point.value.dtype).max ** 0.9))
    stopped = stops(objective, before.trail.after(point), limits)
    lowest = point.value <= before.best.value + before.best.rounding
    if optimizer.may_project():
        lowest |= before.steps == 0  # the start may be infeasible
    after = before._replace(
        point=point,
        previous=last,
        best=select(finite & lowest, point, before.best),
        extent=xp.maximum(before.extent, abs(point.params)),
        status=_status(
            before.status, (~finite | has_no_end, Status.DIVERGED), (stopped, Status.STOPPED), stuck
        ),
        steps=before.steps + 1,
        idle=idle,
        rises=before.rises + (point.value > last.value + last.rounding),
    )
    return after._replace(due=_check_is_due(objective, after, limits.tol))


def _check_is_due(objective: Objective, progress: Progress, tol: Any) -> Any:
    """The cheap test: whether the real one may pass."""
    xp = library()
    point, previous = progress.point, progress.previous
    gradient = progress.gradient_size(objective, point)
    # The next step is likely to be the last one, shrunk as the gradient has shrunk.
    shrinkage = xp.where(gradient == 0, 0, gradient / progress.gradient_size(objective, previous))
    remaining = abs(point.params - previous.params) * xp.minimum(shrinkage, 1)
    near = remaining.max() <= tol * progress.extent.max()
    promising = near & (gradient < progress.gradient_target)
    return promising | (progress.idle == 1) | (progress.steps >= progress.next_check)


def _status(current: Any, *cases: tuple[Any, Status]) -> Any:
    """The status of the first case that holds, or else the current one."""
    for holds, status in reversed(cases):
        current = select(holds, np.int32(status), current)
    return current
