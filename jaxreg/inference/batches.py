"""The fitted rows, a few at a time and in any order."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg.inference.derivatives import (
    row_jacobians,
    row_scores,
)
from jaxreg.matrices.base import Block
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective

_ENTRIES_AT_ONCE = 2**20


class BatchTerms(NamedTuple):
    """Some rows, without their weights. After the rows comes an axis over a predictor's entries."""

    #: The change in the predictor along each direction of a basis.
    jacobians: np.ndarray
    predictors: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray


class Batches:
    """The rows that have weight, numbered from 0, to be read a few at a time in any order."""

    #: Whether `terms` has other curvatures than a pass over the objective would find.
    is_smoothed = False

    def __init__(self, objective: RowObjective, params: np.ndarray, basis: np.ndarray) -> None:
        self.objective, self.params, self.basis = objective, params, basis
        entries = len(params) * objective.loss.width
        self.length = min(objective.row_count(), max(_ENTRIES_AT_ONCE // entries, 16))

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return self.objective.rows.weights_on_host()[self._places].astype(float)

    @property
    def rows(self) -> int:
        return len(self._places)

    def split(self, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        rows = np.arange(self.rows) if rows is None else rows
        return (rows[start : start + self.length] for start in range(0, len(rows), self.length))

    def terms(self, rows: np.ndarray) -> BatchTerms:
        found = _terms(self.objective, self.params, self.basis, self._picks(rows))
        return BatchTerms(*(np.asarray(part, float)[: len(rows)] for part in found))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The gradient of each row's loss."""
        return np.asarray(_scores(self.objective, self.params, self._picks(rows)))[: len(rows)]

    def slopes_at(self, rows: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        filled = np.resize(predictors, (self.length, predictors.shape[1])).astype(self.params.dtype)
        return np.asarray(_slopes_at(self.objective, filled, self._picks(rows)), float)[: len(rows)]

    @functools.cached_property
    def _places(self) -> np.ndarray:
        return np.flatnonzero(self.objective.rows.weights_on_host())

    def _picks(self, rows: np.ndarray) -> np.ndarray:
        """Every batch has one length, so that one program serves."""
        return np.pad(self._places[rows], (0, self.length - len(rows)), mode="edge")


@a_pass
def _scores(objective: RowObjective, params: Any, picks: Any) -> Any:
    batch = objective.on_rows(picks)
    return batch.matrix.each_row(functools.partial(row_scores, batch, params), batch.rows)


@a_pass
def _terms(objective: RowObjective, params: Any, basis: Any, picks: Any) -> Any:
    batch, loss = objective.on_rows(picks), objective.loss

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        predictors = batch.predictors(block, rows, params)
        _, slopes, curvatures = loss.terms(predictors, Rows(rows.targets), curved=True)
        return (
            row_jacobians(batch, params, basis, block),
            *(part.reshape(-1, loss.width) for part in (predictors, slopes)),
            curvatures,
        )

    return batch.matrix.each_row(visit, batch.rows)


@a_pass
def _slopes_at(objective: RowObjective, predictors: Any, picks: Any) -> Any:
    loss, targets = objective.loss, objective.rows.targets[picks]
    slopes = loss.terms(predictors[:, 0] if loss.is_scalar else predictors, Rows(targets)).slopes
    return slopes.reshape(predictors.shape)
