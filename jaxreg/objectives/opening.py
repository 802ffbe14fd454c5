"""A quadratic loss's first pass over a tall X, which gives all that one Newton step needs.

It takes the place of the pass that checks X for NaN, so that a whole fit reads X twice.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import Point

# Up to here XᵀRX costs a few passes, which is all that is lost if no fit asks for it.
_MOST_SIZE = 256


class Opening(NamedTuple):
    """The loss alone, with the intercept centred."""

    objective: LinearObjective
    point: Point
    gram: np.ndarray

    @classmethod
    def of(cls, objective: LinearObjective, start: np.ndarray) -> "Opening | None":
        """None for another loss, or one that reads arrays, which may change before the fit."""
        is_fixed = objective.is_quadratic and not objective.loss.function.captured
        if not (is_fixed and objective.on_host and len(start) <= _MOST_SIZE):
            return None
        objective = objective.replace(centred=True, l2=0 * objective.l2)
        return cls(objective, *objective.at_with_gram(objective.centring.centred_params(start)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A traced loss cannot be pickled, so a pickled problem goes without its opening."""
        return type(None), ()

    def serves(self, objective: LinearObjective, start: np.ndarray) -> bool:
        """Whether it is of this very loss and data, at this point."""
        own = self.objective
        is_same_data = objective.matrix is own.matrix and objective.rows is own.rows
        is_same_loss = objective.loss.function.program == own.loss.function.program
        return is_same_data and is_same_loss and np.array_equal(start, self.point.params)
