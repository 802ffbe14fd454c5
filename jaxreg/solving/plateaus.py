"""Telling a minimum from a plateau or a flat saddle, where derivatives at one point cannot."""

from typing import Any

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import Curvature, weak_curvature
from jaxreg.objectives.point import Point
from jaxreg.runtime.arrays import cond, library, scattered, stacked_map, usable, while_loop
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.progress import Trail

_RUNAWAY_GROWTH = 1e4
# A cubic term shows in nearly any direction, and a few more find most other ways down.
_DIRECTIONS = 4
# The first ways are those that a run which never ends would follow: its step, `faded`, `probes`.
_ONWARD = 4
# A parameter is at zero below this share of its past size, and flat below this share of the
# others' curvature, each measured by its root.
_NEXT_TO_NOTHING = 1e-4
# Only this near is a lower point a sign that here is no minimum, and not that there is another.
_FARTHEST_CURVE = 0.1
_CORRECTIONS = 3
# In units of rounding, which grows along a look: a side is level below this, and rises above that.
_LEVEL, _RISING = 10, 1e3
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
    onward = rises[:_ONWARD]
    lesser, greater = xp.sort(onward.max(axis=2), axis=1).T
    one_sided = ((lesser <= _LEVEL * noise) & (greater > _RISING * noise)).any()
    is_near = abs(lengths) <= _FARTHEST_CURVE
    # A corrected point also gains what is left of Newton's step.
    falls = is_near & (floors < -noise - 4 * abs(point.grad @ step))
    return xp.isfinite(noise) & ~one_sided & (onward >= -noise).all() & ~falls.any()


def way_off_a_corner(objective: Objective, trail: Trail) -> Any:
    """An allowed move of parameters that have no slope, by which the function falls; or zeros.

    A constraint that touches such a parameter hides its curvature, yet does not hold it in place.
    That is how a factorisation with bounds of zero starts, at zero.
    """
    xp, point = library(), trail.point
    way = xp.where(point.grad == 0, _INWARD * abs(probes(trail)[0]), 0)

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

    The first two directions are the way that a runaway came.
    """
    xp, ways, idle = library(), list(probes(trail)), np.False_
    if may_curve:
        # A parameter's curvature may vanish as it nears zero, which scaling the Hessian would hide.
        at_zero = abs(trail.point.params) <= _NEXT_TO_NOTHING * abs(ways[0])
        idle = at_zero & (curvature.scale <= _NEXT_TO_NOTHING * curvature.scale.max())
        ways += [ways[0] * scattered(ways[0], seed) for seed in range(1, _DIRECTIONS)]
    rough, exact, *others = (curvature.within(curvature.weak(), way) + idle * way for way in ways)
    # By symmetry, what is flat of the exact way may be too short to pass a minimum.
    exact *= abs(rough).max() / usable(abs(exact).max())
    return xp.stack([rough, exact, *others]), idle


def probes(trail: Trail) -> Any:
    """The way from the origin to here, which is the way that a runaway has come; as two rows.

    The first is rough, so that no symmetry hides a direction. The second is exact, since a plateau
    can be a narrow wedge, as where the difference of two large columns separates the targets.
    """
    xp = library()
    params, past = trail.point.params, xp.minimum(trail.extent, 1)
    past = xp.where(past > epsilon(params) ** 2, past, 1)
    size = xp.where(abs(params) > _NEXT_TO_NOTHING * past, params, past)
    return xp.stack([size * (1 + 0.1 * scattered(params)), size])


def faded(objective: Objective, trail: Trail, scale: Any) -> Any:
    """The parameters that have no slope at all and next to no curvature; zeros for the others.

    The slope σ(z) − 1 of an endless fall rounds to zero while its curvature still shows a bowl.
    """
    xp, point = library(), trail.point
    level = xp.where((point.grad == 0) & objective.movable(), point.params, 0)
    stake = abs(point.value) + abs(trail.first.value - point.value)
    if level.ndim == 1:  # a run that starts far out has seen little of the fall
        at_zero = cond(level.any(), lambda: objective.at(point.params - level).value, lambda: stake)
        stake = xp.fmax(stake, at_zero)
    return xp.where((scale * level) ** 2 <= weak_curvature(scale) * stake[..., None], level, 0)


def lost_in_a_valley(trail: Trail, curvature: Curvature) -> Any:
    """Whether a parameter has grown enormously and now drowns in rounding.

    That is how a curved valley that falls for ever ends, and no straight probe can follow it.
    """
    size, first = abs(trail.point.params), abs(trail.first.params)
    grown = size > _RUNAWAY_GROWTH * library().where(first == 0, _RUNAWAY_GROWTH, first)
    blurred = curvature.uncertainty(trail.point) > epsilon(size) ** 0.3 * size
    return (grown & blurred).any()
