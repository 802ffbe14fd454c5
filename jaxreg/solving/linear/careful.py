"""A named optimizer's steps and the full test, run by Python, so that nothing compiles."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.counting import counted_step
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.newton import Newton
from jaxreg.optimizers.proximal_newton import ProximalNewton
from jaxreg.solving import loop
from jaxreg.solving.convergence import check
from jaxreg.solving.defaults import LAST_STEPS
from jaxreg.solving.linear.projected import ProjectedNewtonCG
from jaxreg.solving.linear.separation import diagnose
from jaxreg.solving.linear.stages import Journal, Stride
from jaxreg.solving.newton_steps import NewtonStep
from jaxreg.solving.progress import RUNNING, Limits, Progress
from jaxreg.solving.result import FINAL, Status
from jaxreg.solving.task import Task

# After this many tests that rounding has blurred, further steps in this precision are in vain.
_MOST_BLURS = 3
_NEWTONS = Newton, ProximalNewton, ProjectedNewtonCG


class Careful:
    """Runs such stages for one task. `smooth` stands in for the task's own smooth part."""

    #: Whether the test may form the Hessian.
    is_dense = True

    def __init__(self, task: Task, journal: Journal) -> None:
        self.task, self.journal = task, journal

    def run(
        self, optimizer: Optimizer, smooth: Objective, start: Any, tests: int = 1, most: int = 0
    ) -> Stride:
        """The first `tests` points are tested whether or not they seem to be the minimum."""
        objective = self.task.around(smooth)
        stage = self.strides(objective, optimizer.ready_to_compile(start.dtype), start, tests)
        return self.journal.follow(objective, stage, most or optimizer.default_max_steps)

    def last_steps(self, optimizer: Optimizer, smooth: Objective, before: Stride) -> Stride:
        """A few, each of which may be the one. With no search, they may also do harm."""
        start = before.trail.point
        last = self.run(optimizer, smooth, start.params, tests=LAST_STEPS + 1, most=LAST_STEPS)
        if last.status in FINAL:
            return last
        gave_up = last.status == RUNNING and not self.journal.is_spent
        status = Status.SEARCH_FAILED if gave_up else last.status
        is_no_worse = last.trail.point.value <= start.value + start.rounding
        return (last if is_no_worse else before)._replace(status=status)

    def runs_away(self, last: Stride) -> bool:
        """Whether the data shows that there is no minimum, so that further steps are in vain."""
        result = self.journal.result(self.task.smooth, last)
        found = diagnose(self.task, last.trail.point.params, last.verdict, result)
        return found.status == Status.NO_FINITE_MINIMUM

    def strides(
        self, objective: Objective, optimizer: Optimizer, start: Any, tests: int
    ) -> Iterator[Stride]:
        point, tol = objective.at(start), self.journal.limits.tol
        progress, state = Progress.at_start(point, 0, np.False_), optimizer.init(objective, point)
        passes, limits, least_excess = 1.0, Limits(tol, np.inf), np.inf
        blurs = 0
        while True:
            status, verdict = int(progress.status), None
            # The gradient may have met its rounding. A test costs about one of Newton's steps.
            is_idle = isinstance(optimizer, _NEWTONS) and _is_idle(objective, progress)
            is_due = progress.due | (progress.steps < tests or is_idle)
            if loop.wants_check(progress._replace(due=is_due)):
                verdict = check(objective, progress.trail, tol, self.is_dense)
                progress = loop.planned(objective, progress, verdict)
                status = status if verdict.status == RUNNING else int(verdict.status)
                blurs += bool(verdict.blurred)
            if status == RUNNING and blurs >= _MOST_BLURS:
                status = Status.SEARCH_FAILED
            yield Stride(progress.trail, passes, status, verdict)
            # A Newton step that took the test many products is not found again, while such gain.
            after, passes = None, 0.0
            if verdict and not self.is_dense and verdict.excess < least_excess:
                least_excess, passes = verdict.excess, 1.0
                after = _after_newton_step(objective, progress.point, verdict.newton)
            if after is None:
                after, state, more = counted_step(objective, optimizer.step, progress.point, state)
                passes += more
            progress = loop.after_step(objective, optimizer, progress, after, limits)


def _after_newton_step(objective: Objective, point: Point, newton: NewtonStep) -> Point | None:
    """None if it does not lead down, or might cross a kink or a bound."""
    if newton.saddle or not newton.step.any() or objective.face(point) is not objective:
        return None
    after = objective.at(point.params + newton.step)
    return after if after.is_finite() and after.value <= point.value + point.rounding else None


def _is_idle(objective: Objective, progress: Progress) -> bool:
    """Whether the last step gained far less than the value's rounding."""
    point, previous = progress.point, progress.previous
    gain = abs(objective.steepest_slope(previous) @ (point.params - previous.params))
    return progress.steps > 0 and gain <= 1e-3 * point.rounding
