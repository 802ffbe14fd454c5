"""Newton's method under an `l1` penalty and bounds."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve

from jaxreg.objectives.base import Objective
from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.point import Line, Point, Trial
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import search
from jaxreg.optimizers.descent import never_uphill

_MAX_ROUNDS = 200


class ProximalNewton(Optimizer):
    """Minimises Newton's model plus the penalty within the bounds, and searches if that is too far.

    See Lee, Sun and Saunders (2014). Zeros and bounds are met exactly.
    """

    proximal: ClassVar[bool] = True
    default_max_steps: ClassVar[int] = 1000

    def step(self, objective: Objective, point: Point, state: Any) -> tuple[Point, Any]:
        composite = CompositeObjective.around(objective.uncounted(), point.params)
        face = composite.face(point)
        curvature = face.curvature(point.params)
        # An intercept moves freely, so the model can use the better-behaved centred one.
        grad = jnp.where(face.free, curvature.centred_gradient(point.grad), 0)
        target = _minimise_model(
            curvature.convex_hessian(), grad, point.params, composite.nonsmooth, face.free
        )
        step = target - point.params
        target += curvature.uncentred(step) - step  # moves the intercept alone
        line = _ProximalLine(composite, point, target)
        trial = search(line, jnp.ones_like(point.value), 1e-4, 1e-10, longest=1)
        objective.charge(objective.costs(len(target)).hessian + trial.tries)
        return never_uphill(point, line.point(trial)), state

    def searches(self) -> bool:
        return True


class _ProximalLine(Line):
    """The segment to `target`. Along it, the penalty's chord stands in for the penalty."""

    def __init__(self, objective: CompositeObjective, start: Point, target: jax.Array) -> None:
        super().__init__(objective.at, start, target - start.params)
        self._nonsmooth, self._target = objective.nonsmooth, target
        self._penalty_slope = objective.l1_change(start.params, target)
        self.origin = self.origin._replace(slope=self.origin.slope + self._penalty_slope)

    def at(self, length: Any) -> Trial:
        length = jnp.asarray(length, self.direction.dtype)
        # A full step must land exactly on its zeros and bounds.
        params = jnp.where(length == 1, self._target, self.start.params + length * self.direction)
        point = self._evaluate(self._nonsmooth.clip(params))
        penalty_change = self._nonsmooth.l1_change(self.start.params, point.params)
        value = point.value + (length * self._penalty_slope - penalty_change)
        return Trial(length, value, point.grad @ self.direction + self._penalty_slope, point)


def _minimise_model(
    hessian: jax.Array, grad: jax.Array, start: jax.Array, nonsmooth: Nonsmooth, free: jax.Array
) -> jax.Array:
    """Minimise the quadratic plus the penalty, over the `free` parameters.

    A sweep of coordinate descent finds which parameters rest on a kink or bound. A linear solve
    then settles the others, which coordinate descent would do slowly for correlated columns.
    """
    diagonal = jnp.diagonal(hessian)

    def model(params: jax.Array) -> jax.Array:
        step = params - start
        return (grad + 0.5 * hessian @ step) @ step + nonsmooth.l1_change(start, params)

    def update(j: jax.Array, params: jax.Array) -> jax.Array:
        slope = grad[j] + hessian[j] @ (params - start)
        single = jax.tree.map(lambda limits: limits[j], nonsmooth)
        moved = single.proximal_map(params[j] - slope / diagonal[j], 1 / diagonal[j])
        return params.at[j].set(jnp.where(free[j], moved, params[j]))

    def settle(params: jax.Array) -> tuple[jax.Array, jax.Array]:
        lower, upper = nonsmooth.piece_around(params)
        inside = free & (lower < params) & (params < upper)
        slope = grad + hessian @ (params - start) + nonsmooth.l1 * jnp.sign(params)
        system = jnp.where(inside & inside[:, None], hessian, jnp.diag(diagonal))
        step = jnp.nan_to_num(-cho_solve(cho_factor(system), jnp.where(inside, slope, 0)))
        edge = jnp.where(step > 0, upper, lower)
        room = jnp.where(step == 0, jnp.inf, (edge - params) / step)
        share = jnp.minimum(room.min(), 1)
        stopped = jnp.where(room <= share, edge, params + share * step)
        projected = jnp.clip(params + step, lower, upper)
        return jnp.where(model(projected) < model(stopped), projected, stopped), share == 1

    def improve(search: tuple[Any, ...]) -> tuple[Any, ...]:
        before, rounds, _ = search
        params, reached = settle(lax.fori_loop(0, len(start), update, before))
        slope = grad + hessian @ (params - start)
        leaves_rest = (
            nonsmooth.rests(params) & free & (nonsmooth.steepest_slope(params, slope) != 0)
        )
        return params, rounds + 1, (reached & ~leaves_rest.any()) | (rounds >= _MAX_ROUNDS)

    return lax.while_loop(lambda search: ~search[2], improve, (start, 0, False))[0]
