"""A quadratic loss, known everywhere from one gradient and XᵀRX: a path needs no further pass."""

from typing import Any

from jaxreg.objectives.base import Objective
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import Point


class Moments(Objective):
    smooth: LinearObjective
    #: Of the loss alone.
    known: Point
    gram: Any

    @classmethod
    def around(cls, smooth: LinearObjective, point: Point, gram: Any, l1: Any) -> "Moments":
        """From a `point` whose value includes the penalties, and whose gradient includes `l2`."""
        pull = smooth.penalty() * point.params
        value = point.value - 0.5 * (pull @ point.params) - (l1 * abs(point.params)).sum()
        return cls(smooth, point._replace(value=value, grad=point.grad - pull), gram)

    @property
    def is_quadratic(self) -> bool:
        return True

    def at(self, params: Any) -> Point:
        known, pull = self.known, self.smooth.penalty() * params
        step = params - known.params
        change = self.gram @ step
        value = known.value + (known.grad + 0.5 * change) @ step + 0.5 * (pull @ params)
        return Point(params, value, known.grad + change + pull, known.rounding, known.scatter)

    def users_params(self, params: Any) -> Any:
        return self.smooth.users_params(params)
