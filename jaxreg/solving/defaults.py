"""What `optimizer=None` means, for all but smooth linear models."""

import dataclasses

from jaxreg.objectives.base import DENSE_SIZE
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.lbfgs import LBFGS
from jaxreg.optimizers.momentum import FISTA
from jaxreg.optimizers.newton import Newton
from jaxreg.optimizers.proximal_newton import ProximalNewton
from jaxreg.optimizers.quasi_newton import BFGS
from jaxreg.optimizers.trust_region import LevenbergMarquardt, TrustRegion
from jaxreg.solving.driver import chain
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result, Status
from jaxreg.solving.task import Task


def default_optimizers(task: Task) -> list[Optimizer]:
    """The most robust methods that the task's size allows, in the order in which to try them."""
    small = len(task.start) <= DENSE_SIZE
    if task.nonsmooth is not None:
        return [ProximalNewton() if small else FISTA()]
    if not small:
        return [LBFGS(), TrustRegion()]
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
    first, *others = default_optimizers(task)
    result = request.run(task, first).result()
    for optimizer in others:
        left = None if request.max_steps is None else request.max_steps - result.steps
        if result.status in (Status.CONVERGED, Status.STOPPED, Status.NOT_FINITE) or left == 0:
            break
        attempt = dataclasses.replace(request, max_steps=left).run(task, optimizer).result()
        earlier, result = result, chain(result, attempt)
        if not attempt.converged and earlier.value < attempt.value:
            result = dataclasses.replace(result, params=earlier.params, value=earlier.value)
    return result
