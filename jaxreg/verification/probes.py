"""Each coordinate's scale, found from the function's values, and seeded points around x.

Wrong formulas often agree with the right one at zero and at the optimum, so x alone proves little.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.verification.axes import MAX_SINGLE_AXES, Axes
from jaxreg.verification.calling import Function
from jaxreg.verification.lines import RATIO, Transect

# The probes' distances from x, in units of the step over which f is nearly quadratic.
_RADII = (0.4, 1.3, 4.5)


class Probes(NamedTuple):
    axes: Axes
    #: x, then the probes from the nearest to the farthest.
    points: list[np.ndarray]
    #: How much f changes over one step along each axis.
    changes: np.ndarray
    #: Whether the domain ends within that step.
    at_edge: np.ndarray


def place_probes(value: Function, x: np.ndarray, slopes: np.ndarray) -> Probes:
    """`slopes` is any rough gradient. It serves only to sort many parameters into axes."""
    rng = np.random.default_rng(0)
    # Pointing away from zero, where domains tend to end. Never 1, which hides a wrong power.
    guess = Axes.single(np.where(np.abs(x) > 1e-200, x, 1.0) * 1.1)
    if len(x) > MAX_SINGLE_AXES:
        guess = Axes.alike(guess.scales * rng.uniform(0.5, 1, len(x)), slopes)
    lines = [Transect(value, x, direction) for direction in guess.directions]
    # Where f stays quadratic any step will do. Changing f equally keeps every axis visible.
    target = max(abs(value(x)), *(line.own_change() for line in lines)) or 1.0
    steps = [(line, line.level_for(target)) for line in lines]
    levels = np.array([k for _, k in steps])
    # Near a minimum of zero those steps are tiny, so the last probe goes an ordinary distance.
    far_levels = np.array([line.far_level(k) for line, k in steps])
    sides = np.array([line.open_side(k) for line, k in steps])
    changes = np.array([min(line.change(k), target) for line, k in steps])
    inward = guess.scales * np.where(sides, sides, 1)[guess.labels]

    points, signs = [x], rng.choice([-1, 1], len(x))
    for radius, reach in zip(_RADII, (levels, levels, far_levels), strict=True):
        # Opposite ways in turn, so that every coordinate is probed on both sides.
        signs = np.where(sides[guess.labels], 1, -signs)
        direction = signs * rng.uniform(0.5, 1, len(x)) * inward * RATIO ** reach[guess.labels]
        points += _probe(value, x, direction, radius)
    axes = Axes(inward * RATIO ** levels[guess.labels], guess.labels, guess.number)
    return Probes(axes, points, changes, sides != 0)


def _probe(
    value: Function, x: np.ndarray, direction: np.ndarray, radius: float
) -> list[np.ndarray]:
    """One point along `direction` inside the domain, or none."""
    # Moving every coordinate at once may go much farther than moving one.
    limit = Transect(value, x, direction).limit
    move = radius * RATIO ** min(limit or 0, 0) * direction
    for _ in range(40):
        # With room to spare, so that the probe is not on the edge of an overflow.
        if np.isfinite(value(x + move) + value(x + 1.5 * move)):
            return [x + move]
        move /= 2
    return []
