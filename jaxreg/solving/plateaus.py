"""Telling a minimum from a plateau or a flat saddle, where derivatives at one point cannot."""

from typing import Any

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.point import Point
from jaxreg.runtime.arrays import cond, library, scattered, stacked_map, while_loop
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.progress import Trail

_RUNAWAY_GROWTH = 1e4
# A cubic term shows in nearly any direction, and a few more find most other ways down.
_DIRECTIONS = 4
# A parameter is at zero below this share of its past size, and flat below this share of the
# others' curvature, each measured by its root.
_NEXT_TO_NOTHING = 1e-4
# Only this near is a lower point a sign that here is no minimum, and not that there is another.
_FARTHEST_CURVE = 0.1
_CORRECTIONS = 3
# This share of the parameters' size is near, yet a second-order fall shows above rounding.
_INWARD = 1e-3


def is_flat_minimum(
    objective: Objective, point: Point, flat: Any, stiff: Curvature | None, step: Any, tol: Any
) -> Any:
    """Whether, along directions without curvature, the function is level or rises both ways.

    That holds for a redundant parameter, and at the bottom of x⁴. It fails on a plateau, where the
    function rises on one side only or falls further out, and in a valley that curves away downhill.
    `stiff` is the curvature across such a valley, and `step` is Newton's.
    """
    xp, params = library(), point.params
    # The shortest look must pass the true minimum, which `tol` leaves that far open.
    lengths = xp.stack([xp.clip(1e3 * tol, 1e-3, 0.01), 0.01, 0.1, 0.5, 1.0]).astype(params.dtype)
    lengths = xp.stack([lengths, -lengths])
    moves = lengths[..., None] * flat[:, None, None]

    def look(move: Any) -> tuple[Any, Any]:
        """The value there, and the lowest on the way back to the floor of the valley."""
        there = objective.at(params + move)
        if stiff is None:
            return there.value, there.value

        def correct(state: tuple[Any, Point, Any]) -> tuple[Any, Point, Any]:
            rounds, last, lowest = state
            nearer = objective.at(last.params - stiff.solve(last.grad, ~stiff.weak()))
            return rounds + 1, nearer, xp.fmin(lowest, nearer.value)

        start = 0, there, there.value
        return there.value, while_loop(lambda state: state[0] < _CORRECTIONS, correct, start)[2]

    def look_if_moved(move: Any) -> tuple[Any, Any]:
        return cond(move.any(), lambda: look(move), lambda: (point.value, point.value))

    looks = stacked_map(look_if_moved, moves.reshape(-1, len(params)))
    rises, floors = (
        xp.nan_to_num(values - point.value, nan=np.inf).reshape(moves.shape[:-1])
        for values in looks
    )
    # Stepping far along a direction that is flat only to rounding adds an error of its own.
    noise = point.rounding + epsilon(params) ** 1.5 * abs(objective.hvp(params, params) @ params)
    # The first two ways are those that a run which never ends would go on along.
    highest = rises[:2].max(axis=2)
    one_sided = ((highest.min(axis=1) <= noise) & (highest.max(axis=1) > 1e3 * noise)).any()
    is_near = abs(lengths) <= _FARTHEST_CURVE
    # A corrected point also gains what is left of Newton's step.
    falls = is_near & (floors < -noise - 4 * abs(point.grad @ step))
    return xp.isfinite(noise) & ~one_sided & (rises[:2] >= -noise).all() & ~falls.any()


def way_off_a_corner(objective: Objective, trail: Trail) -> Any:
    """An allowed move of parameters that have no slope, by which the function falls; or zeros.

    A constraint that touches such a parameter hides its curvature, yet does not hold it in place.
    That is how a factorisation with bounds of zero starts, at zero.
    """
    xp, point = library(), trail.point
    way = xp.where(point.grad == 0, _INWARD * abs(probe(trail)), 0)

    def after(move: Any) -> Point:
        return objective.at(objective.proximal_map(point.params + move, epsilon(way)))

    def look() -> Any:
        ways = xp.stack([way, way * scattered(way, 1), way * scattered(way, 2)])
        ways = xp.concatenate([0 * ways[:1], ways, -ways])
        whole = stacked_map(after, ways)
        # Parameters that climb could hide one that falls, so look again without them.
        pruned = stacked_map(after, ways * (ways * whole.grad < 0))
        falls = xp.concatenate([whole.value, pruned.value]) < whole.value[0] - point.rounding
        lower = xp.concatenate([whole.params, pruned.params])[falls.argmax()]
        return xp.where(falls.any(), lower - point.params, 0)

    return cond(way.any(), look, lambda: way)


def flat_directions(trail: Trail, curvature: Curvature, may_curve: bool) -> tuple[Any, Any]:
    """Some directions with no curvature, as rows, and the parameters that have none of their own.

    The first direction is the way that a runaway came.
    """
    xp, first = library(), probe(trail)
    if not may_curve:
        return curvature.within(curvature.weak(), first)[None], None
    # A parameter's curvature may vanish as it nears zero, which scaling the Hessian would hide.
    at_zero = abs(trail.point.params) <= _NEXT_TO_NOTHING * abs(first)
    idle = at_zero & (curvature.scale <= _NEXT_TO_NOTHING * curvature.scale.max())
    ways = [first, *(first * scattered(first, seed) for seed in range(1, _DIRECTIONS))]
    return xp.stack([curvature.within(curvature.weak(), way) + idle * way for way in ways]), idle


def probe(trail: Trail) -> Any:
    """Roughly the way from the origin to here, which is the way that a runaway has come."""
    xp = library()
    params, past = trail.point.params, xp.minimum(trail.extent, 1)
    past = xp.where(past > epsilon(params) ** 2, past, 1)
    size = xp.where(abs(params) > _NEXT_TO_NOTHING * past, params, past)
    return size * (1 + 0.1 * scattered(params))


def lost_in_a_valley(trail: Trail, curvature: Curvature) -> Any:
    """Whether a parameter has grown enormously and now drowns in rounding.

    That is how a curved valley that falls for ever ends, and no straight probe can follow it.
    """
    size, first = abs(trail.point.params), abs(trail.first.params)
    grown = size > _RUNAWAY_GROWTH * library().where(first == 0, _RUNAWAY_GROWTH, first)
    blurred = curvature.uncertainty(trail.point) > epsilon(size) ** 0.3 * size
    return (grown & blurred).any()
