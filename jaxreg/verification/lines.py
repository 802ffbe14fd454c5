"""How far a function can be followed along a line before it bends, whatever its units."""

import functools
import math

import numpy as np

from jaxreg.verification.calling import Function

EPSILON = float(np.finfo(float).eps)
#: The step at level k is ±RATIOᵏ times the direction.
RATIO = 4.0

_LEVELS = 40
_LASTING_LEVELS = 4


class Transect:
    """A function's changes on both sides of x, at steps of every magnitude."""

    def __init__(self, value: Function, x: np.ndarray, direction: np.ndarray) -> None:
        self._size = abs(centre := value(x))
        self._changes = functools.cache(
            lambda k: np.array([value(x + s * RATIO**k * direction) - centre for s in (1, -1)])
        )
        self._starts_at_zero = not x[direction != 0].any()
        # The level of a step as long as the direction, and no shorter than 1.
        self._ordinary = max(0, math.ceil(-math.log(np.abs(direction).max(), RATIO)))

    @functools.cached_property
    def limit(self) -> int | None:
        """The last level at which a parabola fits, unless it fits as far as matters."""
        start = self._ordinary
        while start > -_LEVELS and self._is_felt(start) and not self._fits(start, within=1e-4):
            start -= 2
        for k in range(start, self._ordinary + _LEVELS):
            if self._fits(k) and self._bends_beyond(k):
                return k
            if k > self._ordinary and self.change(k) >= self._size:
                break
        return None

    def own_change(self) -> float:
        """The change over the step that the line itself suggests: its limit, or the size of x."""
        if self.limit is not None:
            return self.change(self.limit)
        return 0.0 if self._starts_at_zero else self.change(0)

    def level_for(self, change: float) -> int:
        """The limit or, without one, the first level at which f changes by so much."""
        if self.limit is not None:
            return self.limit
        k = self._ordinary
        while k > (-_LEVELS if self._starts_at_zero else 0) and self.change(k - 1) >= change:
            k -= 1
        levels = range(k, self._ordinary + _LEVELS)
        return next((k for k in levels if self.change(k) >= change), self._ordinary)

    def far_level(self, level: int) -> int:
        """From `level` up to a step of 1, for as long as f stays an exact parabola."""
        while level < self._ordinary and self._fits(level + 1, within=1e-10):
            level += 1
        return level

    def open_side(self, k: int) -> int:
        """1 or −1 if the domain ends on the other side within this step, or else 0."""
        ahead, behind = np.isfinite(self._changes(k))
        return int(ahead) - int(behind)

    def change(self, k: int) -> float:
        changes = np.abs(self._changes(k))
        return float(changes[np.isfinite(changes)].max(initial=0))

    def _is_felt(self, k: int) -> bool:
        return not np.all(np.abs(self._changes(k)) <= 1e4 * EPSILON * self._size)

    def _fits(self, k: int, within: float = 0.3) -> bool:
        """Whether the parabola through the level before predicts this one."""
        ahead, behind = self._changes(k - 1)
        even, odd = RATIO**2 * (ahead + behind) / 2, RATIO * (ahead - behind) / 2
        miss = np.abs(self._changes(k) - [even + odd, even - odd]).max()
        return self._is_felt(k) and bool(miss <= within * self.change(k))

    def _bends_beyond(self, k: int) -> bool:
        # An edge of the domain so near that f barely changes is left to `open_side`.
        if self.open_side(k + 1) and self.change(k) < 1e-9 * self._size:
            return False
        # A misfit that is due to rounding fades as the step grows. A real one lasts.
        return not any(self._fits(k + 1 + further) for further in range(_LASTING_LEVELS))
