"""What `optimizer=None` means, for all but linear models, and for those under a caller's `jit`."""

import dataclasses

from jaxreg.objectives.base import DENSE_SIZE
from jaxreg.objectives.function import ResidualObjective
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.lbfgs import LBFGS
from jaxreg.optimizers.momentum import FISTA
from jaxreg.optimizers.newton import Newton, PreconditionedNewtonCG
from jaxreg.optimizers.proximal_newton import ProximalNewton
from jaxreg.optimizers.quasi_newton import BFGS
from jaxreg.optimizers.trust_region import LevenbergMarquardt, TrustRegion
from jaxreg.runtime.devices import on_cpu
from jaxreg.solving.driver import Run, chain
from jaxreg.solving.plateaus import way_off_a_corner
from jaxreg.solving.request import Request
from jaxreg.solving.result import FINAL, Result, Status
from jaxreg.solving.task import Task

#: Its Hessian, with the copies that the active set works on, then fills about a gigabyte.
MOST_PROXIMAL_NEWTON_SIZE = 5000
#: A relative step below this is safe to take whole, with no search.
NEARLY = 1e-2
#: Whole Newton steps from a good factorisation gain several digits each.
LAST_STEPS = 6
# More parameters than anyone would give units one by one: they are entries of a matrix or a grid.
_ALIKE_SIZE = 24


def default_optimizers(task: Task) -> list[Optimizer]:
    """The most robust methods that the task's size allows, in the order in which to try them."""
    size = len(task.start)
    small = size <= DENSE_SIZE
    if task.term is not None:
        return [ProximalNewton(), FISTA()] if small else [FISTA()]
    if task.nonsmooth is not None:
        dense = small or (task.is_linear and size <= MOST_PROXIMAL_NEWTON_SIZE)
        return [ProximalNewton() if dense else FISTA()]
    if task.is_linear:
        return [Newton(Wolfe())] if small else [PreconditionedNewtonCG(Wolfe()), LBFGS()]
    if not small:
        return [LBFGS(), TrustRegion()]
    own, shared = TrustRegion(units="params"), TrustRegion()
    first, later = (shared, own) if size > _ALIKE_SIZE else (own, shared)
    methods = [first, Newton(Wolfe()), later, BFGS()]
    if task.problem is None and not isinstance(task.smooth, ResidualObjective):
        return methods
    return [LevenbergMarquardt(), LevenbergMarquardt(units="params"), *methods]


def first_success(task: Task, request: Request) -> Result:
    """Try the default methods in turn, within the user's budget; or else keep the lowest point.

    Each starts afresh, since a method that fails has usually strayed onto a plateau.
    """
    result = None
    for optimizer in default_optimizers(task):
        # An accelerator would wait for long vectors to travel to the host and back.
        on_host = len(task.start) <= DENSE_SIZE or on_cpu()
        run = request.after(result).run(task, optimizer, on_host)
        attempt = (_finished if task.is_smooth else _uncornered)(task, request.after(result), run)
        earlier, result = result, attempt if result is None else chain(result, attempt)
        if result.status in FINAL:
            break
        if earlier is not None and earlier.value < attempt.value:
            kept = {
                name: getattr(earlier, name) for name in ("params", "value", "status", "message")
            }
            result = dataclasses.replace(result, **kept)
        if request.is_spent_by(result):
            break
    assert result is not None
    return result


def _uncornered(task: Task, request: Request, run: Run) -> Result:
    """Proximal steps cannot leave a saddle where there is no slope, so go on from beside it."""
    result = run.result()
    if not (run.verdict and run.verdict.newton.saddle) or request.is_spent_by(result):
        return result
    trail = run.progress.trail
    if result.status in FINAL or not (move := way_off_a_corner(task.objective, trail)).any():
        return result
    onward = task._replace(start=trail.point.params + move, start_is_given=False)
    return chain(result, request.after(result).run(onward, run.optimizer, True).result())


def _finished(task: Task, request: Request, run: Run) -> Result:
    """A search stops short if values are rougher than the gradient, as an adaptive solver's are.

    Whole Newton steps go by the gradient alone.
    """
    result, verdict = run.result(), run.verdict
    if not (result.status == Status.SEARCH_FAILED and verdict):
        return result
    if (
        verdict.newton.saddle
        or len(task.start) > DENSE_SIZE
        or not 1 < verdict.excess < NEARLY / run.limits.tol
    ):
        return result
    request = request.after(result)
    most = LAST_STEPS if request.max_steps is None else min(request.max_steps, LAST_STEPS)
    onward = task._replace(start=run.point.params, start_is_given=False)
    last = dataclasses.replace(request, max_steps=most).run(onward, Newton(1.0), True).result()
    return chain(result, last) if last.converged else result
