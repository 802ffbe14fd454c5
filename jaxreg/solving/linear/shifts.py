"""Losses such as softmax, which do not change if the same amount is added to every output."""

from typing import Any

import numpy as np

from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rows import Rows
from jaxreg.runtime.arrays import library, scattered
from jaxreg.runtime.precision import epsilon

_TRIED_ROWS = 256


@a_pass
def ignores_shifts(objective: LinearObjective, start: Any) -> Any:
    """Whether the slopes sum to zero over the outputs, at scattered values of z in some rows."""
    xp, outputs = library(), objective.arrangement.outputs
    targets = objective.rows.targets[:: -(-objective.matrix.rows // _TRIED_ROWS)]
    z = scattered(xp.zeros((len(targets), outputs), start.dtype))
    predictors = objective.loss.predictors(z, objective.arrangement.extra(start))
    slopes = objective.loss.terms(predictors, Rows(targets)).slopes[:, :outputs]
    sizes = abs(slopes).sum(axis=1)
    return ~(abs(slopes.sum(axis=1)) > 1e3 * epsilon(z) * sizes).any() & (sizes > 0).any()


def shift_directions(arrangement: Arrangement, free: np.ndarray) -> np.ndarray:
    """The shifts that change nothing, as columns: those of the intercepts and `free` features."""
    columns = np.flatnonzero(_with_intercept(arrangement, free))[:, None] == np.arange(
        arrangement.columns
    )
    return for_outputs(arrangement, columns, np.ones((1, arrangement.outputs)))


def for_outputs(arrangement: Arrangement, columns: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Each combination of columns, applied to each combination of outputs, as columns."""
    tables = np.einsum("ak,bd->abkd", outputs, columns).reshape(
        -1, outputs.shape[1], columns.shape[1]
    )
    return arrangement.joined(tables, np.zeros((len(tables), arrangement.extras))).T


def summing_to_zero(arrangement: Arrangement, params: np.ndarray, slopes: Any) -> np.ndarray:
    """The parameters, shifted so that the intercepts, and the features that `slopes` marks, sum to
    zero."""
    marks = np.tile(_with_intercept(arrangement, slopes), (arrangement.outputs, 1))
    shifted = arrangement.joined(marks, np.zeros(arrangement.extras, bool))
    return params - shifted * arrangement.common_shift(params)


def _with_intercept(arrangement: Arrangement, features: Any) -> np.ndarray:
    marks = np.ones(arrangement.columns, bool)
    marks[: arrangement.features] = features
    return marks
