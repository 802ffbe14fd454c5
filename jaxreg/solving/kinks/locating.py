"""Each row's kinks: the zeros of the loss's switches at which its slope jumps."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.matrices.partition import gathered
from jaxreg.matrices.passes import a_pass
from jaxreg.matrices.resident import ResidentMatrix, rows_at
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rows import Rows, TracedLoss
from jaxreg.runtime.arrays import library
from jaxreg.runtime.precision import epsilon
from jaxreg.runtime.tracing import Program, Traced
from jaxreg.solving.kinks.switches import Quantity, switches_of

# Nearly every loss with kinks has them in all its rows, so a few rows choose the method.
_PILOT_ROWS = 256
# In units of the last place: clear of a few roundings, and then of a cancellation in the switch.
_WIDTHS = 16, 2**14
# Across a seam of |r|^1.02, the slope changes by this many times what the curvature foretells.
_BY_CURVATURE = 50


class Kinks(NamedTuple):
    """A row for each kink, and a column for each row of X. One that is absent lies at infinity."""

    places: np.ndarray
    #: Nearer than this, rounding may give the loss the slope of either side.
    widths: np.ndarray
    #: The rise in slope, times the row's weight.
    jumps: np.ndarray
    #: False if a slope falls or a value leaps at some seam.
    is_convex: bool

    def on_rows(self, picks: np.ndarray) -> "Kinks":
        return Kinks(self.places[:, picks], self.widths[:, picks], self.jumps[:, picks], True)


def may_have_kinks(loss: TracedLoss) -> bool:
    return loss.is_scalar and bool(switches_of(loss.function.program))


def has_kinks(objective: Any) -> bool:
    """Whether a linear model's loss is convex with kinks, as far as a few of its rows show."""
    if not (isinstance(objective, LinearObjective) and may_have_kinks(objective.loss)):
        return False
    pilot, function = _pilot_targets(objective), objective.loss.function
    if function.captured or pilot.ndim > 1:
        return _shows_kinks(function, pilot)
    return _remembered(function.program, np.unique(pilot).tobytes(), pilot.dtype)


@a_pass
def _pilot_targets(objective: LinearObjective) -> Any:
    """Some evenly spread, and those with the least and most of each value, as of a rare flag."""
    xp, targets = library(), objective.rows.targets
    picks = xp.arange(0, len(targets), -(-len(targets) // _PILOT_ROWS))
    picks = xp.hstack([picks, targets.argmin(axis=0), targets.argmax(axis=0)])
    if isinstance(objective.matrix, ResidentMatrix):
        return rows_at(objective.matrix.partition, targets, picks)
    return targets[picks]


@functools.lru_cache(maxsize=256)
def _remembered(program: Program, targets: bytes, dtype: np.dtype) -> bool:
    return _shows_kinks(Traced(program, ()), np.frombuffer(targets, dtype))


def _shows_kinks(function: Traced, targets: np.ndarray) -> bool:
    kinks = located(TracedLoss(function, None, 0, True), Rows(targets))
    return kinks.is_convex and bool(kinks.jumps.any())


def on_host(rows: Rows) -> Rows:
    return jax.tree.map(gathered, rows)


@np.errstate(all="ignore")
def located(loss: TracedLoss, rows: Rows) -> Kinks:
    targets, eps = rows.targets, epsilon(rows.targets)
    # As far as can be, while a square stays finite.
    far = np.full(len(targets), np.finfo(targets.dtype).max ** 0.45, targets.dtype)

    @functools.cache
    def zeros(switch: Quantity) -> list[np.ndarray]:
        function = switch.function(loss.function, targets)
        seams = _distinct([zero for seam in switch.seams for zero in zeros(seam)])
        lows, highs = np.sort(np.fmin(seams, far), axis=0).swapaxes(0, 1) if seams else ((), ())
        pieces = zip([-far, *highs], [*lows, far], strict=True)
        return [_bracket(function, targets, *piece) for piece in pieces]

    kinks, is_convex = [], True
    for low, high in _distinct([z for s in switches_of(loss.function.program) for z in zeros(s)]):
        is_there, width = ~np.isnan(low), high - low
        before, after = (loss.terms(np.where(is_there, z, 0), rows) for z in (low, high))
        size, steep = abs(before.losses), abs(before.slopes) + abs(after.slopes)
        bend = (abs(before.curvatures) + abs(after.curvatures)).ravel()
        jump = after.slopes - before.slopes
        # Half the digits are ample for the rounding of two formulas for one smooth function.
        noise = eps**0.5 * (steep + np.sqrt(size * bend)) + _BY_CURVATURE * width * bend
        leaps = abs(after.losses - before.losses) > eps**0.5 * size + 4 * width * (steep + noise)
        is_kink = jump > noise
        is_convex &= not np.any((jump < -noise) | leaps)
        if is_kink.any():
            place = np.where(is_kink, low + width / 2, np.inf)
            kinks.append((place, np.where(is_kink, width / 2, 0), np.where(is_kink, jump, 0)))
    table: np.ndarray = np.array(kinks).reshape(-1, 3, len(targets))
    return Kinks(table[:, 0], table[:, 1], table[:, 2], is_convex)


def _distinct(brackets: list[np.ndarray]) -> list[np.ndarray]:
    """Where two overlap, the first takes in the second."""
    kept: list[np.ndarray] = []
    for new in brackets:
        for at, old in enumerate(kept):
            if (same := (new[0] <= old[1]) & (old[0] <= new[1])).any():
                both = np.minimum(old[0], new[0]), np.maximum(old[1], new[1])
                kept[at], new = np.where(same, both, old), np.where(same, np.nan, new)
        if not np.isnan(new[0]).all():
            kept.append(new)
    return kept


def _bracket(switch: Callable[..., Any], y: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Two close values of z, between `low` and `high`, with a zero between them; or NaN."""
    first, last = switch(low, y), switch(high, y)
    side, found = np.sign(last), np.full((2, len(y)), np.nan, y.dtype)
    # The switch may be NaN at the low end, as a logarithm is.
    left = (low < high) & (abs(side) == 1) & ~(first * side >= 0)
    if not left.any():
        return found
    # Most switches are straight: one step finds the zero, and another mends its rounding.
    start, rate = np.clip(0, low, high), (high - low) / (last - first)
    zero = start - rate * switch(start, y)
    zero -= rate * switch(zero, y)
    least = np.finfo(y.dtype).tiny ** 0.5  # whose square is not yet flushed to zero
    unit = epsilon(y) * (abs(zero) + abs(start)) + least
    for width in _WIDTHS:
        ends = zero - width * unit, zero + width * unit
        holds = left & (switch(ends[0], y) * side < 0) & (switch(ends[1], y) * side > 0)
        np.copyto(found, ends, where=holds)
        if not (left := left & ~holds).any():
            return found
    y, side, low, high = y[left], side[left], low[left], high[left]
    below = _bisected(lambda z: switch(z, y) * side >= 0, low, high)
    above = _bisected(lambda z: switch(z, y) * side > 0, low, high)
    margin = _WIDTHS[0] * (epsilon(y) * abs(above) + least)
    found[:, left] = below - margin, above + margin
    return found


def _bisected(is_past: Callable[[Any], Any], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The first float that `is_past`. Halving the count of floats between takes one round a bit."""
    whole, dtype = np.dtype(f"i{low.itemsize}"), low.dtype

    def as_float(rank: np.ndarray) -> np.ndarray:
        return np.copysign(abs(rank).view(dtype), rank).astype(dtype)

    low, high = (abs(z).view(whole) * np.sign(z).astype(whole) for z in (low, high))
    for _ in range(8 * whole.itemsize):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        past = is_past(as_float(middle))
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return as_float(high)
