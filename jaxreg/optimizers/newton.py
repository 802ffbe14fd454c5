"""Newton's method and its relatives that search along a line."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import (
    Krylov,
    conjugate_gradients,
    downward_direction,
    scattered,
)
from jaxreg.objectives.point import Point
from jaxreg.optimizers.descent import Descent
from jaxreg.optimizers.steps import Armijo, StepRule


class Newton(Descent):
    """x ← x − η·H⁻¹∇f, with η from `step` (`Armijo()` if omitted).

    Under a search, negative curvature is taken as positive and followed away from saddles, so the
    method is safe from any start. `Newton(step=1.0)` is the undamped textbook iteration. Where H is
    singular, directions with neither curvature nor slope are left alone.
    """

    scaled: ClassVar[bool] = True
    default_step: ClassVar[StepRule] = Armijo()
    default_max_steps: ClassVar[int] = 1000

    def direction(self, objective: Objective, point: Point, memory: Any) -> jax.Array:
        curvature = objective.curvature(point.params)
        step = curvature.newton_step(point, downhill=self.rule.descends)
        if not self.rule.descends:
            return step
        # On a ridge the gradient has no part in the directions that lead down.
        nudge = 1e-3 * scattered(step) * jnp.where(point.params == 0, 1, point.params)
        escape = _downhill(point, curvature.within(curvature.negative(), nudge))
        step += jnp.where(-point.grad @ step <= point.rounding, escape, 0)
        return jnp.where(jnp.all(jnp.isfinite(step)), step, -point.grad)


class GaussNewton(Newton):
    """Newton's method with JᵀRJ for the Hessian, where J is the Jacobian of a `Problem`'s model."""

    def direction(self, objective: Objective, point: Point, memory: Any) -> jax.Array:
        return Curvature.of_root(objective.gauss_newton_root(point.params)).newton_step(point)


class NewtonCG(Newton):
    """Newton steps by conjugate gradients, from Hessian-vector products alone.

    Negative curvature is followed, so the method leaves saddle points.
    """

    default_max_steps: ClassVar[int] = 10_000

    def init_memory(self, point: Point) -> jax.Array:
        return jnp.linalg.norm(point.grad)

    def direction(self, objective: Objective, point: Point, memory: jax.Array) -> jax.Array:
        scale = self.units(objective, point)
        solve = truncated_solve(objective, point, memory, scale=scale)
        # The length that the direction would have if its curvature were positive.
        slope = solve.residual @ solve.direction / (solve.direction @ solve.direction)
        onward = jnp.where(solve.curvature < 0, slope / -solve.curvature, 1) * solve.direction
        step = (solve.step + jnp.where(solve.blocked, onward, 0)) / scale
        reach = 1e-3 * jnp.maximum(jnp.linalg.norm(point.params), 1)
        return step + reach * escape_from_saddle(objective, point, step)

    def units(self, objective: Objective, point: Point) -> Any:
        return 1


class PreconditionedNewtonCG(NewtonCG):
    """`NewtonCG` in units that give the Hessian a unit diagonal."""

    def units(self, objective: Objective, point: Point) -> Any:
        scale, _ = objective.hessian_scale(point.params)
        objective.charge(1)
        return jnp.where(scale == 0, 1, scale)


def truncated_solve(
    objective: Objective,
    point: Point,
    first_gradient: jax.Array,
    radius: Any = jnp.inf,
    scale: Any = 1,
) -> Krylov:
    """The Newton step, more exact as the gradient shrinks, which keeps convergence superlinear.

    It is found, and returned, in parameters multiplied by `scale`.
    """
    forcing = jnp.fmin(jnp.sqrt(jnp.linalg.norm(point.grad) / first_gradient), 0.1)
    grad = point.grad / scale
    product = objective.uncounted().hessian_product(point.params)
    budget = min(10 * len(point.params), 5000)
    solve = conjugate_gradients(
        lambda v: product(v / scale) / scale, grad, forcing * jnp.linalg.norm(grad), budget, radius
    )
    objective.charge(solve.products * objective.costs(len(point.params)).hvp)
    return solve


def escape_from_saddle(objective: Objective, point: Point, step: jax.Array) -> jax.Array:
    """If `step` gains nothing, a unit direction that curves downward, if there is one; else 0."""
    stuck = -point.grad @ step <= point.rounding
    product = objective.uncounted().hessian_product(point.params)
    direction, products = downward_direction(product, point.params, stuck)
    objective.charge(products * objective.costs(len(point.params)).hvp)
    return _downhill(point, direction)


def _downhill(point: Point, direction: jax.Array) -> jax.Array:
    return jnp.where(point.grad @ direction > 0, -direction, direction)
