"""Descent methods: a direction, and a step rule that says how far to follow it."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Line, Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.steps import Fixed, Schedule, StepContext, StepRule, as_step_rule
from jaxreg.runtime.arrays import library, select
from jaxreg.runtime.struct import renamed


class DescentState(NamedTuple):
    taken: Any
    #: The last step's length times the slope at its start.
    predicted_change: Any
    memory: Any


class Descent(Optimizer):
    """Subclass this and write `direction`; `step=` takes a number, a schedule or a `StepRule`.

    Example:
        >>> class Signs(jaxreg.Descent):
        ...     def direction(self, objective, point, memory):
        ...         return -jnp.sign(point.grad)
        >>> jaxreg.minimize(jnp.cosh, 1.0, optimizer=Signs(0.25), max_steps=3).params
        0.25
    """

    rule: Any = renamed(alias="step", default=None)

    #: Whether a step of length 1 along the direction is usually right, as for Newton's.
    scaled: ClassVar[bool] = False
    default_step: ClassVar[StepRule] = Wolfe()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        set_fields = cls.__init__

        # The argument is called `step`, but a field of that name would hide the method.
        def __init__(self: Descent, step: Any = None, *args: Any, **settings: Any) -> None:
            step = settings.pop("rule", step)
            rule = as_step_rule(self.default_step if step is None else step)
            set_fields(self, rule, *args, **settings)

        cls.__init__ = __init__  # type: ignore[method-assign]

    def direction(self, objective: Objective, point: Point, memory: Any) -> Any:
        """The way to go from `point`, as a flat vector."""
        raise NotImplementedError

    def init_memory(self, point: Point) -> Any:
        """What `direction` remembers before the first step: any pytree of arrays."""
        return ()

    def remember(self, memory: Any, before: Point, after: Point, direction: Any) -> Any:
        """The memory after a step. If the search failed, `after` is `before`."""
        return memory

    def init(self, objective: Objective, point: Point) -> DescentState:
        xp = library()
        return DescentState(xp.zeros((), int), xp.zeros_like(point.value), self.init_memory(point))

    def step(self, objective: Objective, point: Point, state: DescentState) -> tuple[Point, Any]:
        direction = self.direction(objective, point, state.memory)
        if isinstance(self.rule, Fixed | Schedule) or (self.scaled and not self.rule.tries_many):
            # The first try is usually kept, so preparing for many would waste a pass.
            line = Line(objective.uncounted().at, point, direction)
        else:
            line = objective.line(point, direction)
        trial = self.rule.choose(line, StepContext(state.taken, self._guess(line, state)))
        objective.charge(line.passes(trial))
        after = line.point(trial)
        if self.rule.descends:
            after = never_uphill(point, after)
        memory = self.remember(state.memory, point, after, direction)
        return after, DescentState(state.taken + 1, trial.length * line.origin.slope, memory)

    def searches(self) -> bool:
        return self.rule.descends

    def _guess(self, line: Line, state: DescentState) -> Any:
        xp = library()
        if self.scaled:
            return xp.ones_like(line.start.value)
        # Expect the same first-order change as last time; at first, move by at most 1.
        repeated = state.predicted_change / line.origin.slope
        first = 1 / xp.maximum(xp.max(abs(line.direction)), 1)
        return xp.where((repeated > 0) & (repeated < np.inf), repeated, first)


def never_uphill(before: Point, after: Point) -> Point:
    """Where values tie within rounding, the slopes showed a fall: keep the lower reading."""
    level = after.is_finite() & (after.value <= before.value + before.rounding)
    return select(level, after._replace(value=library().minimum(after.value, before.value)), before)


class GradientDescent(Descent):
    """x ← x − η∇f.

    Args:
        step: η: a number, a schedule or a `StepRule`. By default `Wolfe()`.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.GradientDescent(0.5))
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    def direction(self, objective: Objective, point: Point, memory: Any) -> Any:
        return -point.grad
