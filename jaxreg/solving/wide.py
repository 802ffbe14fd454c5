"""Problems with far more columns than rows, solved in the space that the rows span.

The smallest solution, and every ridge solution, is a combination of the rows. In an orthonormal
basis of those, the problem has as many columns as rows and the same predictions and penalty.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from jaxreg.objectives.problem import Problem
from jaxreg.runtime.checks import is_sparse

_LEAST_COLUMNS = 256


def is_wide(problem: Problem) -> bool:
    rows, columns = problem.data.X.shape
    return columns > max(2 * rows, _LEAST_COLUMNS) and not is_sparse(problem.data.X)


def narrowed(problem: Problem) -> tuple[Problem, Callable[[np.ndarray], np.ndarray]]:
    """The narrow problem, and the map from its parameters back to the original's."""
    data, arrangement = problem.data._replace(columns=None), problem.arrangement
    data = data if data.weights is None else data.on_rows(np.flatnonzero(data.weights))
    X = data.X
    # Centring on one of the rows makes that row, and so one dimension, vanish exactly.
    centre = X[0].astype(float) if problem.intercept else np.zeros(X.shape[1])
    centred = X - centre
    # Largest columns first: that keeps Householder's method accurate whatever their units.
    order = np.argsort(-np.abs(centred).max(axis=0))
    basis, triangle, rows = scipy.linalg.qr(centred[:, order].T, mode="economic", pivoting=True)
    spanned = max(_rank(centred), 1)
    features = triangle[:spanned, np.argsort(rows)].T
    basis = basis[np.argsort(order), :spanned]

    narrow = problem.on(data._replace(X=features))

    def widen(params: np.ndarray) -> np.ndarray:
        table = narrow.arrangement.table(params)
        coef = table[..., :spanned] @ basis.T
        table = np.concatenate([coef, table[..., spanned:] - (coef @ centre)[..., None]], axis=-1)
        return arrangement.joined(table, narrow.arrangement.extra(params)).astype(params.dtype)

    return narrow, widen


def _rank(centred: np.ndarray) -> int:
    """The rank, judged after scaling the columns."""
    norms = np.linalg.norm(centred, axis=0)
    return int(np.linalg.matrix_rank(centred / np.where(norms == 0, 1, norms)))
