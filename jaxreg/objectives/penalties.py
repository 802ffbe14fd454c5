"""How much of each penalty falls on each column."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.rows import Rows
from jaxreg.runtime.arrays import library
from jaxreg.runtime.checks import real_array, require_finite, require_number
from jaxreg.runtime.precision import epsilon, is_traced


class PenaltyFactors(NamedTuple):
    """For each column of X, or each parameter of a nonlinear model."""

    l2: Any
    l1: Any

    @classmethod
    def of(cls, weights: Any, deviations: Any = 1.0) -> "PenaltyFactors":
        """A coefficient w of a column is w·deviation of the standardised one."""
        return cls(weights * deviations**2, weights * deviations)

    def on_columns(self, chosen: np.ndarray) -> "PenaltyFactors":
        return PenaltyFactors(self.l2[chosen], self.l1[chosen])


def checked_penalty_weights(given: Any, count: int, names: Sequence[Hashable] | None) -> Any:
    """`count` numbers, from an array, or from a dict or pandas series that goes by `names`."""
    if is_by_name(given):
        places = {name: [place] for place, name in enumerate(names or range(count))}
        return weights_by_name(given, count, lambda name: places.get(name, []))
    weights = np.ones(count) if given is None else real_array("penalty_weights", given)
    if weights.shape != (count,):
        raise ValueError(
            f"penalty_weights must be a dict by name or {count} numbers, one for each column, "
            f"but has shape {weights.shape}."
        )
    require_finite("penalty_weights", weights)
    if not is_traced(weights) and weights.min(initial=0) < 0:
        raise ValueError(f"penalty_weights must not be negative, but has {weights.min()}.")
    return weights.astype(float)


def is_by_name(weights: Any) -> bool:
    return hasattr(weights, "items")  # a dict, or a pandas series


def weights_by_name(
    given: Mapping[Hashable, Any], count: int, places_of: Callable[[Hashable], list[int]]
) -> np.ndarray:
    """Columns that are not named get 1. One that is named itself does not get its term's weight."""
    weights = np.ones(count)
    for name, weight in sorted(given.items(), key=lambda item: -len(places_of(item[0]))):
        if not (places := places_of(name)):
            raise ValueError(f"penalty_weights names {name!r}, which is no column or term.")
        require_number(f"penalty_weights[{name!r}]", weight)
        weights[places] = weight
    return weights


@a_pass
def deviations(matrix: DesignMatrix, weights: Any) -> Any:
    """The weighted standard deviation of each column of a centred matrix; 1 if it is constant."""
    xp = library()

    def visit(block: Block, rows: Rows) -> tuple[Any, Any]:
        shares = rows.weigh(xp.ones(block.stored.shape[0], matrix.centre.dtype))
        return block.transposed_times(shares), block.squared().transposed_times(shares)

    sums, squares = matrix.total(visit, Rows(None, weights))
    means, squares = sums[:-1] / sums[-1], squares[:-1] / sums[-1]
    variances = squares - means**2
    # Anything less is what rounding leaves of the subtraction.
    return xp.sqrt(xp.where(variances > 64 * epsilon(squares) * squares, variances, 1))
