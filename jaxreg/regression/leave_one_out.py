"""Each row's predictor as if the fit had not seen that row, by one Newton step from the whole fit.

Without row i, the gradient loses Jᵀr and the Hessian JᵀRJ, where J is how the row's predictor moves
with the parameters. By Woodbury's identity the step then moves the predictor by (I − hR)⁻¹hr, with
h = JH⁻¹Jᵀ. That is exact for a quadratic loss. See Rahnama Rad and Maleki (2020).
"""

import numpy as np

from jaxreg.inference.batches import Batches
from jaxreg.objectives.base import MAX_HESSIAN_SIZE
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows
from jaxreg.regression.paths import Penalties, follow, warn_of_failures
from jaxreg.regression.ridge import ridge_predictions
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.kinks.locating import has_kinks
from jaxreg.solving.linear.rank import ColumnSpace
from jaxreg.solving.linear.wide import is_wide, narrowed
from jaxreg.solving.request import Request
from jaxreg.solving.task import Task

_ADVICE = "give cv a number of folds."
# With less of I − hR than this, the row alone fixes some parameter, and the rest is rounding.
_LEAST_ROOM = 1e-12


@full_precision()
def left_out_predictions(
    problem: Problem, l2: np.ndarray, request: Request | None = None
) -> np.ndarray:
    """The predictors, for each row and then each penalty. NaN where a fit or a step fails."""
    if problem.model is not None or has_kinks(problem.objective()):
        raise ValueError(f"Leave-one-out needs a linear model, and a loss with no kink; {_ADVICE}")
    if (predictions := ridge_predictions(problem, l2)) is not None:
        return predictions
    weights, rows = problem.data.weights, problem.data.rows
    problem = narrowed(problem)[0] if is_wide(problem) else problem
    if problem.size > MAX_HESSIAN_SIZE:
        raise ValueError(f"Leave-one-out is limited to {MAX_HESSIAN_SIZE:,} parameters; {_ADVICE}")
    found = follow(problem, Penalties(l2, 0 * l2), request or Request())
    warn_of_failures(found)
    predictions = np.zeros((rows, len(l2), problem.row_loss.width))
    counted = slice(None) if weights is None else weights > 0
    predictions[counted] = np.nan
    for index in np.flatnonzero(found.converged):
        predictions[counted, index] = _stepped(problem.varied(l2=l2[index]), found.params[index])
    return predictions[..., 0] if problem.row_loss.is_scalar else predictions


@full_precision()
def left_out_losses(problem: Problem, l2: np.ndarray, request: Request) -> np.ndarray:
    """The loss at each of `left_out_predictions`."""
    y, predictions = problem.data.y, left_out_predictions(problem, l2, request)
    targets = np.asarray(y, problem.row_loss.target_dtype(y, predictions.dtype))
    loss = problem.row_loss.traced(predictions.dtype, targets)
    losses = [loss.terms(z, Rows(targets)).losses for z in predictions.swapaxes(0, 1)]
    return np.transpose(losses)


def _stepped(problem: Problem, params: np.ndarray) -> np.ndarray:
    """The predictors of the rows that have weight, each after its own step from `params`."""
    task = Task.of(problem, params, (), None).centred()
    assert isinstance(task.smooth, LinearObjective)
    objective = ColumnSpace().pinning(task.smooth, problem.free_columns())
    curvature = objective.curvature(task.start)
    curved = curvature.values > 8 * curvature.floor  # as for standard errors
    root = (curvature.directions[:, curved] / np.sqrt(curvature.values[curved])).T / curvature.scale
    batches, parts = Batches(objective, task.start, root), []
    identity = np.eye(objective.loss.width)
    for rows in batches.split():
        jacobians, predictors, slopes, curvatures = batches.terms(rows)
        reach = jacobians @ jacobians.mT * batches.weights[rows, None, None]
        room = identity - reach @ curvatures
        has_room = (np.linalg.det(room) > _LEAST_ROOM)[:, None, None]
        steps = np.linalg.solve(np.where(has_room, room, identity), reach @ slopes[..., None])
        parts.append(predictors + np.where(has_room, steps, np.nan)[..., 0])
    return np.concatenate(parts)
