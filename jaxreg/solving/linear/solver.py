"""The stages of the default method, in order. Each goes on from the last, within one budget.

1. On many rows, come near the minimum on a sample of them.
2. Take quick steps, for as long as the problem looks regular.
3. If that did not end in a proof, take careful ones, after finding out what X allows.

So the shortcuts can change the speed, and never the answer.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np

from jaxreg.objectives.base import DENSE_SIZE, MAX_HESSIAN_SIZE, Objective
from jaxreg.objectives.curvature import weak_curvature
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import Point
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import MOST_CURVED_WIDTH
from jaxreg.optimizers.bracketing import Exact
from jaxreg.optimizers.newton import Newton
from jaxreg.optimizers.proximal_newton import ProximalNewton
from jaxreg.runtime.threads import one_blas_thread, threads_for
from jaxreg.solving.defaults import MOST_PROXIMAL_NEWTON_SIZE, NEARLY
from jaxreg.solving.linear.by_products import ByProducts
from jaxreg.solving.linear.careful import Careful
from jaxreg.solving.linear.moments import Moments
from jaxreg.solving.linear.polishing import polished
from jaxreg.solving.linear.quick import quickly
from jaxreg.solving.linear.rank import ColumnSpace, examine, is_clearly_regular
from jaxreg.solving.linear.separation import diagnose
from jaxreg.solving.linear.stages import Journal, Stride
from jaxreg.solving.linear.start import usable_start
from jaxreg.solving.linear.steering import Steering
from jaxreg.solving.progress import RUNNING
from jaxreg.solving.result import FINAL, Result, Status
from jaxreg.solving.task import Task
from jaxreg.wording import words

# From this many parameters on, a sample's Hessian is costly enough to form in float32.
_COARSE_SIZE = 64
# A regular problem takes under half as many.
_QUICK_STEPS = 40
# On word counts, rounds of an active set beyond this size cost more than products do.
_MOST_SPARSE_WITH_L1 = 400


def can_find_rank(problem: Problem, objective: LinearObjective) -> bool:
    return objective.matrix.columns <= _most_size(problem, objective)


def suits_hessian(problem: Problem, objective: LinearObjective) -> bool:
    most = most_with_l1(objective) if problem.l1 > 0 else _most_size(problem, objective)
    return problem.size <= most and objective.loss.width <= MOST_CURVED_WIDTH


def most_with_l1(objective: LinearObjective) -> int:
    """The most parameters on which an active set is faster than products."""
    return MOST_PROXIMAL_NEWTON_SIZE if objective.matrix.is_dense else _MOST_SPARSE_WITH_L1


def _most_size(problem: Problem, objective: LinearObjective) -> int:
    """Products with a sparse X are so cheap that a Hessian soon stops paying, unless it is needed
    to find dependent columns."""
    if objective.matrix.is_dense:
        return MAX_HESSIAN_SIZE
    return DENSE_SIZE if problem.l2 > 0 or problem.l1 > 0 else 4 * DENSE_SIZE


class LinearSolver:
    """Solves for one X, y and weights. What it learns of them serves the next penalty too."""

    def __init__(self) -> None:
        self.design: ColumnSpace | None = None
        #: At the last solution, if the test formed it from all the rows.
        self.hessian: np.ndarray | None = None
        self._steering = Steering()
        self._sample: dict[str, Any] | None = None
        #: Of a quadratic loss, once it has been solved.
        self.moments: Moments | None = None
        self._coarse = self._needs_digits = False

    def solve(self, task: Task, journal: Journal, with_rank: bool = False) -> Result:
        """`task` is centred."""
        assert task.problem is not None
        assert isinstance(task.smooth, LinearObjective)
        self._task, self._problem, self._journal = task, task.problem, journal
        self._free = task.problem.free_columns()
        self._smooth: LinearObjective = self._pinned(task.smooth)
        if self._needs_digits:
            self._smooth = self._precisely(self._smooth)
        with threads_for(len(task.start), task.smooth.matrix.rows):
            if suits_hessian(task.problem, task.smooth):
                last, steering = self._quickly(with_rank), self._steering
                is_known = last.status == Status.CONVERGED and not steering.is_sampled
                self.hessian = steering.hessian if is_known else None
                if last.status not in FINAL and not (journal.is_spent and journal.steps):
                    last = self._carefully(last)
            else:
                last = self._by_products()
            return self._finished(last)

    def _quickly(self, with_rank: bool) -> Stride:
        task, steering = self._task, self._steering
        lacks_design = self._has_free_columns and self.design is None  # as after a penalised solve
        if self.moments is not None and not lacks_design:
            last = self._follow(self.moments.replace(smooth=self._smooth), None, task.start, most=2)
            if last.status == Status.CONVERGED:
                return last
        start = self._start(self._drawn())
        opening = self._problem.first_look.opening
        opening = opening if opening and opening.serves(self._smooth, start) else None
        if steering.gram is None or lacks_design:
            self._look_at_columns(start, with_rank, opening and opening.gram)
        sample, smooth = self._drawn(), self._smooth
        start = self._smallest(start) if task.start_is_given else start
        if opening is not None and smooth.matrix is opening.objective.matrix:
            start = self._task.around(Moments(smooth, opening.point, opening.gram)).at(start)
        if self._free.all() and self.design and self.design.ill_conditioned:
            return self._follow(smooth, sample, start, most=0)
        if sample is not None and not task.start_is_given and not smooth.is_quadratic:
            start = self._near(sample, start)
        last = self._follow(smooth, sample, start, most=_QUICK_STEPS)
        if last.status == Status.CONVERGED and smooth.is_quadratic:
            l1 = 0 if task.nonsmooth is None else task.nonsmooth.l1
            self.moments = Moments.around(smooth, last.trail.point, steering.gram, l1)
        return last

    def _look_at_columns(self, start: Any, with_rank: bool, gram: Any) -> None:
        """Form the first Hessian. If it is clearly regular, then so is X."""
        steering, smooth = self._steering, self._smooth
        self._coarse = len(start) >= _COARSE_SIZE and not smooth.is_quadratic
        sample = self._drawn()
        steering.set_out(smooth, sample, self._task.nonsmooth)
        steering.refresh(start, gram)
        if not is_clearly_regular(steering.hessian, coarse=True):
            self._smooth = smooth = self._precisely(smooth)
        coarse, wants_design = bool(sample and sample.coarse), with_rank or self._has_free_columns
        if wants_design and smooth.loss.is_scalar and is_clearly_regular(steering.gram, coarse):
            self.design = ColumnSpace()
            return
        if coarse and not is_clearly_regular(steering.hessian, coarse):
            self._coarse, steering.gram = False, None
        if wants_design:
            self.design = examine(smooth, sample)
            self._smooth = self._pinned(smooth)

    def _follow(self, smooth: Objective, sample: Any, start: Any, most: int) -> Stride:
        """`start` is the parameters, or the point there."""
        objective, journal = self._task.around(smooth), self._journal
        self._steering.set_out(self._smooth, sample, self._task.nonsmooth)
        point = start if isinstance(start, Point) else objective.at(start)
        stage = quickly(objective, self._steering, point, journal.limits.tol)
        return journal.follow(objective, stage, most)

    def _near(self, sample: LinearObjective, start: Any) -> Any:
        """Roughly the sample's minimum, if that serves: columns may separate a sample alone."""
        steering, objective = self._steering, self._task.around(sample)
        steering.set_out(sample, None, self._task.nonsmooth)
        strides = quickly(objective, steering, objective.at(start), None)
        for stride in itertools.islice(strides, _QUICK_STEPS // 2):
            if stride.status != RUNNING:
                break
        point = self._task.around(self._smooth).at(stride.trail.point.params)
        is_better = point.is_finite() and point.value < stride.trail.first.value
        steering.refresh(point.params if is_better else start)
        steering.new_passes()  # which were the sample's
        return point if is_better else start

    def _carefully(self, last: Stride) -> Stride:
        self._smooth = smooth = self._precisely(self._smooth)
        params, nonsmooth = last.trail.point.params, self._task.nonsmooth
        careful = Careful(self._task, self._journal)
        if nonsmooth is not None:
            last = careful.run(ProximalNewton(), smooth, params)
        elif careful.runs_away(last):
            return last
        elif (smooth := self._resolving(params)).is_quadratic:
            last = careful.last_steps(Newton(1.0), smooth, last)
        else:
            # If few rows have curvature, as for Huber's loss, an exact search finds the next.
            last = careful.run(Newton(Exact()), smooth, params)
            if smooth.precise and last.status not in FINAL and not self._is_all_but_there(last):
                smooth = self._smooth  # the loss may not be convex
                last = careful.run(Newton(Exact()), smooth, last.trail.point.params)
        is_rounding = (smooth.is_quadratic and nonsmooth is None) or self._is_all_but_there(last)
        if last.status not in FINAL and is_rounding and (exact := smooth.exactly()):
            optimizer = Newton(1.0) if nonsmooth is None else ProximalNewton()
            last = careful.last_steps(optimizer, exact, last)
        return last

    def _resolving(self, params: Any) -> LinearObjective:
        """XᵀRX cannot vouch for directions that it cannot resolve, but QR of √R·X can."""
        smooth = self._smooth
        curvature = smooth.curvature(params)
        if not curvature.values.min() > 10 * weak_curvature(params):
            precise = smooth.replace(precise=True)
            if np.isfinite((finer := precise.curvature(params)).values).all():
                smooth, curvature = precise, finer
        return smooth.replace(constant_curvature=curvature) if smooth.is_quadratic else smooth

    def _is_all_but_there(self, last: Stride) -> bool:
        """Whether so little is left to go that it must be rounding that hides the way."""
        verdict, tol = last.verdict, self._journal.limits.tol
        return verdict is not None and (verdict.blurred or 1 < verdict.excess < NEARLY / tol)

    def _by_products(self) -> Stride:
        self._smooth = smooth = self._precisely(self._smooth)
        start = self._start(None)
        if self._has_free_columns and self.design is None and can_find_rank(self._problem, smooth):
            self.design = examine(smooth)
        start = self._smallest(start) if self._task.start_is_given else start
        with one_blas_thread:  # the time goes into passes, which need every core
            is_small = len(start) <= min(DENSE_SIZE, most_with_l1(smooth))
            if self._task.nonsmooth is not None and is_small:  # though the loss has many outputs
                return Careful(self._task, self._journal).run(ProximalNewton(), smooth, start)
            return ByProducts(self._task, self._journal).solve(smooth, start)

    def _finished(self, last: Stride) -> Result:
        smooth, journal = self._smooth, self._journal
        result = journal.result(smooth, last)
        if not result.converged or not last.verdict or not last.verdict.newton.is_borne_out:
            result = diagnose(self._task, last.trail.point.params, last.verdict, result)
        if not result.converged or self._task.bounded:
            return result
        assert last.verdict is not None
        params, value, message = result.params, result.value, result.message
        is_smooth = self._task.nonsmooth is None
        is_direct = smooth.is_quadratic and is_smooth and not self._task.start_is_given
        if is_direct and suits_hessian(self._problem, smooth):
            point, newton = last.trail.point, last.verdict.newton
            solve = newton.curvature.solve if newton.curvature else self._steering.solver(point)
            params, value = polished(smooth, point, newton, solve)
        if self.design and self.design.null_space is not None:
            params = smooth.users_params(self._smallest(smooth.centring.centred_params(params)))
            features = smooth.arrangement.features
            message += is_smooth * (
                f" {words().matrix} has rank {self.design.rank(features)} with {features} "
                "columns; of the equally good coefficients, these are the smallest."
            )
        return dataclasses.replace(result, params=params, value=value, message=message)

    def _smallest(self, params: Any) -> Any:
        """Without any part that dependent columns cancel, which could only cost digits."""
        tied = (self.design or ColumnSpace()).among(self._free)
        if tied.null_space is None or self._task.bounded:
            return params
        return tied.smallest(self._smooth.arrangement, params)

    def _start(self, sample: LinearObjective | None) -> Any:
        task, smooth = self._task, self._smooth
        if task.start_is_given or smooth.is_quadratic:
            return task.start
        return usable_start(smooth, sample or smooth, task.start, task.nonsmooth)

    def _drawn(self) -> LinearObjective | None:
        """A sample of the rows, if there are enough to gain by it."""
        self._sample = self._sample or self._problem.first_look.sample(self._smooth)
        return self._smooth.replace(**self._sample, coarse=self._coarse) if self._sample else None

    def _precisely(self, smooth: LinearObjective) -> LinearObjective:
        """An ill-conditioned X has no digits to spare for faster passes."""
        self._needs_digits = True
        return smooth.replace(matrix=smooth.matrix.precisely())

    def _pinned(self, smooth: LinearObjective) -> LinearObjective:
        """`smooth`, told of the directions in which the whole objective is constant."""
        if self._task.bounded:
            return smooth
        return (self.design or ColumnSpace()).pinning(smooth, self._free)

    @property
    def _has_free_columns(self) -> bool:
        """Only among those can dependence leave the minimum open."""
        return bool(self._free.any()) or not len(self._free)
