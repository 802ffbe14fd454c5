"""A smooth objective plus an `l1` penalty, within bounds."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxreg.objectives.base import Costs, Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import Product
from jaxreg.objectives.point import Point
from jaxreg.runtime.precision import epsilon


class Nonsmooth(NamedTuple):
    """Each parameter's `l1` weight and bounds."""

    l1: Any
    lower: Any
    upper: Any

    def clip(self, params: jax.Array) -> jax.Array:
        return jnp.clip(params, self.lower, self.upper)

    def l1_change(self, before: jax.Array, after: jax.Array) -> jax.Array:
        return self.l1 @ (jnp.abs(after) - jnp.abs(before))

    def proximal_map(self, params: jax.Array, rate: jax.Array) -> jax.Array:
        return self.clip(_shrink(params, rate * self.l1))

    def piece_around(self, params: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The interval around each parameter in which nothing has a kink."""
        above, below = (self.l1 > 0) & (params >= 0), (self.l1 > 0) & (params <= 0)
        return (
            jnp.where(above, jnp.maximum(self.lower, 0), self.lower),
            jnp.where(below, jnp.minimum(self.upper, 0), self.upper),
        )

    def rests(self, params: jax.Array) -> jax.Array:
        """Which parameters are on a bound, or on the penalty's kink."""
        lower, upper = self.piece_around(params)
        return (params <= lower) | (params >= upper)

    def steepest_slope(self, params: jax.Array, grad: jax.Array) -> jax.Array:
        """The smallest subgradient: zero where a kink or bound holds the parameter in place."""
        slope = jnp.where(params == 0, _shrink(grad, self.l1), grad + self.l1 * jnp.sign(params))
        held = ((params <= self.lower) & (slope > 0)) | ((params >= self.upper) & (slope < 0))
        return jnp.where(held, 0, slope)


def _shrink(values: jax.Array, amount: jax.Array) -> jax.Array:
    return values - jnp.clip(values, -amount, amount)


class _Wrapper(Objective):
    """Passes on all that does not depend on the penalty."""

    smooth: Objective

    @property
    def has_curved_valleys(self) -> bool:
        return self.smooth.has_curved_valleys

    def costs(self, size: int) -> Costs:
        return self.smooth.costs(size)

    def work_per_pass(self) -> int | None:
        return self.smooth.work_per_pass()

    def statistical_error(self, point: Point, scale: jax.Array, reach: Any) -> jax.Array:
        return self.smooth.statistical_error(point, scale, reach)

    def hessian_scale(self, params: jax.Array) -> tuple[jax.Array, Any]:
        return self.smooth.hessian_scale(params)

    def users_params(self, params: Any) -> Any:
        return self.smooth.users_params(params)

    def users_grad(self, grad: jax.Array) -> jax.Array:
        return self.smooth.users_grad(grad)


class CompositeObjective(_Wrapper):
    """A point's value includes the penalty. Its gradient is the smooth part's."""

    nonsmooth: Nonsmooth

    @classmethod
    def around(cls, objective: Objective, like: jax.Array) -> Self:
        """`objective` as a composite one, with no penalty or bounds if it has none."""
        if isinstance(objective, cls):
            return objective
        far = jnp.full_like(like, jnp.inf)
        return cls(objective, Nonsmooth(jnp.zeros_like(like), -far, far))

    def at(self, params: jax.Array) -> Point:
        return _plus(self.smooth.at(params), self.nonsmooth.l1 @ jnp.abs(params))

    def proximal_map(self, params: jax.Array, rate: jax.Array) -> jax.Array:
        return self.nonsmooth.proximal_map(params, rate)

    def l1_change(self, before: jax.Array, after: jax.Array) -> Any:
        return self.nonsmooth.l1_change(before, after)

    def steepest_slope(self, point: Point) -> jax.Array:
        return self.nonsmooth.steepest_slope(point.params, point.grad)

    def face(self, point: Point) -> "Face":
        params = point.params
        free = ~self.nonsmooth.rests(params) | (self.steepest_slope(point) != 0)
        signs = jnp.where(params == 0, -jnp.sign(point.grad), jnp.sign(params))
        return Face(self.smooth, free, self.nonsmooth.l1 * signs)


class Face(_Wrapper):
    """The smooth function that a composite one is near a point.

    Parameters held by a kink or bound are fixed, and the penalty on the others is linear. If the
    point minimises this, it minimises the composite function, so the usual test applies.
    """

    free: jax.Array
    penalty_slopes: jax.Array

    def at(self, params: jax.Array) -> Point:
        point = _plus(self.smooth.at(params), self.penalty_slopes @ params)
        return point._replace(grad=jnp.where(self.free, point.grad + self.penalty_slopes, 0))

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        return self.hessian_product(params)(vector)

    def hessian_product(self, params: jax.Array) -> Product:
        product = self.smooth.hessian_product(params)
        return lambda vector: jnp.where(self.free, product(jnp.where(self.free, vector, 0)), vector)

    def hessian_scale(self, params: jax.Array) -> tuple[jax.Array, Any]:
        scale, reach = self.smooth.hessian_scale(params)
        return jnp.where(self.free, scale, 1), reach

    def curvature(self, params: jax.Array) -> Curvature:
        return self.smooth.curvature(params).restricted(self.free)


def _plus(point: Point, penalty: jax.Array) -> Point:
    rounding = point.rounding + 64 * epsilon(penalty) * jnp.abs(penalty)
    return point._replace(value=point.value + penalty, rounding=rounding)
