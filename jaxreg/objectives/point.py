"""Points of an objective, and the lines through them that step rules search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.runtime.arrays import library

#: The most rounding error of a long sum, in units of epsilon times the size of its terms.
VALUE_NOISE = 64


class Point(NamedTuple):
    params: Any
    value: Any
    grad: Any
    #: A bound on the rounding error of `value`.
    rounding: Any
    #: The norm of the residuals whose cancellation makes the gradient vanish at a minimum. If
    #: rows have several kinds of residual, there is one norm for each parameter.
    scatter: Any

    def is_finite(self) -> Any:
        xp = library()
        return xp.isfinite(self.value) & xp.all(xp.isfinite(self.grad) & xp.isfinite(self.params))


class Trial(NamedTuple):
    """One step length, tried."""

    length: Any
    value: Any
    slope: Any
    #: The whole point, if the line had to compute it.
    point: Point | None
    #: How many lengths were tried to arrive at this one.
    tries: Any = 1


class Line:
    """The ray `start.params + length * direction`. Each try evaluates the objective in full."""

    def __init__(self, evaluate: Callable[[Any], Point], start: Point, direction: Any):
        self._evaluate = evaluate
        self.start = start
        self.direction = direction
        self.origin = Trial(
            library().zeros_like(start.value)[()], start.value, start.grad @ direction, start
        )

    def at(self, length: Any) -> Trial:
        length = library().asarray(length, self.direction.dtype)[()]
        point = self._evaluate(self.start.params + length * self.direction)
        return Trial(length, point.value, point.grad @ self.direction, point)

    def point(self, trial: Trial) -> Point:
        """The whole point at a chosen trial."""
        return trial.point or self._evaluate(self.start.params + trial.length * self.direction)

    def passes(self, trial: Trial) -> Any:
        """The cost of finding `trial` and its point."""
        return trial.tries

    def rise(self, first: Trial, second: Trial) -> Any:
        """The change of value from `first` to `second`; infinite if `second` is not finite.

        Near a minimum values differ by less than their rounding, while slopes are still accurate.
        There the change comes from the slopes, by the trapezoid rule.
        """
        xp = library()
        measured = second.value - first.value
        integrated = 0.5 * (second.length - first.length) * (first.slope + second.slope)
        change = xp.where(abs(measured) <= self.start.rounding, integrated, measured)
        return xp.where(xp.isfinite(measured) & xp.isfinite(second.slope), change, np.inf)

    def decreases(self, trial: Trial, fraction: Any) -> Any:
        """Armijo's condition: the value fell by `fraction` of what the first slope predicts."""
        rise = self.rise(self.origin, trial)
        return (rise < 0) & (rise <= fraction * trial.length * self.origin.slope)

    def moves(self, length: Any) -> Any:
        """Whether a step of this length is large enough to change the parameters."""
        moved = self.start.params + length * self.direction
        return (length > 0) & library().any(abs(moved - self.start.params) > 0)
