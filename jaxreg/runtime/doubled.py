"""About twice the precision of float64, in NumPy, for sums that nearly cancel."""

from typing import Any, NamedTuple

import numpy as np

# Products of two slices this short add up exactly, a few thousand at a time.
_SLICE_BITS = 20


class Doubled(NamedTuple):
    """The unevaluated sum `high + low` (Dekker, 1971)."""

    high: Any
    low: Any = 0.0

    def plus(self, other: "Doubled") -> "Doubled":
        high = self.high + other.high
        share = high - self.high
        lost = (self.high - (high - share)) + (other.high - share)
        return Doubled(high, lost + self.low + other.low)

    def times(self, factor: Any) -> "Doubled":
        high = self.high * factor
        (a, a_rest), (b, b_rest) = _halves(self.high), _halves(factor)
        lost = ((a * b - high) + a * b_rest + a_rest * b) + a_rest * b_rest
        return Doubled(high, lost + self.low * factor)

    def rounded(self) -> Any:
        return self.high + self.low


class Sliced(NamedTuple):
    """A matrix as three parts, so short that BLAS multiplies them exactly (Ozaki et al., 2012)."""

    first: np.ndarray
    second: np.ndarray
    rest: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, top: Any) -> "Sliced":
        """`top` is a power of two above the entries."""
        pivot = top * 2.0 ** (53 - _SLICE_BITS)
        first = (matrix + pivot) - pivot
        rest, pivot = matrix - first, pivot / 2**_SLICE_BITS
        second = (rest + pivot) - pivot
        return cls(first, second, rest - second)

    def transposed(self) -> "Sliced":
        return Sliced(self.first.T, self.second.T, self.rest.T)

    def times(self, columns: Doubled) -> Doubled:
        first, second, rest = Sliced.of(columns.high, power_above(columns.high))
        rest = rest + columns.low
        small = self.first @ rest + self.second @ (second + rest) + self.rest @ columns.rounded()
        middle = Doubled(self.first @ second).plus(Doubled(self.second @ first, small))
        return Doubled(self.first @ first).plus(middle)


def power_above(matrix: np.ndarray) -> np.ndarray:
    """For each column, a power of two above its entries."""
    return np.ldexp(1.0, np.frexp(np.abs(matrix).max(axis=0))[1])


def _halves(number: Any) -> tuple[Any, Any]:
    stretched = number * (2.0**27 + 1)
    high = stretched - (stretched - number)
    return high, number - high
