"""A quadratic loss on well-conditioned columns, from one pass of BLAS over X.

XᵀX holds all that such a problem is, for any penalty, and NumPy forms it in half of XLA's time with
nothing to compile. Whatever it cannot resolve is left to the general method.
"""

import functools
import operator
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

from jaxreg.matrices.dense import typical_row
from jaxreg.matrices.sharded import Sharded
from jaxreg.objectives.arrangement import Centring
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.checks import is_sparse
from jaxreg.runtime.devices import on_cpu
from jaxreg.runtime.threads import in_shares, threads_for
from jaxreg.solving.active_set import minimise_with_l1, submatrix
from jaxreg.solving.refinement import refined, row_terms
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result, converged_result

_BLOCK_ENTRIES = 2**15
_LEAST_SHARE = 2**19
_MOST_COLUMNS = 4096
# At this reciprocal condition number, the solution keeps eight digits even before it is refined.
_LEAST_RCOND = 1e-8
# Below this share of the total, the sum of squares left over has cancelled and is taken from X.
_LEAST_UNEXPLAINED = 1e-4


def suits_least_squares(problem: Problem, request: Request) -> bool:
    simple = problem.loss.quadratic and problem.row_loss.is_scalar and problem.model is None
    in_numpy = problem.dtype in (None, np.float64) and on_cpu()
    in_numpy &= not isinstance(problem.data.X, Sharded)
    strict = problem.l1 > 0 and request.tol is not None and request.tol < _LEAST_RCOND
    fits = problem.size <= _MOST_COLUMNS and request.max_steps != 0
    return simple and in_numpy and fits and request.is_plain and not strict


class LeastSquares:
    """Σ weights·(z − targets)²/2 + `least`, through the moments of [X − centre, targets, 1]."""

    def __init__(self, problem: Problem) -> None:
        began, data = time.perf_counter(), problem.data
        self.problem, self.terms = problem, row_terms(problem)
        slopes, curvatures, least = (part[:, 0] for part in self.terms[:3])
        counts = 1 if data.weights is None else data.weights
        with np.errstate(all="ignore"):
            self.weights, self.least = curvatures * counts, np.sum(least * counts)
            self.targets = -slopes / curvatures - (0 if data.offset is None else data.offset)
            self.centre, self.level = self._origin()
            moments = self._moments()
            #: The weighted means of the centred columns and target; zero with no intercept.
            self.total, squares = moments[-1, -1], np.diagonal(moments)[:-2].copy()
            self.means = problem.intercept * moments[-1, :-1] / self.total
            self.moments = moments[:-1, :-1]
            if problem.intercept:
                self.moments -= np.outer(self.total * self.means, self.means)
        # Subtracting the means must not have cancelled a column's digits.
        kept = np.diagonal(self.moments)[:-1] >= _LEAST_UNEXPLAINED * squares
        self.usable = bool(np.isfinite(self.moments).all() and kept.all() and curvatures.min() > 0)
        self._seconds = time.perf_counter() - began

    def has_full_rank(self) -> bool:
        with threads_for(len(self.centre)):
            return self.usable and self._factorised(0, np.arange(len(self.centre))) is not None

    def solve(self, l2: float, l1: float, start: Any = None, refine: bool = True) -> Result | None:
        """The minimum, or None if the moments cannot vouch for it."""
        with threads_for(0 if l1 else len(self.centre)):
            return self._solve(l2, l1, start, refine) if self.usable else None

    def _solve(self, l2: float, l1: float, start: Any, refine: bool) -> Result | None:
        began, features = time.perf_counter(), len(self.centre)
        pull, coef = self.moments[-1, :-1], np.zeros(features)
        if l1 > 0:
            # Each column that must leave the start costs a factorisation.
            sparse_start = start is not None and not start[:features].all()
            start = start[:features].astype(float) if sparse_start else coef
            if (found := minimise_with_l1(self.moments[:-1, :-1], pull, l1, start, l2)) is None:
                return None
            coef = found
        free = np.flatnonzero(coef) if l1 > 0 else np.arange(features)
        if (factorised := self._factorised(l2, free)) is None:
            return None
        factor, scale, rcond = factorised
        if len(free):
            coef[free] = dpotrs(factor, (pull - l1 * np.sign(coef))[free] / scale)[0] / scale
        intercept = self.level + self.means[-1] - (self.centre + self.means[:-1]) @ coef
        params = np.append(coef, intercept) if self.problem.intercept else coef
        if refine and l1 == 0 and features:
            centring = Centring(self.problem.arrangement, self.centre)
            newton_step = functools.partial(self._newton_step, factor, scale)
            params = refined(
                self.problem.varied(l2=l2), self.terms, centring, newton_step, rcond, params
            )
        value = (
            self._squares(params[:features]) / 2
            + self.least
            + coef @ (l2 / 2 * coef + l1 * np.sign(coef))
        )
        return converged_result(
            params, float(value), 1, 1, self._seconds + time.perf_counter() - began
        )

    def _origin(self) -> tuple[np.ndarray, float]:
        X, weights = self.problem.data.X, self.problem.data.weights
        if not self.problem.intercept:
            return np.zeros(X.shape[1]), 0.0
        centre = np.zeros(X.shape[1]) if is_sparse(X) else typical_row(X, weights).astype(float)
        return centre, typical_row(self.targets, weights)

    def _moments(self) -> np.ndarray:
        X, roots = self.problem.data.X, np.sqrt(self.weights)[:, None]
        if is_sparse(X):
            import scipy.sparse  # slow to import, but already loaded if X is sparse

            last = np.column_stack([self.targets - self.level, np.ones(len(roots))])
            rows = scipy.sparse.hstack([X, last], "csr").multiply(roots).tocsr()
            return (rows.T @ rows).toarray()
        unweighted = np.all(roots == 1)

        @np.errstate(all="ignore")
        def of_share(first: int, end: int) -> np.ndarray:
            weighted = (
                block if unweighted else np.multiply(block, roots[rows], out=block)
                for rows, block in self._blocks(first, end)
            )
            return functools.reduce(operator.iadd, (block.T @ block for block in weighted))

        # BLAS does not share out a narrow product among the cores.
        shares = min(len(X) * X.shape[1] // _LEAST_SHARE, len(X) // (4 * X.shape[1] + 1))
        if shares < 2:
            return of_share(0, len(X))
        with threads_for(0):
            return functools.reduce(operator.iadd, in_shares(of_share, len(X), shares))

    def _blocks(self, first: int, end: int) -> Iterator[tuple[slice, np.ndarray]]:
        X = self.problem.data.X
        length = min(max(_BLOCK_ENTRIES // (X.shape[1] + 2), 2 * X.shape[1]), end - first)
        by_columns = self.problem.data.is_in_memory() and X.flags.fnc
        buffer = np.empty((length, X.shape[1] + 2), order="F" if by_columns else "C")
        for start in range(first, end, length):
            block = buffer[: end - start]
            rows = slice(start, start + len(block))
            np.subtract(X[start : start + length][: len(block)], self.centre, out=block[:, :-2])
            block[:, -2], block[:, -1] = self.targets[rows] - self.level, 1
            yield rows, block

    def _factorised(self, l2: float, free: np.ndarray) -> tuple[Any, Any, float] | None:
        """The scaled Cholesky factor, the scale and the reciprocal condition, if that will do."""
        if not len(free):
            return None, None, 1.0
        matrix = submatrix(self.moments, free)
        matrix.flat[:: len(matrix) + 1] += l2
        scale = np.sqrt(np.diagonal(matrix))
        if not scale.all():
            return None
        matrix /= scale
        matrix /= scale[:, None]
        factor, failed = dpotrf(matrix.T, overwrite_a=True)
        # Against a norm of 1, the estimate is a lower bound on the smallest eigenvalue.
        rcond = 0 if failed else dpocon(factor, 1.0)[0]
        return (factor, scale, rcond) if rcond > _LEAST_RCOND else None

    def _newton_step(self, factor: np.ndarray, scale: np.ndarray, grad: np.ndarray) -> np.ndarray:
        """H⁻¹·grad, for the intercept at `centre`."""
        means, level = self.means[:-1], grad[len(scale) :]
        step = dpotrs(factor, (grad[: len(scale)] - means * level.sum()) / scale)[0] / scale
        return np.append(step, level / self.total - means @ step)

    def _squares(self, coef: np.ndarray) -> float:
        combination, X = np.append(coef, -1), self.problem.data.X
        used = np.flatnonzero(combination)
        squares = combination[used] @ self.moments[used] @ combination
        if squares > _LEAST_UNEXPLAINED * np.diagonal(self.moments) @ combination**2:
            return squares
        with_level = np.append(combination, -self.means @ combination)
        if is_sparse(X):
            return self.weights @ (X @ coef + with_level[-1] + self.level - self.targets) ** 2
        blocks = self._blocks(0, len(X))
        return sum(self.weights[rows] @ (block @ with_level) ** 2 for rows, block in blocks)
