"""A start for a loss that has a pole at z = 0, or is not defined there."""

from typing import Any

import numpy as np

from jaxreg.objectives.composite import Nonsmooth
from jaxreg.objectives.linear import LinearObjective
from jaxreg.runtime.linalg import eigh
from jaxreg.solving.linear.rank import plain_gram

# The default start lies within 1e-100 of zero (1e-25 in float32), so a pole's slope is over this.
_STEEP = {8: 1e20, 4: 1e11}
_LEVELS = np.outer(10.0 ** np.arange(-15, 21), [1, -1]).ravel()


def usable_start(
    objective: LinearObjective, witness: LinearObjective, start: Any, nonsmooth: Nonsmooth | None
) -> Any:
    """`start` if the loss is sound there, and otherwise the best level for z on all the rows."""
    point = witness.at(start)
    if point.is_finite() and np.max(point.scatter) < _STEEP[start.itemsize]:
        return start
    arrangement, level = objective.arrangement, _level_direction(objective)
    table, extra = np.tile(level, (arrangement.outputs, 1)), arrangement.extra(start)
    tries = [arrangement.joined(size * table, extra).astype(start.dtype) for size in _LEVELS]
    tries = [start, *(tries if nonsmooth is None else map(nonsmooth.clip, tries))]
    ranked = np.argsort([witness.at(params).value for params in tries], kind="stable")
    return next((tries[i] for i in ranked if objective.at(tries[i]).is_finite()), start)


def _level_direction(objective: LinearObjective) -> np.ndarray:
    """The parameters that make z as near to 1 as the columns allow."""
    matrix = objective.matrix
    if matrix.intercept:
        return 1.0 * (np.arange(matrix.columns) == len(matrix.centre))
    gram, sums = plain_gram(objective)
    scale = np.sqrt(gram.diagonal()) + (gram.diagonal() == 0)
    values, vectors = eigh(gram / scale / scale[:, None])
    # Smaller eigenvalues are those of dependent columns.
    return vectors @ np.where(values > 1e-10, (sums / scale) @ vectors / values, 0) / scale
