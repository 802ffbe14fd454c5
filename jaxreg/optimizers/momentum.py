"""Momentum: the heavy ball, Nesterov's acceleration, and its proximal form."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.arrays import library, select, while_loop
from jaxreg.runtime.checks import require_number

_GROWTH = 1.1


class HeavyBall(Optimizer):
    """v ← momentum·v − rate·∇f, then x ← x + v (Polyak, 1964).

    Args:
        rate: The step size.
        momentum: From 0 to under 1.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.HeavyBall(0.5, 0.2))
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    rate: float
    momentum: float = 0.9

    def __post_init__(self) -> None:
        require_number("rate", self.rate, positive=True)
        require_number("momentum", self.momentum, below=1)

    def init(self, objective: Objective, point: Point) -> Any:
        return library().zeros_like(point.params)

    def step(self, objective: Objective, point: Point, state: Any) -> tuple[Point, Any]:
        velocity = self.momentum * state - self.rate * point.grad
        return objective.at(point.params + velocity), velocity


class _Momentum(NamedTuple):
    velocity: Any
    #: The t of Nesterov's sequence.
    weight: Any
    rate: Any


class Nesterov(Optimizer):
    """A gradient step from a point pushed ahead along the last move (Nesterov, 1983).

    Without a `rate`, it is found by halving and may grow by a tenth each step. With `restart`, the
    momentum is dropped whenever it opposes the gradient (O'Donoghue and Candès, 2015).

    Args:
        rate: The step size; by default it is searched for.
        restart: Whether to drop momentum that has turned uphill.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.Nesterov())
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    rate: float | None = None
    restart: bool = True

    def __post_init__(self) -> None:
        if self.rate is not None:
            require_number("rate", self.rate, positive=True)

    def init(self, objective: Objective, point: Point) -> _Momentum:
        xp = library()
        one = xp.ones_like(point.value)
        rate = one / xp.maximum(xp.max(abs(point.grad)), 1) if self.rate is None else self.rate
        return _Momentum(xp.zeros_like(point.params), 0 * one, one * rate)

    def step(self, objective: Objective, point: Point, state: _Momentum) -> tuple[Point, Any]:
        xp = library()
        weight = 0.5 + xp.sqrt(0.25 + state.weight**2)
        ahead = objective.at(point.params + (state.weight - 1) / weight * state.velocity)
        ahead = select(ahead.is_finite(), ahead, point)  # momentum can leave the function's domain
        if self.rate is None:
            after, rate = backtracked(objective, ahead, _GROWTH * state.rate)
        else:
            after, rate = _proximal_step(objective, ahead, state.rate), state.rate
        velocity = after.params - point.params
        if self.restart:
            weight = xp.where((ahead.params - after.params) @ velocity > 0, 1, weight)
        return after, _Momentum(velocity, weight, rate)


class FISTA(Nesterov):
    """`Nesterov` with each step passed through the penalty and bounds (Beck and Teboulle, 2009).

    Args:
        rate: The step size; by default it is searched for.
        restart: Whether to drop momentum that has turned uphill.

    Example:
        >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[-1], [0], [1]], [1, 3, 5], l1=1)
        >>> jaxreg.minimize(problem, optimizer=jaxreg.FISTA()).params.round(4)
        array([1.5, 3. ])
    """

    proximal: ClassVar[bool] = True


def _proximal_step(objective: Objective, point: Point, rate: Any) -> Point:
    return objective.at(objective.proximal_map(point.params - rate * point.grad, rate))


def backtracked(objective: Objective, point: Point, rate: Any) -> tuple[Point, Any]:
    """Halve the rate until it is below one over the curvature along the step."""

    xp = library()

    def attempt(search: tuple[Any, ...]) -> tuple[Any, ...]:
        rate, tries = search[1] / 2, search[2] + 1
        after = _proximal_step(objective.uncounted(), point, rate)
        move = after.params - point.params
        smooth_rise = (
            after.value - point.value - objective.penalty_change(point.params, after.params)
        )
        bend = 2 * (smooth_rise - point.grad @ move)
        # Near the minimum that is lost in rounding, while the gradients still show it.
        bend = xp.where(abs(bend) > 8 * point.rounding, bend, (after.grad - point.grad) @ move)
        return after, rate, tries, (after.is_finite() & (rate * bend <= move @ move)) | (rate == 0)

    # On a plateau the rate overflows, and halving would never bring it back.
    start = (point, 2 * xp.fmin(rate, np.finfo(point.params.dtype).max / 4), 0, np.False_)
    after, rate, tries, _ = while_loop(lambda search: ~search[3], attempt, start)
    objective.charge(tries)
    return after, rate
