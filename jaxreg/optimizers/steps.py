"""Step rules: how far to go along a direction."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxreg.objectives.point import Line, Trial
from jaxreg.runtime.arrays import library, select, while_loop
from jaxreg.runtime.checks import require_number, scalar_result
from jaxreg.runtime.struct import Struct


class StepContext(NamedTuple):
    """What a step rule may know of the run so far."""

    #: The number of steps already taken.
    taken: Any
    #: A likely length: 1 for a Newton-like direction, otherwise one in line with the last step.
    guess: Any


class StepRule(Struct):
    """Subclass this and write `choose`, to pass as any descent method's `step`.

    Example:
        >>> class Harmonic(jaxreg.StepRule):
        ...     def choose(self, line, context):
        ...         return line.at(1 / (1 + context.taken))
        >>> descent = jaxreg.GradientDescent(Harmonic())
        >>> jaxreg.minimize(lambda x: x, 0.0, optimizer=descent, max_steps=2).params
        -1.5
    """

    #: Whether the rule promises to go downhill or stay put. The promise is then enforced.
    descends: ClassVar[bool] = False
    #: Whether it tries several lengths even when its first guess is good.
    tries_many: ClassVar[bool] = False

    def choose(self, line: Line, context: StepContext) -> Trial:
        """The trial to accept, from `line.at(length)`."""
        raise NotImplementedError(f"{type(self).__name__} must define choose(line, context).")


class Fixed(StepRule):
    length: float

    def choose(self, line: Line, context: StepContext) -> Trial:
        return line.at(self.length)


class Schedule(StepRule):
    """`length(k)` for the step that follows k others."""

    length: Callable[[Any], Any]

    def choose(self, line: Line, context: StepContext) -> Trial:
        return line.at(scalar_result("The schedule", lambda: 1.0 * self.length(context.taken)))


class Armijo(StepRule):
    """Backtracking: from `initial`, multiply by `shrink` until the value has fallen enough.

    Enough is `decrease` times what the slope at the start predicts (Armijo, 1966).

    Args:
        initial: The first length to try.
        shrink: Between 0 and 1.
        decrease: Between 0 and 1.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.Newton(jaxreg.Armijo()))
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    initial: float | Any = 1.0
    shrink: float = 0.5
    decrease: float = 1e-4

    descends: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_number("initial", self.initial, positive=True)
        require_number("shrink", self.shrink, positive=True, below=1)
        require_number("decrease", self.decrease, positive=True, below=1)

    def choose(self, line: Line, context: StepContext) -> Trial:
        return self.backtrack(line)

    def backtrack(self, line: Line) -> Trial:
        xp = library()

        def shorten(search: tuple[Any, Trial, Any]) -> tuple[Any, Trial, Any]:
            length, last, _ = search
            trial = line.at(length)._replace(tries=last.tries + 1)
            accepted = line.decreases(trial, self.decrease)
            return length * self.shrink, trial, accepted

        start = (xp.asarray(self.initial), line.origin._replace(tries=0), np.False_)
        _, trial, accepted = while_loop(lambda s: ~s[2] & line.moves(s[0]), shorten, start)
        return select(accepted, trial, line.origin)._replace(tries=trial.tries)


def as_step_rule(step: Any) -> StepRule:
    """A number, a schedule or a rule, as a rule."""
    if isinstance(step, StepRule):
        return step
    if isinstance(step, type):
        raise TypeError(f"step must be an instance: write {step.__name__}(), not {step.__name__}.")
    if callable(step):
        return Schedule(step)
    require_number("step", step, positive=True)
    return Fixed(step)
