"""The protocol that every optimizer follows."""

from typing import Any, ClassVar, Self

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.struct import Struct


class Optimizer(Struct):
    """Subclass this, declare the settings as annotated fields, and write `step`.

    The subclass is a frozen dataclass and a pytree. Its methods are traced by JAX, and the driver
    does all the rest: stopping, the test for convergence, history and counts.

    Example:
        >>> class Halving(jaxreg.Optimizer):
        ...     rate: float
        ...
        ...     def step(self, objective, point, state):
        ...         return objective.at(point.params - self.rate * point.grad), state
        >>> jaxreg.minimize(jnp.cosh, 1.0, optimizer=Halving(0.5)).converged
        True
    """

    #: The budget when the user gives none.
    default_max_steps: ClassVar[int] = 100_000
    #: Whether it honours `l1` and `bounds`, as through `objective.proximal_map`.
    proximal: ClassVar[bool] = False

    def init(self, objective: Objective, point: Point) -> Any:
        """The state before the first step: any pytree of arrays."""
        return ()

    def step(self, objective: Objective, point: Point, state: Any) -> tuple[Point, Any]:
        """The next point, usually `objective.at(new_params)`, and the next state."""
        raise NotImplementedError(
            f"{type(self).__name__} must define step(objective, point, state)."
        )

    def searches(self) -> bool:
        """Whether the optimizer stays where it is only when its search for a step has failed."""
        return False

    def may_project(self) -> bool:
        """Whether it may keep to constraints of its own, so that a lower point need not be better.

        Only jaxreg's own methods are known not to.
        """
        return not type(self).__module__.startswith("jaxreg.")

    def for_layout(self, layout: Layout | None) -> Self:
        """The optimizer to run, given the pytree that the flat parameters stand for."""
        return self
