"""`minimize`: checks the user's request, chooses a method and runs it."""

import dataclasses
from collections.abc import Callable
from typing import Any

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.precision import full_precision, to_host, under_transformation
from jaxreg.solving.defaults import default_optimizers, first_success
from jaxreg.solving.least_squares import LeastSquares, suits_least_squares
from jaxreg.solving.linear import LinearSolver, suits_dense_hessian
from jaxreg.solving.progress import Stop
from jaxreg.solving.rank import examine
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result, Status
from jaxreg.solving.separation import diagnose
from jaxreg.solving.shifts import summing_to_zero
from jaxreg.solving.task import Task
from jaxreg.solving.traced import solve_traced
from jaxreg.solving.wide import is_wide, narrowed
from jaxreg.solving.working_set import by_working_set, suits_working_set


def minimize(
    f: Callable[..., Any] | Problem,
    x0: Any = None,
    args: tuple[Any, ...] = (),
    *,
    optimizer: Optimizer | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    stop: Stop | None = None,
    bounds: tuple[Any, Any] | None = None,
    history: bool = False,
) -> Result:
    """Minimise a `Problem`, or any JAX function `f(x, *args)` of a pytree.

    It works under `jit` and `vmap`, and `grad` passes through the solution.

    Args:
        x0: the start. A `Problem` has a default.
        args: further arguments of `f`. New arrays of the same shapes do not recompile.
        optimizer: by default, the best for the problem.
        tol: the relative accuracy of the parameters; the default, 1e-7, gives 6 digits.
        max_steps: the budget; by default, one that suits the optimizer.
        stop: the textbook's tests, to end the run before it converges.
        bounds: `(lower, upper)`, each None, a number, or shaped like the parameters.
        history: record every step in `Result.history`.
    """
    request = Request(optimizer, tol, max_steps, stop, history)
    with full_precision():
        return solve(Task.of(f, x0, args, bounds, pad=optimizer is None), request)[0]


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
    if smooth_default and wide and not task.start_is_given:
        return _solve_wide(problem, request)
    if dense and not wide and (direct := _by_least_squares(task, request, with_rank)):
        return direct, problem.arrangement.features if with_rank else None
    if smooth_default and dense:
        result, rank = LinearSolver(task.centred(), request).solve(with_rank)
    elif suits_working_set(task, request):
        result = by_working_set(problem, task.start, request, _by_default_methods)
    elif request.optimizer is None:
        result = _by_default_methods(task, request)
    else:
        run = request.run(task, request.optimizer)
        result = diagnose(task, run, run.result())
    if rank is None and with_rank and dense and not wide:
        rank = examine(smooth, None, None).rank(problem.arrangement.features)
    if smooth.ignores_shifts and result.converged and not task.bounded:
        params = summing_to_zero(problem.arrangement, result.params, slopes=problem.l1 == 0)
        result = dataclasses.replace(result, params=params)
    return result, rank


def _by_least_squares(task: Task, request: Request, full_rank: bool = False) -> Result | None:
    problem = task.problem
    assert problem is not None
    if task.bounded or not suits_least_squares(problem, request):
        return None
    if task.start_is_given and problem.l1 == 0:
        return None  # the start may be the minimum, which takes no step
    moments = LeastSquares(problem)
    if full_rank and (problem.l1 or problem.l2) and not moments.has_full_rank():
        return None
    return moments.solve(problem.l2, problem.l1, task.start if task.start_is_given else None)


def _by_default_methods(task: Task, request: Request) -> Result:
    return _by_least_squares(task, request) or first_success(task.centred(), request, diagnose)


def _solve_wide(problem: Problem, request: Request) -> tuple[Result, int | None]:
    narrow, widen = narrowed(problem)
    result, rank = solve(Task.of(narrow, None, (), None, pad=True), request, with_rank=True)
    features = problem.data.X.shape[1]
    message = f"{result.message} X has rank {rank} with {features} columns."
    if result.status == Status.NO_FINITE_MINIMUM:
        message = (
            f"No finite minimum: the {features} columns, more than there are rows, together "
            "separate the targets, or y has one class. Add a penalty, such as l2=1."
        )
    return dataclasses.replace(shaped(result, widen), message=message), rank
