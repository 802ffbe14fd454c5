"""The default method for linear models.

Small problems take Newton steps. Large ones take their start and their curvature from a sample of
the rows, and finish on all rows with L-BFGS at one pass a step. If that does not converge,
Newton takes over, so the shortcuts can change the speed but never the answer.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxreg.matrices.sharded import Sharded
from jaxreg.objectives.base import DENSE_SIZE, MAX_HESSIAN_SIZE
from jaxreg.objectives.curvature import Curvature, weak_curvature
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Exact, Wolfe
from jaxreg.optimizers.lbfgs import PreconditionedLBFGS
from jaxreg.optimizers.newton import Newton
from jaxreg.runtime.checks import is_sparse
from jaxreg.runtime.compiling import compiled
from jaxreg.solving.convergence import NEGLIGIBLE
from jaxreg.solving.driver import Run, chain
from jaxreg.solving.progress import Limits
from jaxreg.solving.quick import quick_newton
from jaxreg.solving.rank import Design, curvature_at, examine, is_clearly_regular
from jaxreg.solving.refinement import refined, row_terms
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result, Status
from jaxreg.solving.separation import diagnose
from jaxreg.solving.task import Task

# Above this many multiplications a Hessian is worth reusing for several steps.
_CHEAP_HESSIAN = 10**8
# From this many parameters on, a sample's Hessian is costly enough to form in float32.
_COARSE_SIZE = 64
_SAMPLE_ROUNDS = 6
_SAMPLE_STEPS = 4
_SAMPLE_TOL = 0.01
_QUICK_STEPS = 40

_solve = compiled(Curvature.solve)


def suits_dense_hessian(problem: Problem) -> bool:
    """Products with a sparse X are so cheap that a Hessian soon stops paying, unless it is needed
    to find dependent columns."""
    if not is_sparse(problem.data.X):
        return problem.size <= MAX_HESSIAN_SIZE
    return problem.size <= (DENSE_SIZE if problem.l2 > 0 else 4 * DENSE_SIZE)


def is_small(problem: Problem) -> bool:
    """Whether a fresh Hessian at every step costs less than any way around it."""
    return problem.data.rows * problem.size**2 <= _CHEAP_HESSIAN and not problem.is_worth_sampling


class LinearSolver:
    """One solve of a centred task. Each stage goes on from the last, within one budget."""

    def __init__(self, task: Task, request: Request) -> None:
        assert task.problem is not None
        assert isinstance(task.smooth, LinearObjective)
        self.task, self.problem, self.request = task, task.problem, request
        self.limits = request.limits(task, Newton())
        self.design = Design()
        self.objective = self.design.pinning(task.smooth)
        self.params = task.start
        self.result: Result | None = None

    def solve(self, with_rank: bool) -> tuple[Result, int | None]:
        """The result, and the rank of X if it is wanted or comes free."""
        if is_small(self.problem) and self.request.is_plain and not self.problem.loss.quadratic:
            quick = quick_newton(self.objective, self.params, self.limits, with_rank)
            if quick is not None:
                return quick, self.objective.arrangement.features if with_rank else None
        if self.problem.loss.quadratic:
            self._solve_directly()
        else:
            self._solve_iteratively()
        assert self.result is not None
        arrangement, message = self.objective.arrangement, self.result.message
        rank = self.design.rank(arrangement.features)
        if not self.result.converged:
            return self.result, rank
        params, curvature = self.result.params, self.objective.constant_curvature
        # Refining is NumPy's work, and would fetch X from its devices.
        on_devices = isinstance(self.problem.data.X, Sharded)
        if curvature is not None and not arrangement.extras and not on_devices:
            terms, weakest = row_terms(self.problem), np.asarray(curvature.values).min()
            newton_step = functools.partial(_solve, curvature)
            params = refined(
                self.problem, terms, self.objective.centring, newton_step, weakest, params
            )
        if self.design.null_space is not None:
            centred = self.objective.centring.centred_params(params)
            params = self.objective.users_params(self.design.smallest(arrangement, centred))
            message += (
                f" X has rank {rank} with {arrangement.features} columns; of the equally good "
                "coefficients, these are the smallest."
            )
        return dataclasses.replace(self.result, params=params, message=message), rank

    def _solve_directly(self) -> None:
        """One factorisation gives the solution; further steps with it only remove rounding."""
        curvature = curvature_at(self.objective, self.params)
        if self._adapt_to_design(None, curvature):
            curvature = curvature_at(self.objective, self.params)
        self.objective = self.objective.replace(constant_curvature=curvature)
        polish = np.finfo(self.params.dtype).eps ** 0.8
        self._run(self._compiled(Newton(step=1.0)), steps=6, tol=min(polish, self.limits.tol))
        if not self._is_settled():
            self._run(self._compiled(Newton(Wolfe())))

    def _solve_iteratively(self) -> None:
        if is_small(self.problem):
            run = self._run(self._compiled(Newton(Wolfe())), steps=_QUICK_STEPS)
            self._adapt_to_design(None, run.verdict and run.verdict.curvature)
        else:
            run = self._run_quasi_newton(self.problem.sample(self.objective))
        # XᵀRX cannot vouch for directions that it cannot resolve.
        settled = self._is_settled() and not self.objective.precise
        if self._ran_away(run) or settled or (self._steps_left() == 0 and not self._is_settled()):
            return
        # If few rows have curvature, as for Huber's loss, an exact search finds the next that does.
        run = self._run(self._compiled(Newton(Exact())))
        if self.objective.precise and not self._is_settled():
            self.objective = self.objective.replace(precise=False)  # the loss may not be convex
            run = self._run(self._compiled(Newton(Exact())))
        self._ran_away(run)

    def _run_quasi_newton(self, sample: LinearObjective | None) -> Run:
        if sample is not None and len(self.params) >= _COARSE_SIZE:
            sample = sample.replace(coarse=True)
        curvature, resolution = curvature_at(sample or self.objective, self.params), None
        if not is_clearly_regular(curvature.matrix, curvature.scale, sample or self.objective):
            sample = sample and sample.replace(coarse=False)
            self._adapt_to_design(sample, None)
            sample = sample and sample.replace(null_space=self.objective.null_space)
            curvature = curvature_at(sample or self.objective, self.params)
        if sample is not None and not self.task.start_is_given:
            curvature, resolution = self._start_from(sample, curvature)
        optimizer = self._compiled(PreconditionedLBFGS(memory=20)).informed(curvature)
        return self._run(optimizer, steps=_QUICK_STEPS, sample=sample, resolution=resolution)

    def _start_from(self, sample: LinearObjective, curvature: Curvature) -> tuple[Curvature, Any]:
        """Move to the sample's minimum, roughly. Returns the curvature and the resolution there."""
        params, latest = self.params, curvature
        optimizer = self._compiled(PreconditionedLBFGS(memory=20))
        limits = Limits(_SAMPLE_TOL, _SAMPLE_STEPS)
        for _ in range(_SAMPLE_ROUNDS):
            run = Run(sample, optimizer.informed(latest), params, limits, dense=True).finish(1)
            if run.verdict is None or run.verdict.curvature is None:
                break
            params, latest = np.asarray(run.point.params), run.verdict.curvature
            # The sample's own error is about one of its standard errors; no need to do better.
            errors = np.asarray(run.verdict.resolution) / NEGLIGIBLE
            if np.all(np.abs(np.asarray(run.verdict.newton_step)) <= errors):
                self.params = params
                share = np.sqrt(sample.matrix.rows / self.objective.matrix.rows)
                return latest, (NEGLIGIBLE * share * errors).astype(params.dtype)
        # A sample that the columns separate runs away, even if the whole does not.
        return curvature, None

    def _adapt_to_design(self, sample: LinearObjective | None, curvature: Curvature | None) -> bool:
        """Find the rank of X, and say whether the objective had to change to allow for it."""
        self.design = examine(self.objective, sample, curvature)
        unresolved = curvature is None or bool(np.asarray(curvature.values).min() < self._weak())
        if self.design.null_space is not None and self.problem.l2 == 0:
            pinned = self.design.pinning(self.objective)
            self.objective = pinned.replace(precise=self.design.ill_conditioned)
            return True
        precise = unresolved and (self.design.ill_conditioned or self.design.null_space is not None)
        self.objective = self.objective.replace(precise=precise)
        return precise

    def _weak(self) -> float:
        return 10 * weak_curvature(self.params)

    def _run(
        self, optimizer: Optimizer, steps: float = np.inf, tol: float | None = None, **options: Any
    ) -> Run:
        left = self._steps_left()
        limits = Limits(self.limits.tol if tol is None else tol, min(steps, left), self.limits.stop)
        # A sample can vouch only along a step, so checking the start would cost a full Hessian.
        check_first = self.result is not None or (
            self.task.start_is_given and not options.get("sample")
        )
        run = Run(
            self.objective,
            optimizer,
            self.params,
            limits,
            history=self.request.history,
            check_first=check_first,
            dense=True,
            checkpoint=self.request.checkpoint,
            **options,
        ).finish()
        self.result = run.result() if self.result is None else chain(self.result, run.result())
        if run.status == Status.NOT_FINITE:
            self.params = self.task.start  # a sample's minimum may be outside the loss's domain
        else:
            self.params = np.asarray(run.point.params)
        return run

    def _steps_left(self) -> int:
        return max(self.limits.max_steps - (self.result.steps if self.result else 0), 0)

    def _compiled(self, optimizer: Any) -> Any:
        return optimizer.ready_to_compile(self.params.dtype)

    def _is_settled(self) -> bool:
        return self.result is not None and self.result.status in (Status.CONVERGED, Status.STOPPED)

    def _ran_away(self, run: Run) -> bool:
        assert self.result is not None
        self.result = diagnose(self.task, run, self.result)
        return self.result.status == Status.NO_FINITE_MINIMUM
