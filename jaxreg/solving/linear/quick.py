"""The first stage: Newton's or quasi-Newton steps, for as long as the problem looks regular.

Most fits are: the Hessian is clearly definite, and the steps shrink fast. They need no care for
flat, singular or noisy minima. Any other run is given up, and the careful stage goes on from it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.convergence import Verdict, judge, step_excess
from jaxreg.solving.linear.stages import Stride
from jaxreg.solving.linear.steering import Steering
from jaxreg.solving.newton_steps import NewtonStep, by_factor, resolution_from
from jaxreg.solving.progress import RUNNING, Trail
from jaxreg.solving.result import Status

# Together these shorten a step by 1e-24, far past any that rounding would let through.
SHORTENING, MOST_TRIES = 0.25, 40
# About what the test allows for a Hessian that is a sample's, or is a step old.
_USUAL_DOUBT = 1.5
# If a whole step left this share of its slope, the curvature fades along the way, as it does for
# the logistic loss, and the next may as well be longer.
_SHORTFALL, _LENGTHENING = 0.1, 1.8
# A sample's own error is one of its standard errors, so a tenth of that gain is near enough.
_WITHIN_NOISE = 0.1


def is_low_enough(point: Point, value: Any, promised: Any) -> Any:
    """Armijo's condition, given the last `value` and the fall that the slope `promised`."""
    return (point.value <= value - 1e-4 * promised + point.rounding) & np.isfinite(point.value)


def next_length(length: Any, slope_left: Any, gain: Any) -> Any:
    return 1 + (_LENGTHENING - 1) * ((length >= 1) & (slope_left > _SHORTFALL * gain))


def quickly(objective: Objective, steering: Steering, start: Point, tol: Any) -> Iterator[Stride]:
    """With no `tol`, it ends as `STOPPED` once it is within the noise of the data."""
    trail, passes, length = Trail.at(start), 1, 1.0
    test, least_gain, stalls = _Test(objective, steering, tol), np.inf, 0
    if not trail.point.is_finite():
        yield Stride(trail, passes, Status.NOT_FINITE)
    while True:
        target, gain = steering.aim(trail)
        verdict = None if tol is None else test.verdict(trail, target, gain)
        status = RUNNING if verdict is None else int(verdict.status)
        if tol is None and test.is_within_noise(trail.point, gain):
            status = Status.STOPPED
        yield Stride(trail, passes + steering.new_passes(), status, verdict)

        point = trail.point
        # Below the value's rounding, only a falling gain shows progress. Chance may hide it twice.
        stalls += gain <= point.rounding and not gain < least_gain / 2
        least_gain = min(gain, least_gain)
        if not 0 < gain < np.inf or stalls > 2 or (verdict and not test.may_pass_later(verdict)):
            return
        step = target - point.params
        for passes in range(1, MOST_TRIES + 1):  # noqa: B007
            # A whole step must land exactly on its zeros and bounds.
            ahead = target if length == 1 else point.params + length * step
            after = steering.arrive(ahead, tol) if steering.is_sampled else objective.at(ahead)
            if is_low_enough(after, point.value, length * gain) and after.is_finite():
                break
            length *= SHORTENING
        else:
            return
        trail = trail.after(after)
        length = float(next_length(length, -after.grad @ step, gain)) if steering.is_newton else 1


class _Test:
    """Runs the test for convergence when it may pass, since a fresh Hessian can be costly."""

    def __init__(self, objective: Objective, steering: Steering, tol: Any) -> None:
        self._objective, self._steering, self._tol = objective, steering, tol
        self._spread, self._first_gain = None, 0.0

    def verdict(self, trail: Trail, target: Any, gain: float) -> Verdict | None:
        objective, steering, point = self._objective, self._steering, trail.point
        step, scale = target - point.params, steering.scale
        is_short = (abs(step) * scale).max() <= self._tol * (abs(point.params) * scale).max()
        if not (is_short or gain <= epsilon(step) * point.rounding):
            return None
        if steering.is_sampled and trail.previous is point:
            return None  # a sample can be vouched for only along a step
        if is_first := self._spread is None:
            self._spread = steering.spread(objective, point.params)
        face = trail._replace(point=point._replace(grad=objective.steepest_slope(point)))
        if not steering.is_fresh:
            foreseen = NewtonStep(
                step, scale, resolution_from(self._spread, scale), doubt=_USUAL_DOUBT
            )
            if step_excess(objective, face, foreseen, self._tol)[0] > 1:
                return None
            steering.refresh(point.params)
        if not is_first:  # an earlier point's would do only to foresee
            self._spread = steering.spread(objective, point.params)
        evidence = steering.hessian, steering.solver(point), self._spread, steering.is_sampled
        newton = by_factor(objective, trail, *evidence)
        return judge(objective.face(point), face, newton, self._tol)

    def may_pass_later(self, verdict: Verdict) -> bool:
        if verdict.newton.doubt < np.inf:
            return not verdict.blurred
        return self._steering.drop_sample()

    def is_within_noise(self, point: Point, gain: float) -> bool:
        self._first_gain = self._first_gain or gain
        if gain > 0.05 * self._first_gain:  # too early to be worth a pass for the spread
            return False
        spread = self._objective.gradient_spread(point.params)[0]
        return gain <= _WITHIN_NOISE * np.nansum((spread / self._steering.scale) ** 2)
