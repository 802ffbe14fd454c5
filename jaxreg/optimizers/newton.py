"""Newton's method and its relatives that search along a line."""

from typing import Any, ClassVar

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import (
    Krylov,
    Product,
    Units,
    conjugate_gradients,
    downward_direction,
)
from jaxreg.objectives.point import Point
from jaxreg.optimizers.descent import Descent
from jaxreg.optimizers.steps import Armijo, StepRule
from jaxreg.runtime.arrays import cond, library, scattered
from jaxreg.runtime.precision import epsilon

_PLAIN_UNITS = Units(1)


class Newton(Descent):
    """x ← x − η·H⁻¹∇f, with η from `step` (`Armijo()` if omitted).

    Under a search, negative curvature is taken as positive and followed away from saddles, so the
    method is safe from any start. `Newton(step=1.0)` is the undamped textbook iteration. Where H is
    singular, directions with neither curvature nor slope are left alone.

    Args:
        step: A length, a schedule or a `StepRule`.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.Newton())
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    scaled: ClassVar[bool] = True
    default_step: ClassVar[StepRule] = Armijo()
    default_max_steps: ClassVar[int] = 1000

    def direction(self, objective: Objective, point: Point, memory: Any) -> Any:
        xp = library()
        curvature = objective.curvature(point.params)
        step = curvature.newton_step(point, downhill=self.rule.descends)
        if not self.rule.descends:
            return step
        # On a ridge the gradient has no part in the directions that lead down.
        nudge = 1e-3 * scattered(step) * xp.where(point.params == 0, 1, point.params)
        escape = _downhill(point, curvature.within(curvature.negative(), nudge))
        step += xp.where(-point.grad @ step <= point.rounding, escape, 0)
        return xp.where(xp.all(xp.isfinite(step)), step, -point.grad)


class GaussNewton(Newton):
    """Newton's method with JᵀRJ for the Hessian, where J is the model's or residuals' Jacobian.

    Args:
        step: A length, a schedule or a `StepRule`. By default `Armijo()`.

    Example:
        >>> result = jaxreg.least_squares(lambda x: x**2 - 2, 1.0, optimizer=jaxreg.GaussNewton())
        >>> round(result.params, 6)
        1.414214
    """

    def direction(self, objective: Objective, point: Point, memory: Any) -> Any:
        return Curvature.of_root(objective.gauss_newton_root(point.params)).newton_step(point)


class NewtonCG(Newton):
    """Newton steps by conjugate gradients, from Hessian-vector products alone.

    Negative curvature is followed, so the method leaves saddle points.

    Args:
        step: A length, a schedule or a `StepRule`. By default `Armijo()`.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.NewtonCG())
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    default_max_steps: ClassVar[int] = 10_000

    def init_memory(self, point: Point) -> Any:
        return library().linalg.norm(point.grad)

    def direction(self, objective: Objective, point: Point, memory: Any) -> Any:
        xp = library()
        units, product = self.system(objective, point)
        solve = truncated_solve(objective, point, memory, units=units, product=product)
        # The length that the direction would have if its curvature were positive.
        slope = solve.residual @ solve.direction / (solve.direction @ solve.direction)
        onward = xp.where(solve.curvature < 0, slope / -solve.curvature, 1) * solve.direction
        step = (solve.step + xp.where(solve.blocked, onward, 0)) / units.divisor
        reach = 1e-3 * xp.maximum(xp.linalg.norm(point.params), 1)
        return step + reach * escape_from_saddle(objective, point, step)

    def system(self, objective: Objective, point: Point) -> tuple[Units, Product | None]:
        return _PLAIN_UNITS, None


class PreconditionedNewtonCG(NewtonCG):
    """`NewtonCG` in units that give the Hessian a unit diagonal, and with its correction."""

    def system(self, objective: Objective, point: Point) -> tuple[Units, Product | None]:
        units = objective.units(point.params)
        objective.charge(1)
        return units, objective.uncounted().rough_product(point.params, units.divisor)


def truncated_solve(
    objective: Objective,
    point: Point,
    first_gradient: Any,
    radius: Any = np.inf,
    units: Units = _PLAIN_UNITS,
    product: Product | None = None,
) -> Krylov:
    """The Newton step, more exact as the gradient shrinks, which keeps convergence superlinear.

    It is found, and returned, in parameters multiplied by the scale of `units`.
    """
    xp = library()
    forcing = xp.fmin(xp.sqrt(xp.linalg.norm(point.grad) / first_gradient), 0.1)
    grad = point.grad / units.divisor
    product = product or objective.uncounted().hessian_product(point.params)
    budget = min(10 * len(point.params), 5000)
    solve = conjugate_gradients(
        units.scaled(product),
        grad,
        forcing * xp.linalg.norm(grad),
        budget,
        radius,
        correct=units.correct,
    )
    objective.charge(solve.products * objective.costs(len(point.params)).hvp)
    return solve


def escape_from_saddle(objective: Objective, point: Point, step: Any) -> Any:
    """If `step` gains nothing, a unit direction that curves downward, if there is one; else 0."""
    # Far below the value's rounding, so that a minimum is certified before this search is paid for.
    stuck = -point.grad @ step <= epsilon(step) ** 0.75 * point.rounding

    def search() -> tuple[Any, Any]:
        return downward_direction(objective.uncounted().hessian_product(point.params), step, True)

    direction, products = cond(stuck, search, lambda: (0 * point.params, np.int32(0)))
    objective.charge(products * objective.costs(len(point.params)).hvp)
    return _downhill(point, direction)


def _downhill(point: Point, direction: Any) -> Any:
    return library().where(point.grad @ direction > 0, -direction, direction)
