"""The two kinds of evidence that a derivative is held against: differences, and JAX's own."""

import functools
from typing import NamedTuple

import numpy as np

from jaxreg.verification import differences
from jaxreg.verification.axes import Axes
from jaxreg.verification.calling import Function
from jaxreg.verification.subject import Derivative

_NEIGHBOURS = 8
# Far enough to change how float32 rounds, and so near that a real error changes linearly.
_NEIGHBOURHOOD = 1e-4
_SAFETY = 24


class Weighing(NamedTuple):
    """A table of entries at one point, in units of the axes."""

    claimed: np.ndarray
    #: What the witness found and its bound on that, for each side of the point that it tells apart.
    found: np.ndarray
    error: np.ndarray

    @property
    def expected(self) -> np.ndarray:
        return np.where(self.error[0] <= self.error[-1], self.found[0], self.found[-1])

    @property
    def uncertainty(self) -> np.ndarray:
        return self.error.min(axis=0)

    def is_outside(self, margin: np.ndarray | float = 0.0) -> np.ndarray:
        """Where the claim is neither side's slope nor, as it may be at a kink, between them."""
        low, high = self._bounds(margin, np.where(self._is_vague(), np.nan, self.error))
        return ~((np.fmin.reduce(low) <= self.claimed) & (self.claimed <= np.fmax.reduce(high)))

    def is_kinked(self, margin: np.ndarray | float = 0.0) -> np.ndarray:
        low, high = self._bounds(margin, 4 * self.error)
        return low.max(axis=0) > high.min(axis=0)

    def _is_vague(self) -> np.ndarray:
        """A side that says much less than the other, and nothing against it, is left out."""
        agrees = np.abs(self.found - self.expected) <= self.error
        return (self.error > 100 * self.uncertainty) & (agrees | np.isinf(self.error))

    def _bounds(self, margin: np.ndarray | float, error: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.found - error - margin, self.found + error + margin


class Differences:
    """Differences of f for a gradient. For a Hessian, of a trusted gradient if there is one."""

    name = "finite differences"

    def __init__(self, value: Function, gradient: Derivative | None = None) -> None:
        self._value, self._gradient = value, gradient

    def weigh(self, claim: Derivative, point: np.ndarray, rows: Axes, columns: Axes) -> Weighing:
        claimed = claim.table(point, rows, columns)
        if claim.order == 2 and not self._gradient:
            return Weighing(claimed, *self._second_differences(claimed, point, rows, columns))
        outputs = self._value if claim.order == 1 else functools.partial(self._slopes, rows)
        ladders = (differences.along(outputs, point, v) for v in columns.directions)
        best = [ladder.best(column) for ladder, column in zip(ladders, claimed.T, strict=True)]
        return Weighing(claimed, *np.stack(best, axis=-1))

    def _slopes(self, rows: Axes, point: np.ndarray) -> np.ndarray:
        assert self._gradient
        return rows.project(self._gradient.at(point))

    def _second_differences(
        self, claimed: np.ndarray, point: np.ndarray, rows: Axes, columns: Axes
    ) -> np.ndarray:
        firsts, seconds = rows.directions, columns.directions
        ladder = functools.cache(
            lambda i, j: differences.across(self._value, point, firsts[i], seconds[j])
        )
        order = sorted if rows is columns else list  # a symmetric table needs half the work
        best = [ladder(*order(cell)).best(claimed[cell]) for cell in np.ndindex(claimed.shape)]
        return np.concatenate(best, axis=-1).reshape(2, 2, *claimed.shape)


class Autodiff:
    """JAX's derivative. Rounding makes its gap to a claim jitter, where a bug's gap is smooth."""

    def __init__(self, derivative: Derivative) -> None:
        self.name, self._derivative = derivative.name, derivative

    def weigh(self, claim: Derivative, point: np.ndarray, rows: Axes, columns: Axes) -> Weighing:
        def tables(at: np.ndarray) -> list[np.ndarray]:
            return [source.table(at, rows, columns) for source in (claim, self._derivative)]

        rng = np.random.default_rng(0)
        steps = _NEIGHBOURHOOD * rng.uniform(0.1, 1, _NEIGHBOURS)
        direction = columns.scales * rng.uniform(0.5, 1, len(point))
        gaps = np.array([np.subtract(*tables(point + step * direction)) for step in steps])
        line = np.vander(steps, 2)
        off_the_line = np.tensordot(np.eye(_NEIGHBOURS) - line @ np.linalg.pinv(line), gaps, 1)
        jitter = np.nan_to_num(np.abs(off_the_line).max(axis=0), posinf=0)
        claimed, found = tables(point)
        error = np.where(np.isfinite(found), _SAFETY * jitter, np.inf)
        return Weighing(claimed, found[None], error[None])


Witness = Differences | Autodiff
