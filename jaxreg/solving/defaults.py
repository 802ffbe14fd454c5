"""What `optimizer=None` means, for all but linear models, and for those under a caller's `jit`."""

import dataclasses

from jaxreg.objectives.base import DENSE_SIZE
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.lbfgs import LBFGS
from jaxreg.optimizers.momentum import FISTA
from jaxreg.optimizers.newton import Newton, PreconditionedNewtonCG
from jaxreg.optimizers.proximal_newton import ProximalNewton
from jaxreg.optimizers.quasi_newton import BFGS
from jaxreg.optimizers.trust_region import LevenbergMarquardt, TrustRegion
from jaxreg.solving.driver import chain
from jaxreg.solving.request import Request
from jaxreg.solving.result import FINAL, Result
from jaxreg.solving.task import Task

#: Its Hessian, with the copies that the active set works on, then fills about a gigabyte.
MOST_PROXIMAL_NEWTON_SIZE = 5000


def default_optimizers(task: Task) -> list[Optimizer]:
    """The most robust methods that the task's size allows, in the order in which to try them."""
    small = len(task.start) <= DENSE_SIZE
    if task.nonsmooth is not None:
        dense = small or (task.is_linear and len(task.start) <= MOST_PROXIMAL_NEWTON_SIZE)
        return [ProximalNewton() if dense else FISTA()]
    if not small:
        return (
            [PreconditionedNewtonCG(Wolfe()), LBFGS()]
            if task.is_linear
            else [LBFGS(), TrustRegion()]
        )
    if task.is_linear:
        return [Newton(Wolfe())]
    second_order = [TrustRegion(units="params"), Newton(Wolfe()), TrustRegion(), BFGS()]
    if task.problem is None:
        return second_order
    return [LevenbergMarquardt(), LevenbergMarquardt(units="params"), *second_order]


def first_success(task: Task, request: Request) -> Result:
    """Try the default methods in turn, within the user's budget; or else keep the lowest point.

    Each starts afresh, since a method that fails has usually strayed onto a plateau.
    """
    result = None
    for optimizer in default_optimizers(task):
        attempt = request.after(result).run(task, optimizer).result()
        earlier, result = result, attempt if result is None else chain(result, attempt)
        if result.status in FINAL:
            break
        if earlier is not None and earlier.value < attempt.value:
            kept = {
                name: getattr(earlier, name) for name in ("params", "value", "status", "message")
            }
            result = dataclasses.replace(result, **kept)
        if result.steps == request.max_steps:
            break
    assert result is not None
    return result
