"""Products with a block of X in doubled precision, at the cost of six plain ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxreg.matrices.base import Block
from jaxreg.runtime.arrays import library
from jaxreg.runtime.doubled import Doubled


class Sliced(NamedTuple):
    """A block as three parts, so short that BLAS multiplies them exactly (Ozaki et al., 2012).

    The parts keep the block's zeros, so a sparse one stays sparse.
    """

    parts: tuple[Block, Block, Block]
    #: For each column, a power of two that the parts have been divided by.
    units: Any
    bits: int

    @classmethod
    def of(cls, block: Block, counted: Any) -> "Sliced":
        """Rows that are not `counted` become zeros."""
        xp = library()
        largest = xp.maximum(block.mapped(abs).column_maxima(counted), 0)
        units = _power_above(xp.pad(largest, (0, int(block.intercept)), constant_values=1))
        # The product of two slices must leave room for as many terms as either side has.
        bits = (52 - max(len(counted), len(units)).bit_length()) // 2

        def split(whole: Block, spacing: float) -> tuple[Block, Block]:
            return (
                whole.mapped(lambda values: _rounded_to(values, spacing)),
                whole.mapped(lambda values: values - _rounded_to(values, spacing)),
            )

        first, rest = split(block.in_units(units, counted), 2.0**-bits)
        return cls((first, *split(rest, 4.0**-bits)), units[:, None], bits)

    def times(self, columns: Any) -> Doubled:
        """X·V"""
        return self._product(lambda part, v: part.times(v.T), Doubled(columns * self.units))

    def transposed_times(self, per_row: Doubled) -> Doubled:
        """Xᵀ·R"""
        return self._product(lambda part, r: part.transposed_times(r).T, per_row).times(self.units)

    def _product(self, times: Callable[[Block, Any], Any], columns: Doubled) -> Doubled:
        (a, b, c), top = self.parts, _power_above(abs(columns.high).max(axis=0))
        first = _rounded_to(columns.high, top * 2.0**-self.bits)
        second = _rounded_to(columns.high - first, top * 4.0**-self.bits)
        rest = columns.high - first - second + columns.low
        small = times(a, rest) + times(b, second + rest) + times(c, columns.rounded())
        middle = Doubled(times(a, second)).plus(Doubled(times(b, first), small))
        return Doubled(times(a, first)).plus(middle)


def _power_above(sizes: Any) -> Any:
    xp = library()
    return xp.ldexp(1.0, xp.frexp(sizes)[1])


def _rounded_to(values: Any, spacing: Any) -> Any:
    return library().round(values / spacing) * spacing
