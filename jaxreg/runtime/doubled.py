"""About twice the precision of float64, for sums that nearly cancel."""

from typing import Any, NamedTuple

from jaxreg.runtime.arrays import library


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

    first: Any
    second: Any
    rest: Any
    bits: int

    @classmethod
    def of(cls, matrix: Any, top: Any, bits: int | None = None) -> "Sliced":
        """`top` is a power of two above the entries."""
        # The product of two slices must leave room for as many terms as either side has.
        bits = bits or (52 - max(matrix.shape).bit_length()) // 2
        first = _rounded_to(matrix, top * 2.0**-bits)
        second = _rounded_to(matrix - first, top * 4.0**-bits)
        return cls(first, second, matrix - first - second, bits)

    def transposed(self) -> "Sliced":
        return Sliced(self.first.T, self.second.T, self.rest.T, self.bits)

    def times(self, columns: Doubled) -> Doubled:
        first, second, rest, _ = Sliced.of(columns.high, power_above(columns.high), self.bits)
        rest = rest + columns.low
        small = self.first @ rest + self.second @ (second + rest) + self.rest @ columns.rounded()
        middle = Doubled(self.first @ second).plus(Doubled(self.second @ first, small))
        return Doubled(self.first @ first).plus(middle)


def power_above(matrix: Any) -> Any:
    """For each column, a power of two above its entries."""
    xp = library()
    return xp.ldexp(1.0, xp.frexp(xp.abs(matrix).max(axis=0))[1])


def _rounded_to(values: Any, spacing: Any) -> Any:
    return library().round(values / spacing) * spacing


def _halves(number: Any) -> tuple[Any, Any]:
    stretched = number * (2.0**27 + 1)
    high = stretched - (stretched - number)
    return high, number - high
