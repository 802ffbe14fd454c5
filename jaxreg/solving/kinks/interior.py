"""A primal–dual interior-point method, with Mehrotra's predictor and corrector.

Each hinge's t is written as (over − under), and its slope lies between 0 and its jump. At the
minimum, over·(jump − slope) and under·slope are zero: off its kink, a hinge has the slope of that
side. Newton's steps shrink those products together, and their sum is the duality gap.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg.objectives.point import Point
from jaxreg.solving.convergence import DualityGap, judge_gap
from jaxreg.solving.kinks.split import Smooth, Split
from jaxreg.solving.linear.stages import Stride
from jaxreg.solving.progress import RUNNING, Trail
from jaxreg.solving.result import Status

_EPS = np.finfo(float).eps
# A gradient, a Hessian, and two products for each of predictor and corrector.
_PASSES = 6
# Steps stop this far from the boundary, as a share of the way, until the last few.
_MARGIN = 0.01
# Up to twice the curvature that a Newton step assumed, it still goes downhill.
_MOST_CURVATURE, _HALVINGS = 1.5, 60
# A gap that has grown this much belongs to a problem with no minimum.
_RUNAWAY = 1e12
# What the steps' rounding may add up to, as a share of the first residuals' loss.
_ROUNDING = 256 * _EPS
# The share that the rounding of large terms in z may excuse: it leaves residuals three digits.
_MOST_HIDDEN = 1e-3
# Down to this share of that loss, the gap dwarfs the rounding of a t that is computed afresh.
_WIDE = 1e-7
# Once the products have vanished, this many more steps may mend the gradient.
_LAST_TRIES = 5
# Far above the default start's distance from zero.
_NUDGE = 1e-90
# A median of about this many hinges tells a size well enough.
_FOR_A_MEDIAN = 1024


class _Move(NamedTuple):
    params: np.ndarray
    z: np.ndarray
    t: np.ndarray
    sides: np.ndarray
    room: np.ndarray


class InteriorPoint:
    def __init__(self, split: Split, start: np.ndarray) -> None:
        self._split, self.params, self._z = split, start, split.predictors(start)
        self._t = t = split.readings(self._z, start) - split.places
        self._smooth = split.smooth(self._z, start)
        #: False once the loss has been seen to curve downward.
        self.is_convex = True
        self._spread, jumps = _spread(split, t, self._smooth), split.jumps[split.of_rows]
        self._first_size = self._spread * _typical(jumps) * len(jumps)
        self._least_bend = _EPS**0.5 * jumps.max() / self._spread  # any less may be rounding

        # Start on the central path, where the products are equal. An outlier then costs no steps.
        # From smaller products, an extreme quantile takes more.
        product = 2 * self._spread * jumps.mean()
        hinges, walls = t[: len(split.jumps)], split.walls
        soft = product / split.jumps
        longer = (abs(hinges) + np.hypot(hinges, 2 * soft)) / 2
        shorter = soft * (soft / longer)
        #: Over, then under. Nothing is ever over a wall.
        self._sides = np.zeros((2, len(t)))
        self._sides[:, : len(hinges)] = soft + np.where(
            hinges > 0, (longer, shorter), (shorter, longer)
        )
        if len(t[walls]):
            reach = abs(split.readings(0 * self._z, self._spread / split.column_sizes()))
            self._sides[1, walls] = np.maximum(-t[walls], 0) + reach[walls]
        #: The jump less the slope, then the slope. Each keeps its own digits as it nears zero.
        self._room = product / self._sides
        self._room[0, walls] = 1
        self._first_inverse: Any = None

    def strides(self, tol: float, rough: float = 0.0) -> Iterator[Stride]:
        """If the gap falls to a `rough` share of the value's size, it ends there as `STOPPED`."""
        split, trail, tries = self._split, None, 0
        while True:
            smooth, products = self._smooth, self._sides * self._room
            stiffness = 1 / (self._sides / self._room).sum(axis=0)
            inverse = split.inverse(smooth, stiffness)
            self._first_inverse = self._first_inverse or inverse
            self.is_convex &= not (smooth.curvatures < -self._least_bend).any()
            grad = split.gradient(self.params, smooth, self._room)
            point = Point(self.params, smooth.value, grad, 0.0, 0.0)
            trail = Trail.at(point) if trail is None else trail.after(point)
            affine = self._move(grad, inverse, stiffness, np.zeros_like(products))
            gap, size, status = products.sum(), self._size(self._t, smooth), RUNNING
            if not (self.is_convex and gap < _RUNAWAY * self._first_size and point.is_finite()):
                status = Status.SEARCH_FAILED
            elif gap + self._imbalance(grad, size) <= rough * size:
                status = Status.STOPPED
            elif gap <= max(tol**2, _EPS) * size + _EPS**1.25 * self._first_size:
                status, tries = self._verdict(affine, tol), tries + 1
                if status == RUNNING and tries > _LAST_TRIES:
                    status = Status.STALLED
            yield Stride(trail, _PASSES, status)

            primal, dual = self._longest(affine)
            left = np.vdot(self._sides + primal * affine.sides, self._room + dual * affine.room)
            share = (max(left, 0) / gap) ** 3
            is_curved = smooth.curvatures.any() or split.penalty.any()
            if is_curved:  # the products must not vanish before the smooth part has settled
                share = max(share, min(0.1 * (grad @ inverse(grad)) / gap, 1))
            aim = share * gap / (len(self._t) + len(split.jumps))
            # After a short predictor, its whole second-order term would throw the step far out.
            targets = aim - min(primal, dual) * affine.sides * affine.room
            targets[0, split.walls] = 0
            move = self._move(grad, inverse, stiffness, targets)
            lengths = np.array(self._longest(move)) * (1 - np.clip(share, 1e-6, _MARGIN))
            self._take(move, stiffness, *(np.full(2, lengths.min()) if is_curved else lengths))
            # Otherwise t is only added to, so that the rounding of a large z cannot jam the path.
            if gap > _WIDE * self._first_size >= np.vdot(self._sides, self._room):
                self._z = split.predictors(self.params)
                self._t = split.readings(self._z, self.params) - split.places

    def _move(
        self, grad: np.ndarray, inverse: Callable[..., Any], stiffness: np.ndarray, targets: Any
    ) -> _Move:
        """Newton's step toward products equal to the `targets`."""
        split, sides = self._split, targets / self._room
        pull = stiffness * (self._t - sides[0] + sides[1])
        step = -inverse(grad + split.pull(pull))
        t = split.readings(z := split.change(step), step)
        room = np.array([[-1.0], [1.0]]) * (pull + stiffness * t)
        room[0, split.walls] = 0
        sides -= self._sides * (1 + room / self._room)
        return _Move(step, z, t, sides, room)

    def _longest(self, move: _Move) -> tuple[float, float]:
        """The shares of a move, up to all of it, that keep the sides and the room positive."""
        falls = move.sides / self._sides, move.room / self._room
        primal, dual = (-1 / np.fmin.reduce(fall, axis=None, initial=-1) for fall in falls)
        return primal, dual

    def _take(self, move: _Move, stiffness: np.ndarray, primal: float, dual: float) -> None:
        before = self._smooth
        assumed = stiffness @ move.t**2 + before.curvatures @ move.z**2
        assumed += self._split.penalty @ move.params**2
        noise = 16 * _EPS * (abs(before.slopes) @ abs(move.z))
        for _ in range(_HALVINGS):
            z, params = self._z + primal * move.z, self.params + primal * move.params
            after = self._split.smooth(z, params)
            bend = (after.slopes - before.slopes) @ move.z
            if np.isfinite(after.value) and bend <= _MOST_CURVATURE * assumed + noise:
                break
            primal = dual = min(primal, dual) / 2
        self._z, self.params, self._smooth = z, params, after
        self._t = self._t + primal * move.t
        self._sides += primal * move.sides
        self._room += dual * move.room

    def _verdict(self, affine: _Move, tol: float) -> int:
        """If it is `CONVERGED`, `params` is the point that passed."""
        split, rows = self._split, len(self._z)
        if not split.is_convex_around(self._z, self._spread):
            self.is_convex = False
            return Status.SEARCH_FAILED
        # Where the sides vanish faster than the room, a parameter belongs on its zero or bound.
        is_held = np.fmax(*(affine.sides / self._sides)) < np.minimum(*(affine.room / self._room))
        is_held[split.of_rows] = False
        negated, held = np.divmod(split.owners[is_held] - rows, len(self.params))
        exact = self.params.copy()
        exact[held] = np.where(negated, -1, 1) * split.places[is_held] + 0.0
        for params in map(split.nonsmooth.clip, (exact, self.params)[: 1 + is_held.any()]):
            if (status := judge_gap(self._gap(params, affine), tol)) != RUNNING:
                self.params = params
                break
        return status

    def _gap(self, params: np.ndarray, affine: _Move) -> DualityGap:
        """From a fresh look at the data. It takes nothing from the path but the hinges' slopes."""
        split, z = self._split, self._split.predictors(params)
        t, smooth = split.readings(z, params) - split.places, split.smooth(z, params)
        clear = np.maximum(abs(t) - 16 * _EPS * split.term_sizes(params), 0)
        room, size = np.where(t > 0, *self._room), self._size(t, smooth)
        # Parameters that have run off so far that rounding hides the residuals are no minimum.
        slack = max(clear @ room, abs(t) @ room - _MOST_HIDDEN * self._first_size)
        imbalance = self._imbalance(split.gradient(params, smooth, self._room), size)
        drift = np.max(abs(affine.z) / (abs(z) + self._spread) * (smooth.curvatures > 0))
        return DualityGap(slack, imbalance, drift, size, _ROUNDING * self._first_size)

    def _size(self, t: np.ndarray, smooth: Smooth) -> float:
        rows = self._split.of_rows
        terms = self._split.jumps[rows] * abs(t[rows])
        return min(len(terms) * _typical(terms), abs(smooth.value))

    def _imbalance(self, grad: np.ndarray, size: float) -> float:
        """The first Hessian weighs the rows evenly. It takes the first residuals to its size."""
        return size * np.sqrt(abs(grad @ self._first_inverse(grad)) / self._first_size)


def _spread(split: Split, t: np.ndarray, smooth: Smooth) -> float:
    """A typical residual, in the units of z."""
    distances, places = abs(t[split.of_rows]), abs(split.places[split.of_rows])
    # A row that starts on its kink, but for rounding or the start's nudge, tells nothing.
    far = _typical(places[places > _NUDGE])
    is_curved = smooth.curvatures > 0
    return (
        _typical(distances[distances > _EPS**0.5 * far + _NUDGE])
        or far
        or _typical(abs(smooth.slopes[is_curved]) / smooth.curvatures[is_curved])
        or 1.0
    )


def _typical(values: np.ndarray) -> float:
    some = np.sort(values[:: len(values) // _FOR_A_MEDIAN + 1])
    return some[len(some) // 2] if len(some) else 0.0
