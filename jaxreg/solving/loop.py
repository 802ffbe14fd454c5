"""The parts of a run: starting, stepping until something is due, and planning the next test."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.counting import counted_step, counting
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.arrays import library, select, while_loop, with_row
from jaxreg.solving.convergence import Verdict
from jaxreg.solving.progress import RUNNING, Limits, Progress, Trail
from jaxreg.solving.result import History, Metrics, Status

#: A history holds the iterates up to this size.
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
    def entry(cls, objective: Objective, point: Point, passes: Any, with_params: bool) -> "Log":
        params = objective.users_params(point.params) if with_params else None
        grad_norm = library().linalg.norm(objective.users_grad(objective.steepest_slope(point)))
        return cls(point.value, grad_norm, passes, params)

    def history(self, seconds: np.ndarray, metrics: Metrics) -> History:
        """For entries that are stacked."""
        is_kept = self.params is not None and self.params.shape[1] <= MAX_LOGGED_PARAMS
        params = self.params if is_kept else None
        return History(*self[:3], params, seconds, metrics.scores(self.params))


class Logging(NamedTuple):
    """What one call to `advance` records."""

    steps: int
    with_params: bool

    @classmethod
    def of(cls, size: int, metrics: Metrics) -> "Logging":
        with_params = size <= MAX_LOGGED_PARAMS or bool(metrics)
        # Enough steps to hide a call's cost, in at most 32 MB.
        return cls(int(np.clip(2**22 // (size if with_params else 1), 1, 1024)), with_params)


def initial_state(objective: Objective, optimizer: Optimizer, point: Point) -> tuple[Any, Any]:
    """The optimizer's state, and the passes that it and `point` took."""
    state, passes = counting(objective, optimizer.init, point)
    return state, 1 + passes


def advance(
    objective: Objective,
    optimizer: Optimizer,
    progress: Progress,
    state: Any,
    limits: Limits,
    until: Any,
    logging: Logging | None,
) -> tuple[Progress, Any, Log | None]:
    """Step until the run ends, a check is due or `until` steps are done.

    The log's first entry is the point before these steps.
    """
    xp = library()
    first_step = progress.steps

    def is_spent(progress: Progress) -> Any:
        return (progress.steps >= limits.max_steps) | (progress.passes >= limits.max_passes)

    def unfinished(carry: tuple[Progress, Any, Any]) -> Any:
        progress = carry[0]
        within = (progress.steps < until) & ~is_spent(progress)
        return (progress.status == RUNNING) & ~progress.due & within

    def step(carry: tuple[Progress, Any, Any]) -> tuple[Progress, Any, Any]:
        before, state, log = carry
        point, state, passes = counted_step(objective, optimizer.step, before.point, state)
        after = after_step(objective, optimizer, before, point, limits)
        after = after._replace(passes=before.passes + passes)
        if logging:
            entry = Log.entry(objective, point, after.passes, logging.with_params)
            row = after.steps - first_step
            log = jax.tree.map(lambda rows, new: with_row(rows, row, new), log, entry)
        return after, state, log

    log = None
    if logging:
        entry = Log.entry(objective, progress.point, progress.passes, logging.with_params)
        log = jax.tree.map(lambda x: xp.full((logging.steps + 1, *x.shape), x), entry)
    progress, state, log = while_loop(unfinished, step, (progress, state, log))
    ends = (progress.status == RUNNING) & is_spent(progress)
    return progress._replace(status=_status(progress.status, (ends, Status.MAX_STEPS))), state, log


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


def has_left(start: Point, after: Point, tol: Any) -> Any:
    """Whether a step has left a start that is a minimum, as it does if that is infeasible."""
    return abs(after.params - start.params).max() > 10 * tol * abs(start.params).max()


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
