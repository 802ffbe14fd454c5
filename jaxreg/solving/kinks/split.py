"""The objective as a smooth part plus hinges, each of which is jump·max(t, 0).

A hinge's t is the distance past its place of one of the readings: each row's z, each parameter, and
each parameter negated. So the loss's kinks and the `l1` penalty are the same thing, and a bound is
a hinge with an infinite jump: a wall.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.gram import stacked_root
from jaxreg.objectives.linear import LinearObjective
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.kinks.locating import Kinks, located, on_host

# Where the minimum is not unique, some direction's curvature falls below the rounding of the rest.
# The first of these that lets the scaled Hessian be factorised holds that direction still.
_RIDGES = 1e-15, 1e-13, 1e-10
# In typical residuals: as far as the minimum of a row's loss is likely to lie.
_PROBES = np.array([-8, -1, 0, 1, 8])


class Smooth(NamedTuple):
    """The whole value at a point; and for each row, the derivatives of all but its hinges."""

    value: float
    slopes: np.ndarray
    curvatures: np.ndarray


class Split:
    """`objective` is centred. `tilt` and `level` add a linear function of the parameters to it."""

    def __init__(
        self,
        objective: LinearObjective,
        kinks: Kinks,
        nonsmooth: Nonsmooth | None,
        tilt: Any = 0.0,
        level: float = 0.0,
    ) -> None:
        self.objective, self.kinks, self.rows = objective, kinks, on_host(objective.rows)
        self.penalty, self._level = np.asarray(objective.penalty()), level
        self.nonsmooth = nonsmooth or CompositeObjective.around(objective, self.penalty).nonsmooth
        self._tilt, (l1, lower, upper) = tilt + 0 * self.penalty, self.nonsmooth
        rows, size = objective.matrix.rows, len(self.penalty)
        is_kink, each = kinks.jumps > 0, rows + np.arange(size)
        walls = np.concatenate([upper, -lower])
        is_wall = np.isfinite(walls)
        #: For each hinge, which reading it is on and where. Those of rows come first, walls last.
        self.owners = np.concatenate(
            [np.nonzero(is_kink)[1], each[l1 > 0], rows + np.flatnonzero(is_wall)]
        )
        self.places = np.concatenate([kinks.places[is_kink], 0 * l1[l1 > 0], walls[is_wall]])
        self.jumps = np.concatenate([kinks.jumps[is_kink], 2 * l1[l1 > 0]])
        self.of_rows, self.walls = slice(int(is_kink.sum())), slice(len(self.jumps), None)

    def change(self, step: np.ndarray) -> np.ndarray:
        """What a step in the parameters does to each row's z."""
        return _times(self.objective.matrix, step)

    def predictors(self, params: np.ndarray) -> np.ndarray:
        return self.rows.shift(self.change(params))

    def summed(self, slopes: np.ndarray) -> np.ndarray:
        """The gradient that the rows' slopes make."""
        return _transposed_times(self.objective.matrix, slopes)

    def readings(self, z: np.ndarray, params: np.ndarray) -> np.ndarray:
        """That of each hinge."""
        return np.concatenate([z, params, -params])[self.owners]

    def term_sizes(self, params: np.ndarray) -> np.ndarray:
        """For each hinge, the size of the terms that its t sums."""
        z = _term_sizes(self.objective.matrix, abs(params))
        z = z if self.rows.offsets is None else z + abs(self.rows.offsets)
        return abs(self.readings(z, params)) + abs(self.places)

    def smooth(self, z: np.ndarray, params: np.ndarray) -> Smooth:
        passed: Any = 0.0
        for place, width, jump in zip(*self.kinks[:3], strict=True):
            # The smooth part has one slope on both sides, so a row in doubt is read on the far one.
            near = np.flatnonzero(abs(z - place) < width)
            z = z.copy()
            z[near] = place[near] + width[near]
            passed = passed + jump * (z > place)
        losses, slopes, curvatures = self.objective.loss.terms(z, self.rows)
        rest = (0.5 * self.penalty * params + self._tilt) @ params + self.nonsmooth.l1 @ abs(params)
        return Smooth(losses.sum() + rest + self._level, slopes - passed, curvatures.ravel())

    def is_convex_around(self, z: np.ndarray, spread: float) -> bool:
        """Whether chords steepen from left to right. That shows what no derivative at z can."""
        points = z + spread * _PROBES[:, None]
        values = np.array([self.objective.loss.terms(each, self.rows).losses for each in points])
        chords = np.diff(values, axis=0) / np.diff(points, axis=0)
        sizes = abs(values).max(axis=0) + abs(chords).max(axis=0) * (abs(z) + spread)
        # A millionth of a kink moves no minimum, and a loss may round a thousand times.
        noise = 1e-6 * self.kinks.jumps.max(axis=0) + 1e3 * epsilon(z) * sizes / spread
        return not (np.diff(chords, axis=0) < -noise).any()

    def gradient(self, params: np.ndarray, smooth: Smooth, room: np.ndarray) -> np.ndarray:
        """`room` holds each hinge's jump less its slope, and its slope."""
        # A slope near its jump goes in as those two parts, lest a loss that is level there round.
        is_high = room[0] < room[1]
        is_high[self.walls] = False
        whole = self._by_reading(np.pad(self.jumps, (0, len(is_high) - len(self.jumps))) * is_high)
        own = self.penalty * params + self._tilt + (whole[1] - self.nonsmooth.l1)
        return self.pull(np.where(is_high, -room[0], room[1]), smooth.slopes + whole[0]) + own

    def pull(self, hinge_slopes: np.ndarray, row_slopes: Any = 0.0) -> np.ndarray:
        """The gradient that these slopes make."""
        by_row, up, down = self._by_reading(hinge_slopes)
        return self.summed(by_row + row_slopes) + up - down

    def inverse(self, smooth: Smooth, stiffness: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """That of the Hessian, if each hinge has this curvature."""
        by_row, up, down = self._by_reading(stiffness)
        by_row, own = by_row + np.maximum(smooth.curvatures, 0), self.penalty + up + down
        matrix, null_space = self.objective.matrix, self.objective.null_space
        if self.objective.precise:
            root = np.vstack([_root(matrix, np.sqrt(by_row)), np.diag(np.sqrt(own))])
            scale = np.linalg.norm(root, axis=0)
        else:
            hessian = _gram(matrix, by_row) + np.diag(own)
            scale = np.sqrt(hessian.diagonal())
        scale[scale == 0] = 1
        pins = np.zeros((0, len(own)))
        if null_space is not None:
            pins = np.linalg.qr(null_space * scale[:, None])[0].T
        if self.objective.precise:
            # A ridge any smaller would magnify the gradient's rounding past the step itself.
            stacked = np.vstack([root / scale, pins, _RIDGES[1] * np.eye(len(own))])
            factor = np.linalg.qr(stacked, mode="r")
        else:
            factor = _cholesky(hessian / scale / scale[:, None] + pins.T @ pins)
        solve = functools.partial(scipy.linalg.cho_solve, (factor, False), check_finite=False)
        return lambda vector: solve(vector / scale) / scale

    def column_sizes(self) -> np.ndarray:
        """The root mean square of each column, over the kinks."""
        jumps = self.kinks.jumps.sum(axis=0)
        sizes = np.sqrt(_summed_squares(self.objective.matrix, jumps / jumps.sum()))
        return np.where(sizes > 0, sizes, 1)

    def _by_reading(self, per_hinge: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, size = self.objective.matrix.rows, len(self.penalty)
        sums = np.bincount(self.owners, per_hinge, rows + 2 * size)
        return sums[:rows], sums[rows : rows + size], sums[rows + size :]


def off_kinks(objective: Any, params: np.ndarray) -> LinearObjective:
    """`objective`, with offsets that move each row a hair toward its steeper side.

    A minimum passes through some kinks, and rounding would otherwise choose those rows' slopes.
    """
    rows = on_host(objective.rows)
    z = rows.shift(_times(objective.matrix, params))
    distances = abs(z - located(objective.loss, rows).places)
    distances = distances[np.isfinite(distances)]
    # A millionth of a large residual is far above the solver's error, and changes no result.
    hair = 1e-6 * np.quantile(distances, 0.9) if len(distances) else 0
    hair = (hair + 64 * epsilon(z) * (abs(z) + np.median(abs(z)))).astype(z.dtype)
    low, high = (abs(objective.loss.terms(z + way * hair, rows).slopes) for way in (-1, 1))
    offsets = rows.shift(np.where(high >= low, hair, -hair))
    return objective.replace(rows=objective.rows._replace(offsets=offsets))


def _cholesky(scaled: np.ndarray) -> np.ndarray:
    for ridge in _RIDGES:
        factor, failed = scipy.linalg.lapack.dpotrf(scaled + ridge * np.eye(len(scaled)))
        if not failed:
            return factor
    return np.nan * scaled


@a_pass
def _times(matrix: DesignMatrix, vector: Any) -> Any:
    return matrix.each_row(lambda block, _: block.times(vector))


@a_pass
def _term_sizes(matrix: DesignMatrix, sizes: Any) -> Any:
    return matrix.each_row(lambda block, _: block.mapped(abs).times(sizes))


@a_pass
def _transposed_times(matrix: DesignMatrix, per_row: Any) -> Any:
    return matrix.total(lambda block, values: block.transposed_times(values), per_row)


@a_pass
def _summed_squares(matrix: DesignMatrix, per_row: Any) -> Any:
    return matrix.total(lambda block, values: block.squared().transposed_times(values), per_row)


@a_pass
def _gram(matrix: DesignMatrix, per_row: Any) -> Any:
    return matrix.total(lambda block, values: block.gram(values), per_row)


@a_pass
def _root(matrix: DesignMatrix, per_row: Any) -> Any:
    def rows_of(block: Block, values: Any) -> tuple[Any, Any]:
        return block.dense() * values[:, None], values[:1]

    return stacked_root(matrix, rows_of, per_row)[0]
