"""How stiff the loss is along each parameter, which sets the range of `l2="auto"`."""

from typing import Any

import numpy as np

from jaxreg.inference.deviance import least_losses
from jaxreg.inference.rows import FittedRows
from jaxreg.inference.scores import straight_shares
from jaxreg.matrices.base import Block
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows
from jaxreg.runtime.arrays import library
from jaxreg.solving.kinks.locating import has_kinks, may_have_kinks


def stiffness(problem: Problem, params: np.ndarray) -> np.ndarray:
    """The Hessian's diagonal, unless most rows are straight, as under a quantile's or Huber's loss.

    Then it is that of the parabolas which have the rows' slopes, and fall as far as their losses.
    """
    objective = problem.objective()
    assert isinstance(objective, LinearObjective)
    if not _is_mostly_straight(problem, objective, params):
        return objective.units(params).scale ** 2
    squares, fall = 0.0, 0.0
    for rows in FittedRows.of(problem, params).counted().parts():
        squares += rows.weights @ rows.derivatives()[0].ravel() ** 2
        fall += rows.weights @ (rows.losses() - least_losses(rows, of_classes=False))
    return _column_squares(objective) * (squares / (2 * fall) if fall > 0 else 1)


def _is_mostly_straight(problem: Problem, objective: LinearObjective, params: np.ndarray) -> bool:
    if problem.loss.likelihood or not may_have_kinks(objective.loss):
        return has_kinks(objective)
    return bool(np.all(straight_shares(objective, params, 0.0) > 0.5))


@a_pass
def _column_squares(objective: LinearObjective) -> Any:
    def visit(block: Block, rows: Rows) -> Any:
        return block.squared().transposed_times(rows.weigh(library().ones(len(rows.targets))))

    return objective.matrix.total(visit, objective.rows)
