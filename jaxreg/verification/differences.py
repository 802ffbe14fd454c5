"""Derivatives from values alone, each with a measured bound on its error.

Difference quotients are taken over a long ladder of steps and extrapolated to a step of zero
(Richardson). Where neighbouring steps agree best, neither truncation nor rounding matters much, and
their disagreement bounds the error. The two sides of the point are kept apart: that reveals a kink,
and works on the edge of a domain.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.verification.calling import Function
from jaxreg.verification.lines import EPSILON

# Not a power of two, so that rounding errors at different steps are unrelated.
_RATIO = 3.3
_LONGEST_STEP = 12.0
_EXTRAPOLATIONS = 3
_SAFETY = 6
# Roughness that stays level over this many steps, and is this small a share of f, is rounding.
_LEVEL_STEPS = 4
_LARGEST_ROUNDING = 1e-4


class Ladder(NamedTuple):
    """Estimates of a derivative, indexed by side, step (the longest first) and output."""

    estimates: np.ndarray
    #: How far f strays from a polynomial over each step.
    roughness: np.ndarray
    #: Where the step leaves f exactly as it is.
    flat: np.ndarray
    #: What turns an error in f into one in the estimate.
    lengths: np.ndarray
    #: The rounding error inside f, for each output.
    noise: np.ndarray

    def best(self, claimed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each side's best estimate and its bound.

        What looks like noise may be fine detail, such as a ripple or the kinks of many rows. So a
        shorter step that bears out the claim takes precedence. Chance cannot do that.
        """
        errors = _SAFETY * self.roughness / self.lengths
        noisy_errors = np.maximum(errors, _SAFETY * self.noise / self.lengths)
        # Far out, f may be smooth again with quite another slope.
        credible = self._is_unrefuted(self.estimates, noisy_errors)
        usual = np.where(credible, noisy_errors, np.inf).argmin(axis=1, keepdims=True)
        estimate, error = _take(self.estimates, usual), _take(noisy_errors, usual)
        supports = np.abs(self.estimates - claimed) <= errors
        supports &= self._is_unrefuted(claimed, errors)
        supports &= np.arange(errors.shape[1])[:, None] >= usual
        supports &= errors < np.maximum(error, np.abs(estimate - claimed) / 2)
        # The tread of one stair does not outweigh a clear slope of the staircase.
        supports &= ~self.flat | (error > np.abs(estimate) / 100)
        finer = np.where(supports, errors, np.inf).argmin(axis=1, keepdims=True)
        chosen = _take(self.estimates, finer), _take(errors, finer)
        estimate, error = np.where(_take(supports, finer), chosen, (estimate, error))[:, :, 0]
        return estimate, error

    def _is_unrefuted(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Whether each step's value is anywhere near what every shorter step allows."""
        low = np.fmax.accumulate((self.estimates - 10 * errors)[:, ::-1], axis=1)[:, ::-1]
        high = np.fmin.accumulate((self.estimates + 10 * errors)[:, ::-1], axis=1)[:, ::-1]
        return (low <= values + errors) & (values - errors <= high)


def along(function: Function, point: np.ndarray, direction: np.ndarray) -> Ladder:
    """The derivative of each of a function's outputs along `direction`."""
    centre, steps = np.atleast_1d(function(point)), _steps(point, direction)
    changes = [[function(point + h * direction) - centre for h in side] for side in (steps, -steps)]
    return _extrapolate(np.array(changes), steps, centre, _remoteness(point, direction), order=1)


def across(value: Function, point: np.ndarray, first: np.ndarray, second: np.ndarray) -> Ladder:
    """A function's mixed second derivative, for when no gradient can be trusted."""
    centre, both = value(point), first + second

    def change(h: float) -> list[float]:
        corners = [value(point + h * move) for move in (both, first, second)]
        return [corners[0] - corners[1] - corners[2] + centre]

    steps = _steps(point, both)
    changes = np.array([[change(h) for h in side] for side in (steps, -steps)])
    return _extrapolate(changes, steps, np.array([4 * centre]), _remoteness(point, both), order=2)


def _steps(point: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Falling steps, with more of them where the point is unusually far from zero or near it."""
    moved = np.flatnonzero((direction != 0) & (point != 0))
    nearest = np.abs(point[moved] / direction[moved]).min(initial=1)
    shortest = 1e-9 if nearest < 1e-20 else min(1e-9, 1e-5 * nearest)
    longest = max(_LONGEST_STEP, _remoteness(point, direction) / 10)
    return longest / _RATIO ** np.arange(np.log(longest / shortest) / np.log(_RATIO))


def _remoteness(point: np.ndarray, direction: np.ndarray) -> float:
    """The point's size in steps. Adding a step to it rounds by that many epsilons."""
    moved = direction != 0
    return float(np.abs(point[moved] / direction[moved]).mean())


def _extrapolate(
    changes: np.ndarray, steps: np.ndarray, centre: np.ndarray, remoteness: float, order: int
) -> Ladder:
    """Towards the limit of changes / step**order. `changes` is indexed as a ladder is."""
    estimates = changes / np.array([steps, -steps])[..., None] ** order
    for power in range(1, _EXTRAPOLATIONS + 1):
        finer = estimates[:, 1:]
        estimates = finer + (finer - estimates[:, :-1]) / (_RATIO**power - 1)
    kept = slice(_EXTRAPOLATIONS, -1)
    lengths, sizes = steps[kept, None] ** order, np.abs(changes)
    rounding = EPSILON * (np.abs(centre) + sizes[:, kept] * (4 + remoteness / steps[kept, None]))
    roughness = np.maximum(np.abs(np.diff(estimates, axis=1)) * lengths, rounding)
    # What shows at a short step is present at longer ones too.
    roughness = np.maximum.accumulate(roughness[:, ::-1], axis=1)[:, ::-1]
    roughness[np.isnan(roughness)] = np.inf
    size = np.abs(centre) + np.nan_to_num(sizes[:, steps < 1], posinf=0).max(axis=(0, 1))
    # An output that is zero by cancellation shows nothing but rounding, so it borrows a size.
    size = np.maximum(size, 1e-6 * np.nan_to_num(size, posinf=0).max())
    noise = np.maximum(_level_stretch(roughness.min(axis=0), size), _first_stair(sizes, size))
    return Ladder(estimates[:, :-1], roughness, sizes[:, kept] == 0, lengths, noise)


def _level_stretch(roughness: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Rounding inside f makes it a staircase, which looks smooth to steps shorter than a stair."""
    shorter, longer = roughness[_LEVEL_STEPS:], roughness[:-_LEVEL_STEPS]
    is_rounding = (longer <= 4 * shorter) & (longer <= _LARGEST_ROUNDING * size)
    return np.where(is_rounding, shorter, 0).max(axis=0)


def _first_stair(changes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """If the shortest steps leave f as it is, the least by which it does change."""
    least = np.where(changes > 0, changes, np.inf).min(axis=1)
    # A large change on one side only is the end of a flat region, as for a hinge.
    is_stair = np.isfinite(least).all(axis=0)
    height = np.minimum(least.min(axis=0), np.where(is_stair, np.inf, _LARGEST_ROUNDING * size))
    return np.where((changes[:, -1] == 0).all(axis=0) & changes.any(axis=(0, 1)), height, 0)


def _take(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, steps, axis=1)
