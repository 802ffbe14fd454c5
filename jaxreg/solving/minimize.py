"""`minimize`: checks the user's request, and has it solved."""

import os
from collections.abc import Callable
from typing import Any

from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.methods import solve, solve_problem
from jaxreg.solving.progress import Stop
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result
from jaxreg.solving.task import Task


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
    checkpoint: str | os.PathLike[str] | None = None,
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
        checkpoint: a file that keeps the run's state. The same call again goes on from there.
    """
    request = Request(optimizer, tol, max_steps, stop, history)
    with full_precision(keep_mesh=not isinstance(f, Problem)):
        request = request.kept_in(checkpoint, f, x0, args, bounds)
        if isinstance(f, Problem) and isinstance(args, tuple) and not args:
            return solve_problem(f, request, x0, bounds)[0]
        return solve(Task.of(f, x0, args, bounds), request)
