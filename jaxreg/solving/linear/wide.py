"""Problems with far more columns than rows, solved in the space that the rows span.

The smallest solution, and every ridge solution, is a combination of the rows. In an orthonormal
basis of those, the problem has as many columns as rows and the same predictions and penalty.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from jaxreg.objectives.penalties import PenaltyFactors
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.threads import threads_for

# With fewer, the whole Hessian is as cheap as the change of basis.
_LEAST_COLUMNS = 256
# Below this, forming XXᵀ has lost too many digits for its factor to serve as the basis.
_LEAST_RCOND = 1e-6

#: The rows in an orthonormal basis, and the map from coefficients in it to those of the columns.
Basis = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


def is_wide(problem: Problem) -> bool:
    rows, columns = problem.data.X.shape
    is_mostly_penalised = np.count_nonzero(problem.penalty_factors.l2 == 0) < rows
    is_wide = columns > max(2 * rows, _LEAST_COLUMNS)
    return is_wide and is_mostly_penalised and problem.data.is_in_memory()


def narrowed(problem: Problem) -> tuple[Problem, Callable[[np.ndarray], np.ndarray]]:
    """The narrow problem, and the map from its parameters back to the original's.

    The basis is of the columns in units that give them all one penalty. Free ones stay as they are.
    """
    data, arrangement = problem.data._replace(columns=None), problem.arrangement
    if data.weights is not None and not data.weights.all():
        data = data.on_rows(np.flatnonzero(data.weights))
    X, factors = data.X.astype(float, copy=False), problem.penalty_factors.l2
    free = np.flatnonzero(factors == 0)
    units = np.divide(1, np.sqrt(factors), out=np.zeros(len(factors)), where=factors > 0)
    scaled = X if np.all(units == 1) else X * units
    # Centring on one of the rows makes that row, and so one dimension, vanish exactly.
    centre = scaled[0] if problem.intercept else np.zeros(X.shape[1])
    features, to_columns = _by_cholesky(scaled, problem.intercept) or _by_qr(scaled - centre)
    spanned = features.shape[1]
    weights = np.append(np.ones(spanned), np.zeros(len(free)))
    data = data._replace(X=np.hstack([features, X[:, free]]))
    narrow = problem.on(data, PenaltyFactors.of(weights))

    def widen(params: np.ndarray) -> np.ndarray:
        table = narrow.arrangement.table(params)
        coef = to_columns(table[..., :spanned].reshape(-1, spanned)).reshape(*table.shape[:-1], -1)
        intercepts = table[..., len(weights) :] - (coef @ centre)[..., None]
        coef = coef * units
        coef[..., free] = table[..., spanned : len(weights)]
        table = np.concatenate([coef, intercepts], axis=-1)
        return arrangement.joined(table, narrow.arrangement.extra(params)).astype(params.dtype)

    return narrow, widen


def _by_cholesky(X: np.ndarray, intercept: bool) -> Basis | None:
    """From the rows' inner products, at a tenth of QR's cost, if they are clearly independent."""
    with np.errstate(all="ignore"):
        products = X @ X.T
        largest = np.diagonal(products).max()
        if intercept:
            products = products[1:, 1:] - products[0, 1:] - products[1:, :1] + products[0, 0]
    if not (len(products) and np.isfinite(largest)):
        return None
    with threads_for(len(products)):
        factor, failed = scipy.linalg.lapack.dpotrf(products, lower=True)
    if failed or scipy.linalg.lapack.dpocon(factor, largest, uplo="L")[0] < _LEAST_RCOND:
        return None

    def to_columns(coef: np.ndarray) -> np.ndarray:
        shares = scipy.linalg.solve_triangular(
            factor, coef.T, trans=1, lower=True, check_finite=False
        ).T
        return (np.column_stack([-shares.sum(axis=1), shares]) if intercept else shares) @ X

    return np.pad(factor, ((int(intercept), 0), (0, 0))), to_columns


def _by_qr(centred: np.ndarray) -> Basis:
    # Largest columns first: that keeps Householder's method accurate whatever their units.
    order = np.argsort(-np.abs(centred).max(axis=0))
    basis, triangle, rows = scipy.linalg.qr(centred[:, order].T, mode="economic", pivoting=True)
    norms = np.linalg.norm(centred, axis=0)
    spanned = max(int(np.linalg.matrix_rank(centred / np.where(norms == 0, 1, norms))), 1)
    basis = basis[np.argsort(order), :spanned]
    return triangle[:spanned, np.argsort(rows)].T, lambda coef: coef @ basis.T
