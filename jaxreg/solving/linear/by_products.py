"""The stages for a model with too many parameters for a Hessian, which use only its products."""

import functools
from collections.abc import Iterator
from typing import Any

from jaxreg.objectives.base import Objective
from jaxreg.objectives.linear import LinearObjective
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.lbfgs import LBFGS
from jaxreg.optimizers.momentum import FISTA
from jaxreg.optimizers.newton import PreconditionedNewtonCG
from jaxreg.solving.linear.approach import approaching
from jaxreg.solving.linear.careful import Careful
from jaxreg.solving.linear.projected import ProjectedNewtonCG, by_active_set
from jaxreg.solving.linear.stages import Stride
from jaxreg.solving.progress import RUNNING
from jaxreg.solving.result import FINAL, Status

# The steps after which to ask whether there is a minimum at all.
_LOOKS = 15, 20, 30, 45, 60, 120, 240


class ByProducts(Careful):
    is_dense = False

    def solve(self, smooth: LinearObjective, start: Any) -> Stride:
        journal, is_near, is_smooth = self.journal, self.task.start_is_given, self.task.is_smooth
        # It pays where a product costs more than a gradient. A stop rule would cut off its test.
        if is_smooth and not (is_near or smooth.keeps_curvatures) and journal.limits.stop is None:
            stage = approaching(smooth, start, journal.limits.tol)
            last = journal.follow(smooth, self._unless_endless(stage))
            if last.status != RUNNING or journal.is_spent:
                return last
            start, is_near = last.trail.point.params, True
        newton, last_resort, closing = self._optimizers()
        for optimizer in newton, last_resort:
            last = self.run(optimizer, smooth, start, tests=int(is_near))
            if last.status in FINAL or journal.is_spent or self.runs_away(last):
                break
            if self._has_only_noise(last) and (exact := smooth.exactly()):
                return self.last_steps(closing, exact, last)
            start = last.trail.point.params
        return last

    def _optimizers(self) -> tuple[Optimizer, Optimizer, Optimizer]:
        """Newton's method; a last resort; and Newton's for the steps in doubled precision."""
        if self.task.is_smooth:
            return PreconditionedNewtonCG(Wolfe()), LBFGS(), PreconditionedNewtonCG(1.0)
        assert self.task.problem is not None
        direct = functools.partial(by_active_set, self.task)
        newton = ProjectedNewtonCG(direct, self.task.problem.arrangement.is_coefficient)
        return newton, FISTA(), newton.replace(is_searched=False)

    def strides(
        self, objective: Objective, optimizer: Optimizer, start: Any, tests: int
    ) -> Iterator[Stride]:
        """They end once rounding hides the way."""
        for stride in self._unless_endless(super().strides(objective, optimizer, start, tests)):
            is_lost = stride.status == RUNNING and self._has_only_noise(stride)
            yield stride._replace(status=Status.SEARCH_FAILED) if is_lost else stride

    def _unless_endless(self, stage: Iterator[Stride]) -> Iterator[Stride]:
        """It ends early on a way to infinity, which would take hundreds of ever dearer steps.

        The value must have settled, so that the parameters that have a limit are near it.
        """
        for taken, stride in enumerate(stage):
            point, previous, first, _ = stride.trail
            gain, fall = previous.value - point.value, first.value - point.value
            is_due = taken in _LOOKS and gain <= self.journal.limits.tol * fall
            is_over = is_due and stride.status == RUNNING and self.runs_away(stride)
            yield stride._replace(status=Status.MAX_STEPS) if is_over else stride

    def _has_only_noise(self, stride: Stride) -> bool:
        """Whether its test found a gradient that rounding alone could have made."""
        if stride.verdict is None:
            return False
        newton, grad = stride.verdict.newton, self.task.objective.steepest_slope(stride.trail.point)
        return 0 < abs(grad / newton.scale).max() <= (newton.blur * newton.scale).max()
