"""A quadratic loss, known everywhere from one gradient and XᵀRX: a path needs no further pass."""

from typing import Any

import numpy as np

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
        """`params` may be stacked, and `smooth.l2` a column to match."""
        known, pull = self.known, self.smooth.penalty() * params
        step = params - known.params
        change = step @ self.gram
        value = known.value + np.vecdot(known.grad + change / 2, step) + np.vecdot(pull, params) / 2
        return Point(params, value, known.grad + change + pull, known.rounding, known.scatter)

    def users_params(self, params: Any) -> Any:
        return self.smooth.users_params(params)
