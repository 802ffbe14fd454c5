"""A smooth objective plus an `l1` penalty, within bounds."""

from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.objectives.base import Costs, Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import Product, Units
from jaxreg.objectives.point import VALUE_NOISE, Point
from jaxreg.runtime.arrays import library
from jaxreg.runtime.precision import epsilon


class Nonsmooth(NamedTuple):
    """Each parameter's `l1` weight and bounds."""

    l1: Any
    lower: Any
    upper: Any

    @classmethod
    def unbounded(cls, l1: Any) -> "Nonsmooth":
        far = library().full_like(l1, np.inf)
        return cls(l1, -far, far)

    def clip(self, params: Any) -> Any:
        xp = library()
        return xp.minimum(xp.maximum(params, self.lower), self.upper)

    def added_to(self, point: Point) -> Point:
        return plus(point, self.l1 @ abs(point.params))

    def l1_change(self, before: Any, after: Any) -> Any:
        return self.l1 @ (abs(after) - abs(before))

    def proximal_map(self, params: Any, rate: Any) -> Any:
        return self.clip(_shrink(params, rate * self.l1))

    def piece_around(self, params: Any) -> tuple[Any, Any]:
        """The interval around each parameter in which nothing has a kink."""
        xp = library()
        above, below = (self.l1 > 0) & (params >= 0), (self.l1 > 0) & (params <= 0)
        return (
            xp.where(above, xp.maximum(self.lower, 0), self.lower),
            xp.where(below, xp.minimum(self.upper, 0), self.upper),
        )

    def rests(self, params: Any) -> Any:
        """Which parameters are on a bound, or on the penalty's kink."""
        return (params <= self.lower) | (params >= self.upper) | ((params == 0) & (self.l1 > 0))

    def free(self, params: Any, grad: Any) -> Any:
        """Which parameters no kink or bound holds in place."""
        return ~self.rests(params) | (self.steepest_slope(params, grad) != 0)

    def steepest_slope(self, params: Any, grad: Any) -> Any:
        """The smallest subgradient: zero where a kink or bound holds the parameter in place."""
        xp = library()
        slope = xp.where(params == 0, _shrink(grad, self.l1), grad + self.l1 * xp.sign(params))
        held = ((params <= self.lower) & (slope > 0)) | ((params >= self.upper) & (slope < 0))
        return xp.where(held, 0, slope)


def _shrink(values: Any, amount: Any) -> Any:
    return values - library().minimum(library().maximum(values, -amount), amount)


class Wrapper(Objective):
    """Passes on all that does not depend on the penalty."""

    smooth: Objective

    @property
    def has_curved_valleys(self) -> bool:
        return self.smooth.has_curved_valleys

    @property
    def is_quadratic(self) -> bool:
        return self.smooth.is_quadratic

    @property
    def curves_by_differences(self) -> bool:
        return self.smooth.curves_by_differences

    def row_count(self) -> int:
        return self.smooth.row_count()

    def minibatch(self, indices: Any) -> Objective:
        return self.smooth.minibatch(indices)

    def costs(self, size: int) -> Costs:
        return self.smooth.costs(size)

    def work_per_pass(self) -> int | None:
        return self.smooth.work_per_pass()

    def gradient_spread(self, params: Any) -> tuple[Any, Any]:
        return self.smooth.gradient_spread(params)

    def exactly(self) -> Self | None:
        exact = self.smooth.exactly()
        return None if exact is None else self.replace(smooth=exact)

    def sizes(self, params: Any) -> Any:
        return self.smooth.sizes(params)

    def users_params(self, params: Any) -> Any:
        return self.smooth.users_params(params)

    def users_grad(self, grad: Any) -> Any:
        return self.smooth.users_grad(grad)


class CompositeObjective(Wrapper):
    """A point's value includes the penalty. Its gradient is the smooth part's."""

    nonsmooth: Nonsmooth

    @classmethod
    def around(cls, objective: Objective, like: Any) -> Self:
        """`objective` as a composite one, with no penalty or bounds if it has none."""
        xp = library()
        if isinstance(objective, cls):
            return objective
        return cls(objective, Nonsmooth.unbounded(xp.zeros_like(like)))

    def at(self, params: Any) -> Point:
        return self.nonsmooth.added_to(self.smooth.at(params))

    def proximal_map(self, params: Any, rate: Any) -> Any:
        return self.nonsmooth.proximal_map(params, rate)

    def penalty_change(self, before: Any, after: Any) -> Any:
        return self.nonsmooth.l1_change(before, after)

    def steepest_slope(self, point: Point) -> Any:
        return self.nonsmooth.steepest_slope(point.params, point.grad)

    def face(self, point: Point) -> "Face":
        xp = library()
        params = point.params
        free = self.nonsmooth.free(params, point.grad)
        signs = xp.where(params == 0, -xp.sign(point.grad), xp.sign(params))
        return Face(self.smooth, free, self.nonsmooth.l1 * signs)


class Face(Wrapper):
    """The smooth function that a composite one is near a point.

    Parameters held by a kink or bound are fixed, and the penalty on the others is linear. If the
    point minimises this, it minimises the composite function, so the usual test applies.
    """

    free: Any
    penalty_slopes: Any

    def at(self, params: Any) -> Point:
        point = plus(self.smooth.at(params), self.penalty_slopes @ params)
        return point._replace(grad=library().where(self.free, point.grad + self.penalty_slopes, 0))

    def movable(self) -> Any:
        return self.free

    def hvp(self, params: Any, vector: Any) -> Any:
        return self.hessian_product(params)(vector)

    def hessian_product(self, params: Any) -> Product:
        xp = library()
        product = self.smooth.hessian_product(params)
        return lambda vector: xp.where(self.free, product(xp.where(self.free, vector, 0)), vector)

    def units(self, params: Any) -> Units:
        units = self.smooth.units(params)
        scale = library().where(self.free, units.scale, 1)
        return units._replace(scale=scale, correct=None, pins=None)

    def curvature(self, params: Any) -> Curvature:
        return self.smooth.curvature(params).restricted(self.free)

    def curves_along(self, params: Any, direction: Any, hidden: Any = 0) -> Any:
        """Two words may differ only in texts that are all but learnt. If what those rows add is
        lost in the penalty's rounding, then the words are as good as copies."""
        lost = VALUE_NOISE * epsilon(params) * abs(self.penalty_slopes @ params)
        return self.smooth.curves_along(params, direction, hidden + lost)


def plus(point: Point, penalty: Any) -> Point:
    rounding = point.rounding + VALUE_NOISE * epsilon(penalty) * abs(penalty)
    return point._replace(value=point.value + penalty, rounding=rounding)
