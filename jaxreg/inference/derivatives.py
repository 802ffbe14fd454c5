"""What a pass needs of each row of a block: its weight, slopes, gradient and Jacobian."""

from typing import Any

import numpy as np

from jaxreg.matrices.base import Block
from jaxreg.models.weighting import Weighting
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rows import Rows, TracedLoss
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library


def weighting_of(rows: Rows, are_counts: Any) -> Weighting:
    return Weighting(rows.weigh(library().ones(len(rows.targets))), are_counts)


def output_derivatives(loss: TracedLoss, predictors: Any, y: Any) -> tuple[Any, Any]:
    """The slope and the curvature along each output."""
    outputs, (_, slopes, curvatures) = (
        loss.outputs or 1,
        loss.terms(predictors, Rows(y), curved=True),
    )
    return slopes.reshape(len(y), -1)[:, :outputs], curvatures.diagonal(0, 1, 2)[:, :outputs]


def row_scores(objective: RowObjective, params: Any, block: Block, rows: Rows) -> Any:
    predictors = objective.predictors(block, rows, params)
    slopes = objective.loss.terms(predictors, Rows(rows.targets)).slopes
    return objective.row_gradients(block, params, slopes.reshape(len(slopes), -1))


def row_jacobians(objective: RowObjective, params: Any, basis: Any, block: Block) -> Any:
    xp = library()
    rows, width = len(block.stored), objective.loss.width
    if not isinstance(objective, LinearObjective):
        units = (xp.broadcast_to(unit, (rows, width)) for unit in np.eye(width, dtype=basis.dtype))
        return xp.stack([objective.row_gradients(block, params, u) @ basis.T for u in units], 1)
    arrangement = objective.arrangement
    tables = xp.swapaxes(arrangement.table(basis), 0, 1).reshape(-1, arrangement.columns)
    of_outputs = block.times(tables).reshape(rows, arrangement.outputs, len(basis))
    of_extras = xp.broadcast_to(arrangement.extra(basis).T, (rows, arrangement.extras, len(basis)))
    return xp.concatenate([of_outputs, of_extras], axis=1)


def scaled(factors: Any, per_row: Any) -> Any:
    """A row whose factor is zero gives zero even if it overflows."""
    return library().where(factors[:, None] == 0, 0, factors[:, None] * per_row.astype(float))
