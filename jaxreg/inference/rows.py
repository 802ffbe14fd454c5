"""Each training row's predictor, target and weight, on the host."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg.inference.derivatives import output_derivatives
from jaxreg.matrices.partition import gathered
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows, TracedLoss
from jaxreg.objectives.rowwise import RowObjective

# How many of the rows' curvatures are held at once.
_ENTRIES_AT_ONCE = 2**18


class FittedRows(NamedTuple):
    """Make and use this in full precision."""

    loss: TracedLoss
    predictors: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, problem: Problem, params: np.ndarray) -> "FittedRows":
        """All the user's rows, even those of no weight."""
        weights, ones = problem.data.on_host().weights, np.ones(problem.data.rows)
        objective = (problem if weights is None else problem.varied(weights=ones)).objective(
            pad=True
        )
        real = objective.rows.weights_on_host() > 0  # and not padding
        parts = _predictors(objective, params), gathered(objective.rows.targets)
        rows = cls(objective.loss, *parts, ones if weights is None else weights.astype(float))
        return (
            rows if real.all() else rows._replace(predictors=parts[0][real], targets=parts[1][real])
        )

    @property
    def z(self) -> np.ndarray:
        """With a column for each output."""
        return self.predictors.reshape(len(self.targets), -1)[:, : self.loss.outputs or 1]

    def at(self, z: np.ndarray) -> "FittedRows":
        """The same rows with another z."""
        extra = self.predictors.reshape(len(z), -1)[:, z.shape[1] :]
        moved = np.hstack([z, extra], dtype=self.predictors.dtype, casting="same_kind")
        return self._replace(predictors=moved.reshape(self.predictors.shape))

    def only(self, chosen: Any) -> "FittedRows":
        return FittedRows(self.loss, *(part[chosen] for part in self[1:]))

    def counted(self) -> "FittedRows":
        return self if self.weights.all() else self.only(self.weights > 0)

    def parts(self) -> Iterator["FittedRows"]:
        length = max(_ENTRIES_AT_ONCE // self.loss.width**2, 1)
        return (self.only(slice(at, at + length)) for at in range(0, len(self.targets), length))

    def losses(self) -> np.ndarray:
        return self.loss.terms(self.predictors, Rows(self.targets)).losses

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the curvature along each output."""
        return output_derivatives(self.loss, self.predictors, self.targets)


@a_pass
def _predictors(objective: RowObjective, params: Any) -> Any:
    return objective.matrix.each_row(
        lambda block, rows: objective.predictors(block, rows, params), objective.rows
    )
