"""Which way to a solution each kind of problem takes."""

import dataclasses
from collections.abc import Callable
from typing import Any

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.precision import to_host, under_transformation
from jaxreg.solving.defaults import default_optimizers, first_success
from jaxreg.solving.kinks.solver import across_kinks
from jaxreg.solving.linear.moments import Moments
from jaxreg.solving.linear.rank import examine
from jaxreg.solving.linear.separation import diagnose
from jaxreg.solving.linear.shifts import summing_to_zero
from jaxreg.solving.linear.solver import LinearSolver, can_find_rank
from jaxreg.solving.linear.stages import Journal
from jaxreg.solving.linear.start import usable_start
from jaxreg.solving.linear.wide import is_wide, narrowed
from jaxreg.solving.linear.working_set import WorkingSet, suits_working_set
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result, Solved, Status
from jaxreg.solving.task import Task
from jaxreg.solving.traced import solve_traced
from jaxreg.wording import words


class Solver:
    """Use one again only for the same data with another penalty, which it then solves sooner."""

    def __init__(self) -> None:
        self._linear, self._working_set = LinearSolver(), WorkingSet()
        self._narrow: tuple[Problem, Callable[[Any], Any], Solver] | None = None

    @property
    def moments(self) -> Moments | None:
        return self._linear.moments

    def flat(
        self, problem: Problem, request: Request, x0: Any, bounds: Any, with_rank: bool = False
    ) -> Solved:
        """With the parameters as one vector."""
        task = Task.of(problem, x0, (), bounds, pad=request.optimizer is None)
        return self.solve(task, request, with_rank)

    def solve(self, task: Task, request: Request, with_rank: bool = False) -> Solved:
        if under_transformation():
            return Solved(_solve_traced(task, request))
        if task.is_linear:
            return self._solve_linear(task, request, with_rank)
        if request.optimizer is None:
            return Solved(first_success(task, request))
        return Solved(request.run(task, request.optimizer).result())

    def _solve_linear(self, task: Task, request: Request, with_rank: bool) -> Solved:
        problem, smooth, design, hessian = task.problem, task.smooth, None, None
        assert problem is not None
        assert isinstance(smooth, LinearObjective)
        if request.optimizer is not None:
            if not task.start_is_given:
                start = usable_start(smooth, smooth, task.start, task.nonsmooth)
                task = task._replace(start=start)
            run = request.run(task, request.optimizer)
            result = diagnose(task, run.point.params, run.verdict, run.result())
        elif is_wide(problem) and task.nonsmooth is None and not task.start_is_given:
            return self._solve_wide(problem, request)
        else:
            journal = Journal(request, request.limits(task, None))
            if (saved := journal.resume(task)) is not None:
                task = task._replace(start=saved, start_is_given=True)
            if task.start_is_given:  # a huge shift would make any step look small
                task = task._replace(start=_unshifted(task, task.start))
            if kinked := across_kinks(task, journal):
                result, design = kinked
            elif suits_working_set(task, request):
                result = self._working_set.solve(task, journal)
            else:
                result = self._linear.solve(task.centred(), journal, with_rank)
                design, hessian = self._linear.design, self._linear.hessian
            if not kinked and (kinked := across_kinks(task, journal, after=result)):
                (result, design), hessian = kinked, None
        if design is None and with_rank and can_find_rank(problem, smooth) and not is_wide(problem):
            design = examine(smooth)
        if result.converged:
            result = dataclasses.replace(result, params=_unshifted(task, result.params))
        return Solved(result, design and design.rank(problem.arrangement.features), hessian)

    def _solve_wide(self, problem: Problem, request: Request) -> Solved:
        self._narrow = narrow, widen, solver = self._narrow or (*narrowed(problem), Solver())
        request = dataclasses.replace(request, metrics=request.metrics.after(widen))
        result, rank, _ = solver.flat(narrow.varied(l2=problem.l2), request, None, None, True)
        features = problem.data.X.shape[1]
        message = f"{result.message} {words().matrix} has rank {rank} with {features} columns."
        if result.status == Status.NO_FINITE_MINIMUM:
            message = (
                f"No finite minimum: the {features} columns, more than there are rows, together "
                "separate the targets, or there is one class. "
                f"Add a penalty, such as {words().option('l2', 1)}."
            )
        return Solved(dataclasses.replace(shaped(result, widen), message=message), rank)


def _unshifted(task: Task, params: Any) -> Any:
    """Without a shift of all the outputs, where the loss ignores it and no `l1` or bound minds."""
    problem, smooth = task.problem, task.smooth
    assert problem is not None
    assert isinstance(smooth, LinearObjective)
    if not smooth.ignores_shifts or task.bounded:
        return params
    free = problem.l1 * problem.penalty_factors.l1 == 0
    return summing_to_zero(problem.arrangement, params, slopes=free)


def solve_problem(
    problem: Problem, request: Request, x0: Any = None, bounds: Any = None, with_rank: bool = False
) -> Solved:
    """With the parameters in the user's shape, as from `solve`."""
    found = Solver().flat(problem, request, x0, bounds, with_rank)
    if problem.model is None:
        return found
    return found._replace(result=shaped(found.result, problem.layout.unflatten))


def solve(task: Task, request: Request) -> Result:
    return shaped(Solver().solve(task, request)[0], task.layout.unflatten)


def shaped(result: Result, convert: Callable[[Any], Any]) -> Result:
    """`result` with `convert` applied to its parameters, those in its history too."""
    history = result.history
    if history is not None and history.params is not None:
        history = history._replace(params=convert(history.params))
    return dataclasses.replace(result, params=to_host(convert(result.params)), history=history)


def _solve_traced(task: Task, request: Request) -> Result:
    if request.history:
        raise ValueError(
            "history=True has no fixed length, so it cannot be used under jit, vmap or grad."
        )
    optimizer = request.optimizer or default_optimizers(task)[0]
    limits = request.limits(task, optimizer)
    task = task if request.optimizer else task.centred()
    return solve_traced(task.objective, task.keyed(optimizer), task.start, limits)
