"""Which way to a solution each kind of problem takes."""

import dataclasses
from collections.abc import Callable
from typing import Any

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.checks import require_finite
from jaxreg.runtime.compiling import make_room
from jaxreg.runtime.precision import to_host, under_transformation
from jaxreg.solving.defaults import default_optimizers, first_success
from jaxreg.solving.least_squares import LeastSquares, suits_least_squares
from jaxreg.solving.linear import LinearSolver, suits_dense_hessian
from jaxreg.solving.rank import examine
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result, Status
from jaxreg.solving.separation import diagnose
from jaxreg.solving.shifts import summing_to_zero
from jaxreg.solving.task import Task
from jaxreg.solving.traced import solve_traced
from jaxreg.solving.wide import is_wide, narrowed
from jaxreg.solving.working_set import by_working_set, suits_working_set


def solve_problem(
    problem: Problem, request: Request, x0: Any = None, bounds: Any = None, with_rank: bool = False
) -> tuple[Result, int | None]:
    """`solve`, after trying the ways that need no copy of the data on JAX's side."""
    make_room()
    if problem.model is None and bounds is None and not under_transformation():
        if _suits_narrowing(problem, request) and x0 is None:
            return _solve_wide(problem, request)
        if result := _by_least_squares(problem, request, x0, with_rank):
            return result, problem.arrangement.features if with_rank else None
    task = Task.of(problem, x0, (), bounds, pad=request.optimizer is None)
    return solve(task, request, with_rank)


def solve(task: Task, request: Request, with_rank: bool = False) -> tuple[Result, int | None]:
    """The result, and the rank of X if it is wanted or comes free."""
    rank = None
    if under_transformation():
        result = _solve_traced(task, request)
    elif task.is_linear:
        result, rank = _solve_linear(task, request, with_rank)
    elif request.optimizer is None:
        result = first_success(task, request)
    else:
        result = request.run(task, request.optimizer).result()
    return shaped(result, task.layout.unflatten), rank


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
    return solve_traced(
        task.objective, optimizer.ready_to_compile(task.start.dtype), task.start, limits
    )


def _solve_linear(task: Task, request: Request, with_rank: bool) -> tuple[Result, int | None]:
    problem, smooth = task.problem, task.smooth
    assert problem is not None
    assert isinstance(smooth, LinearObjective)
    smooth_default = request.optimizer is None and task.nonsmooth is None
    dense, wide, rank = suits_dense_hessian(problem), is_wide(problem), None
    if _suits_narrowing(problem, request) and not (task.start_is_given or task.bounded):
        return _solve_wide(problem, request)
    if smooth_default and dense:
        result, rank = LinearSolver(task.centred(), request).solve(with_rank)
    elif suits_working_set(task, request):
        result = by_working_set(problem, task.start, request, _with_l1)
    elif request.optimizer is None:
        result = first_success(task.centred(), request, diagnose)
    else:
        run = request.run(task, request.optimizer)
        result = diagnose(task, run, run.result())
    if rank is None and with_rank and dense and not wide:
        rank = examine(smooth, None, None).rank(problem.arrangement.features)
    if smooth.ignores_shifts and result.converged and not task.bounded:
        params = summing_to_zero(problem.arrangement, result.params, slopes=problem.l1 == 0)
        result = dataclasses.replace(result, params=params)
    return result, rank


def _by_least_squares(
    problem: Problem, request: Request, x0: Any, full_rank: bool
) -> Result | None:
    # A start that is given may be the minimum, which must take no step.
    if x0 is not None and problem.l1 == 0:
        return None
    direct = suits_least_squares(problem, request) and suits_dense_hessian(problem)
    if not direct or is_wide(problem):
        return None
    start = None if x0 is None else problem.vector("x0", x0)
    if start is not None:
        require_finite("x0", start)
    moments = LeastSquares(problem)
    if full_rank and (problem.l1 or problem.l2) and not moments.has_full_rank():
        return None
    return moments.solve(problem.l2, problem.l1, start)


def _with_l1(problem: Problem, request: Request, start: Any) -> Result:
    result = None
    if suits_least_squares(problem, request):
        result = LeastSquares(problem).solve(problem.l2, problem.l1, start)
    return result or first_success(
        Task.of(problem, start, (), None, pad=True).centred(), request, diagnose
    )


def _suits_narrowing(problem: Problem, request: Request) -> bool:
    return request.optimizer is None and problem.l1 == 0 and is_wide(problem)


def _solve_wide(problem: Problem, request: Request) -> tuple[Result, int | None]:
    narrow, widen = narrowed(problem)
    result, rank = solve_problem(narrow, request, with_rank=True)
    features = problem.data.X.shape[1]
    message = f"{result.message} X has rank {rank} with {features} columns."
    if result.status == Status.NO_FINITE_MINIMUM:
        message = (
            f"No finite minimum: the {features} columns, more than there are rows, together "
            "separate the targets, or y has one class. Add a penalty, such as l2=1."
        )
    return dataclasses.replace(shaped(result, widen), message=message), rank
