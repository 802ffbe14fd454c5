"""Line searches that close in on a flat spot: strong Wolfe, and exact."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxreg.objectives.point import Line, Trial
from jaxreg.optimizers.steps import StepContext, StepRule
from jaxreg.runtime.arrays import library, select, while_loop
from jaxreg.runtime.checks import require_number
from jaxreg.runtime.precision import epsilon, is_traced

_MAX_TRIES = 100


class Wolfe(StepRule):
    """A step that meets the strong Wolfe conditions.

    The value falls by `decrease` times what the first slope predicts, and the slope's size shrinks
    to `curvature` times the first (Nocedal and Wright, Numerical Optimization, section 3.1).

    Args:
        decrease: Between 0 and `curvature`.
        curvature: Under 1. A smaller one makes the search more exact.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.LBFGS(jaxreg.Wolfe()))
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    decrease: float = 1e-4
    curvature: float = 0.9

    descends: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_number("curvature", self.curvature, positive=True, below=1)
        most = 1 if is_traced(self.curvature) else self.curvature
        require_number("decrease", self.decrease, positive=True, below=most)

    def choose(self, line: Line, context: StepContext) -> Trial:
        return search(line, context.guess, self.decrease, self.curvature)


class Exact(StepRule):
    """The minimum along the ray: the slope shrinks to `tol` times the first, or to rounding.

    If the function has several minima along the ray, this finds one below the start.

    Args:
        tol: Between 0 and 1.

    Example:
        >>> descent = jaxreg.GradientDescent(jaxreg.Exact())
        >>> jaxreg.minimize(lambda x: (x - 3) ** 2, 0.0, optimizer=descent).steps
        1
    """

    tol: float = 1e-10

    tries_many: ClassVar[bool] = True
    descends: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_number("tol", self.tol, positive=True, below=1)

    def choose(self, line: Line, context: StepContext) -> Trial:
        return search(line, context.guess, 0.0, self.tol)


class _Bracket(NamedTuple):
    """An acceptable step lies between `low`, which is lower than the start, and `high`."""

    low: Trial
    high: Trial
    #: The widths before the last try, and the one before it.
    widths: tuple[Any, Any]
    next_length: Any
    tries: Any
    done: Any


def search(line: Line, guess: Any, decrease: Any, flatness: Any, longest: float = np.inf) -> Trial:
    """A step that lowers the value enough and is either flat enough or as long as `longest`."""
    xp = library()
    resolution = xp.maximum(xp.minimum(flatness, 1e-6), 4 * epsilon(guess))

    def narrow(bracket: _Bracket) -> _Bracket:
        trial = line.at(bracket.next_length)
        lower = line.decreases(trial, decrease) & (line.rise(bracket.low, trial) <= 0)
        flat = abs(trial.slope) <= flatness * abs(line.origin.slope)
        accepted = (flat | (trial.length >= longest)) & line.decreases(trial, decrease)
        short = accepted | (lower & (trial.slope < 0))
        low = select(short, trial, bracket.low)
        high = select(short, bracket.high, trial._replace(point=None))
        width = high.length - low.length
        slow = width > 0.5 * bracket.widths[1]
        length = _next_length(line, low, high, slow, bracket.tries)
        exhausted = (width <= resolution * low.length) | ~line.moves(high.length)
        done = accepted | exhausted | ~xp.isfinite(length) | (bracket.tries + 1 >= _MAX_TRIES)
        return _Bracket(low, high, (width, bracket.widths[0]), length, bracket.tries + 1, done)

    far = xp.full_like(guess, np.inf)
    start = _Bracket(line.origin, Trial(far, far, far, None), (far, far), guess, 0, np.False_)
    bracket = while_loop(lambda bracket: ~bracket.done, narrow, start)
    return bracket.low._replace(tries=bracket.tries)


def _next_length(line: Line, low: Trial, high: Trial, slow: Any, tries: Any) -> Any:
    xp = library()
    # The factor grows with each try, so a guess wrong by 300 orders of magnitude is survived.
    leap = xp.exp2(xp.maximum(tries, 2).astype(low.length.dtype))
    width = high.length - low.length
    fraction = _cubic_minimum(low.slope * width, high.slope * width, line.rise(low, high))
    fraction = xp.where((fraction > 0) & (fraction < 1) & ~slow, fraction, 0.5)
    # A cubic fitted to an exponential wall asks for a tiny step.
    fraction = xp.where(low.length == 0, xp.maximum(fraction, 1 / leap**4), fraction)
    length = low.length + fraction * width
    length = xp.where((low.length == 0) & (tries >= 2), xp.minimum(length, width / leap), length)
    wide = (low.length > 0) & (high.length > 100 * low.length) & (tries >= 2)
    length = xp.where(wide, xp.sqrt(low.length) * xp.sqrt(high.length), length)
    return xp.where(xp.isinf(high.length), low.length * leap, length)


def _cubic_minimum(first_slope: Any, last_slope: Any, rise: Any) -> Any:
    """Where in [0, 1] the cubic with these end slopes and this rise is least; NaN if nowhere."""
    quadratic = 3 * rise - 2 * first_slope - last_slope
    cubic = first_slope + last_slope - 2 * rise
    quadratic, cubic = quadratic / -first_slope, cubic / -first_slope
    return 1 / (quadratic + library().sqrt(quadratic**2 + 3 * cubic))
