"""Counting an optimizer's passes over the data, so that it need not count them itself."""

from typing import Any

import jax

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.point import Point


class Counted:
    """Stands in for an objective while one step is traced, and adds up what the step asks of it.

    Tracing meets a request inside a `lax` loop once, however often it runs. Such loops use
    `uncounted()` and then `charge` their true cost.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self.passes: Any = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._objective, name)

    def charge(self, passes: Any) -> None:
        self.passes += passes

    def at(self, params: jax.Array) -> Point:
        self.charge(1)
        return self._objective.at(params)

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        self.charge(self._objective.costs(len(params)).hvp)
        return self._objective.hvp(params, vector)

    def hessian(self, params: jax.Array) -> jax.Array:
        self.charge(self._objective.costs(len(params)).hessian)
        return self._objective.hessian(params)

    def gauss_newton_root(self, params: jax.Array) -> jax.Array:
        self.charge(1)
        return self._objective.gauss_newton_root(params)

    def curvature(self, params: jax.Array) -> Curvature:
        self.charge(self._objective.costs(len(params)).hessian)
        return self._objective.curvature(params)
