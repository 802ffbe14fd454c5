"""`minimize`: checks the user's request, chooses a method and runs it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.objectives.base import MAX_HESSIAN_SIZE, Objective
from jaxreg.objectives.function import FunctionObjective
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.descent import Newton
from jaxreg.optimizers.lbfgs import LBFGS
from jaxreg.runtime.checks import require_count, require_finite, require_number
from jaxreg.runtime.flat import flatten
from jaxreg.runtime.precision import as_floats, full_precision, to_host, working_dtype
from jaxreg.solving.convergence import DENSE_SIZE
from jaxreg.solving.driver import Run
from jaxreg.solving.linear import LinearSolver, diagnose
from jaxreg.solving.progress import Limits, Stop
from jaxreg.solving.rank import examine
from jaxreg.solving.result import Result, Status
from jaxreg.solving.wide import is_wide, narrowed

_DEFAULT_TOL = {np.dtype(np.float64): 1e-7, np.dtype(np.float32): 1e-3}


def minimize(
    f: Callable[..., Any] | Problem,
    x0: Any = None,
    args: tuple[Any, ...] = (),
    *,
    optimizer: Optimizer | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    stop: Stop | None = None,
    history: bool = False,
) -> Result:
    """Minimise a `Problem`, or any JAX function `f(x, *args)` of a pytree.

    Args:
        x0: the start. A `Problem` has a default.
        args: further arguments of `f`. New arrays of the same shapes do not recompile.
        optimizer: by default, the best for the problem.
        tol: the relative accuracy of the parameters; the default, 1e-7, gives 6 digits.
        max_steps: the budget; by default, one that suits the optimizer.
        stop: the textbook's tests, to end the run before it converges.
        history: record every step in `Result.history`.
    """
    request = Request(optimizer, tol, max_steps, stop, history)
    with full_precision():
        if not isinstance(f, Problem):
            return _minimize_function(f, x0, args, request)
        if not isinstance(args, tuple) or args:
            raise TypeError("args is for functions; a Problem already holds its data.")
        return minimize_problem(f, x0, request, with_rank=False)[0]


@dataclasses.dataclass(frozen=True)
class Request:
    """How the user wants a function minimised."""

    optimizer: Optimizer | None = None
    tol: float | None = None
    max_steps: int | None = None
    stop: Stop | None = None
    history: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, Optimizer | None):
            raise TypeError(
                f"optimizer must be an Optimizer, such as jaxreg.Newton(), not {self.optimizer!r}."
            )
        if not isinstance(self.stop, Stop | None):
            raise TypeError(f"stop must be a Stop, such as Stop(grad=1e-6), not {self.stop!r}.")
        if self.tol is not None:
            require_number("tol", self.tol, below=1)
        if self.max_steps is not None:
            require_count("max_steps", self.max_steps)

    def limits(self, optimizer: type[Optimizer], dtype: np.dtype) -> Limits:
        return Limits(
            _DEFAULT_TOL[dtype] if self.tol is None else self.tol,
            optimizer.default_max_steps if self.max_steps is None else self.max_steps,
            None if self.stop is None else self.stop.thresholds(),
        )

    def run(self, objective: Objective, params: Any, check_first: bool) -> Run:
        optimizer = self.optimizer or (Newton(Wolfe()) if len(params) <= DENSE_SIZE else LBFGS())
        return Run(
            objective,
            optimizer.ready_to_compile(params.dtype),
            params,
            self.limits(type(optimizer), params.dtype),
            history=self.history,
            check_first=check_first,
        ).finish()


def minimize_problem(
    problem: Problem, x0: Any, request: Request, with_rank: bool
) -> tuple[Result, int | None]:
    """The result, and the rank of X if it is wanted or comes free."""
    dtype = working_dtype(problem.dtype)
    if x0 is not None:
        x0 = as_floats(problem.vector("x0", x0), dtype)
        require_finite("x0", x0)
    dense = problem.size <= MAX_HESSIAN_SIZE
    if request.optimizer is None and x0 is None and is_wide(problem):
        return _minimize_wide(problem, request)
    if request.optimizer is None and dense:
        return LinearSolver(problem, x0, request.limits(Newton, dtype), request.history).solve()

    objective = problem.objective()
    run = request.run(objective, problem.default_start() if x0 is None else x0, x0 is not None)
    rank = None
    if with_rank and dense:
        curvature = run.verdict.curvature if run.verdict else None
        rank = examine(objective.replace(centred=True), None, curvature).rank(
            problem.data.X.shape[1]
        )
    return diagnose(problem, run, run.result()), rank


def _minimize_wide(problem: Problem, request: Request) -> tuple[Result, int | None]:
    narrow, widen = narrowed(problem)
    result, rank = minimize_problem(narrow, None, request, with_rank=True)
    features = problem.data.X.shape[1]
    message = f"{result.message} X has rank {rank} with {features} columns."
    if result.status == Status.NO_FINITE_MINIMUM:
        message = (
            f"No finite minimum: the {features} columns, more than there are rows, together "
            "separate the targets, or y has one class. Add a penalty, such as l2=1."
        )
    return dataclasses.replace(_with_params(result, widen), message=message), rank


def _minimize_function(f: Any, x0: Any, args: Any, request: Request) -> Result:
    if not callable(f):
        raise TypeError(f"f must be a function or a Problem, not {type(f).__name__}.")
    if x0 is None:
        raise TypeError("x0 is needed to minimise a function: it gives the start and the shapes.")
    dtype = working_dtype()
    params, layout = flatten("x0", x0, dtype)
    require_finite("x0", params)
    objective = FunctionObjective.of(f, layout, args if isinstance(args, tuple) else (args,), dtype)
    return _with_params(request.run(objective, params, check_first=True).result(), layout.unflatten)


def _with_params(result: Result, convert: Callable[[Any], Any]) -> Result:
    history = result.history
    if history is not None and history.params is not None:
        history = history._replace(params=convert(history.params))
    return dataclasses.replace(result, params=to_host(convert(result.params)), history=history)
