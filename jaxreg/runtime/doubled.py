"""About twice the precision of float64, for sums that nearly cancel."""

from typing import Any, NamedTuple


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


def _halves(number: Any) -> tuple[Any, Any]:
    stretched = number * (2.0**27 + 1)
    high = stretched - (stretched - number)
    return high, number - high
