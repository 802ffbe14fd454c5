"""`minimize` and `least_squares`: they check the user's request, and have it solved."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from jaxreg.objectives.function import Call
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.proximal import Penalty
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.options import checking_options
from jaxreg.runtime.precision import full_precision, to_host
from jaxreg.solving.methods import solve, solve_problem
from jaxreg.solving.progress import Stop
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result
from jaxreg.solving.task import Task


@checking_options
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
    projection: Callable[[Any], Any] | None = None,
    penalty: Penalty | None = None,
    has_aux: bool = False,
    history: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """Minimise a `Problem`, or any JAX function of a pytree.

    It works under `jit` and `vmap`, and `grad` passes through the solution.

    Args:
        f: A `Problem`, or a function `f(x, *args)` that returns one real number.
        x0: The start: any pytree of real or complex numbers. Other leaves are left as they are.
            A `Problem` has a default.
        args: Further arguments of `f`. New arrays of the same shapes do not recompile.
        optimizer: By default, the best for the problem.
        tol: The relative accuracy of the parameters. The default, 1e-7, gives 6 digits.
        max_steps: The budget; by default, one that suits the optimizer.
        stop: The textbook's tests, to end the run before it converges.
        bounds: `(lower, upper)`, each None, a number, or shaped like the parameters.
        projection: Maps x to the nearest point of the set that it must stay in.
        penalty: A term that is not smooth, to add to `f`.
        has_aux: Whether `f` returns `(value, aux)`. The last `aux` is in the result.
        history: Whether to record every step in `Result.history`.
        checkpoint: A file that keeps the run's state. The same call again goes on from there.

    Returns:
        The parameters, shaped like `x0`, and how the run ended.

    Example:
        >>> def rosenbrock(p):
        ...     return 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2
        >>> result = jaxreg.minimize(rosenbrock, [-1.2, 1.0])
        >>> result.converged, result.params.round(6)
        (True, array([1., 1.]))
    """
    request = Request(optimizer, tol, max_steps, stop, history)
    terms = {"projection": projection, "penalty": penalty}
    if not isinstance(f, Problem):
        return _minimized(Call(f, args, has_aux), x0, bounds, terms, request, checkpoint)
    if has_aux or not isinstance(args, tuple) or args:
        raise TypeError("args and has_aux are for functions; a Problem already holds its data.")
    if projection is not None or penalty is not None:
        return _minimized(f, x0, bounds, terms, request, checkpoint)
    with full_precision():
        return solve_problem(f, request.kept_in(checkpoint, f, x0, (), bounds), x0, bounds)[0]


@checking_options
def least_squares(
    residuals: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    optimizer: Optimizer | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    stop: Stop | None = None,
    bounds: tuple[Any, Any] | None = None,
    projection: Callable[[Any], Any] | None = None,
    penalty: Penalty | None = None,
    has_aux: bool = False,
    history: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """Minimise half the sum of squares of some residuals. The other options are `minimize`'s.

    Args:
        residuals: `residuals(x, *args)` returns a pytree of real or complex arrays.
        x0: The start.
        args: Further arguments of `residuals`.
        optimizer: By default `LevenbergMarquardt`. `GaussNewton` and all the others work too.

    Returns:
        The parameters, shaped like `x0`, and how the run ended.

    Example:
        >>> t, y = np.arange(4.0), np.array([8.0, 4.0, 2.0, 1.0])
        >>> result = jaxreg.least_squares(lambda p: p[0] * p[1] ** t - y, [1.0, 1.0])
        >>> result.params.round(6)
        array([8. , 0.5])
    """
    request = Request(optimizer, tol, max_steps, stop, history)
    call = Call(residuals, args, has_aux, gives_residuals=True)
    terms = {"projection": projection, "penalty": penalty}
    return _minimized(call, x0, bounds, terms, request, checkpoint)


def _minimized(
    f: Call | Problem,
    x0: Any,
    bounds: Any,
    terms: dict[str, Any],
    request: Request,
    checkpoint: Any,
) -> Result:
    with full_precision(keep_mesh=isinstance(f, Call)):
        task = Task.of(f, x0, (), bounds, **terms)
        result = solve(task, request.kept_in(checkpoint, f, x0, (), bounds, **terms))
        if not (isinstance(f, Call) and f.has_aux):
            return result
        params = task.layout.flat("params", result.params, task.start.dtype)
        return dataclasses.replace(result, aux=to_host(f.aux(task.layout, params)))
