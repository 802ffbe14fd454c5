"""Factorisations that behave alike on the host and in a JAX program: a failure gives NaN."""

import functools
from typing import Any

import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import scipy.linalg
from jax import lax

from jaxreg.runtime.precision import under_transformation

# Solving a whole stack for one unknown takes as long as solving this many small systems alone.
_CALLS_PER_UNKNOWN = 4


@functools.cache
def lapack(name: str, dtype: np.dtype) -> Any:
    """The bare routine, as SciPy's checks take longer than a small factorisation."""
    return scipy.linalg.get_lapack_funcs(name, dtype=dtype)


@functools.cache
def _trsv(dtype: np.dtype) -> Any:
    return scipy.linalg.get_blas_funcs("trsv", dtype=dtype)


def cholesky(matrix: Any) -> Any:
    """The lower factor of a symmetric matrix, or of each in a stack."""
    if under_transformation():
        return lax.linalg.cholesky(matrix, symmetrize_input=False)
    if matrix.ndim > 2:
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:  # for any one of them
            return _by_columns(matrix)
    factor, failed = lapack("potrf", matrix.dtype)(matrix.T, lower=True)
    return np.full_like(factor, np.nan) if failed else factor


def _by_columns(stack: np.ndarray) -> np.ndarray:
    factors = np.zeros_like(stack)
    for j in range(stack.shape[1]):
        column = stack[:, j:, j] - np.matvec(factors[:, j:, :j], factors[:, j, :j])
        factors[:, j:, j] = column / np.sqrt(column[:, :1])
    return factors


def cho_solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """On the host, from `cholesky`'s factor, or for each in a stack."""
    if factor.ndim == 2 and right.ndim == 2:
        return lapack("potrs", factor.dtype)(factor, right, lower=True)[0]
    if factor.ndim == 2:  # for one vector, potrs takes several times as long
        solve, is_lower = _trsv(factor.dtype), factor.flags.f_contiguous
        factor = factor if is_lower else factor.T  # as BLAS would copy it
        half = solve(factor, right, lower=is_lower, trans=not is_lower)
        return solve(factor, half, lower=is_lower, trans=is_lower)
    if len(factor) <= _CALLS_PER_UNKNOWN * right.shape[1]:
        return np.array(list(map(cho_solve, factor, right)), right.dtype).reshape(right.shape)
    found, size = right.copy(), right.shape[1]
    for j in range(size):  # one unknown at a time, for the whole stack
        found[:, j] = (found[:, j] - np.vecdot(factor[:, j, :j], found[:, :j])) / factor[:, j, j]
    for j in reversed(range(size)):
        found[:, j] /= factor[:, j, j]
        found[:, :j] -= factor[:, j, :j] * found[:, j, None]
    return found


def solve_triangular(factor: Any, right: Any, *, lower: bool, transposed: bool = False) -> Any:
    if under_transformation():
        return jax.scipy.linalg.solve_triangular(factor, right, int(transposed), lower)
    return lapack("trtrs", factor.dtype)(factor, right, lower=lower, trans=int(transposed))[0]


def eigh(matrix: Any) -> tuple[Any, Any]:
    """Ascending eigenvalues, and the eigenvectors as columns. Matrices may be stacked."""
    if under_transformation():
        return tuple(jnp.linalg.eigh(matrix, symmetrize_input=False))
    values, vectors = np.linalg.eigh(np.where(np.isfinite(matrix), matrix, 0))
    return values + 0 * matrix.sum(axis=-1).sum(axis=-1, keepdims=True), vectors


def svd(matrix: Any) -> tuple[Any, Any]:
    """Descending singular values, and the right singular vectors as rows."""
    if under_transformation():
        return tuple(jnp.linalg.svd(matrix, full_matrices=False))[1:]  # type: ignore[return-value]
    # The triangle of a wide X is mostly rows of zeros, which would take nearly all the time.
    filled, size = np.where(np.isfinite(matrix), matrix, 0)[matrix.any(axis=1)], min(matrix.shape)
    _, values, rows = np.linalg.svd(filled, full_matrices=len(filled) < size)
    return np.pad(values, (0, size - len(values))) + 0 * matrix.sum(), rows[:size]


class Subsystems:
    """Solves a definite system for some of its unknowns, with the others held at zero.

    On the host the factor is updated, since the next choice is usually close to the last.
    """

    # With fewer unknowns than this, factorising afresh takes fewer calls than updating saves.
    _WORTH_UPDATING = 48

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self._order, self._factor = np.zeros(0, int), np.zeros((0, 0), matrix.dtype)

    def solve(self, chosen: Any, right: Any) -> Any:
        if under_transformation():
            kept = jnp.where(chosen & chosen[:, None], self.matrix, jnp.diag(~chosen))
            return jax.scipy.linalg.cho_solve((cholesky(kept), True), jnp.where(chosen, right, 0))
        order, factor = self.factorised(chosen)
        solution = np.zeros(len(right), right.dtype)
        if len(order):
            solution[order] = cho_solve(factor, right[order])
        return solution

    def factorised(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chosen unknowns in the order in which they joined, and their lower factor."""
        stays = chosen[self._order]
        kept = len(stays) if stays.all() else int(stays.argmin())
        if kept == len(stays) == np.count_nonzero(chosen):
            return self._order, self._factor
        joins = chosen.copy()
        joins[self._order] = False
        order = np.concatenate([self._order[stays], joins.nonzero()[0]])
        kept = kept if kept >= self._WORTH_UPDATING else 0
        factor = rows = self.matrix[order[kept:]].take(order, axis=1)
        if kept:
            factor = np.zeros((len(order),) * 2, rows.dtype, order="F")
            factor[:kept, :kept] = head = self._factor[:kept, :kept]
            if len(rows):
                side = solve_triangular(head, rows[:, :kept].T, lower=True).T
                factor[kept:] = np.hstack([side, cholesky(rows[:, kept:] - side @ side.T)])
        elif len(order):
            factor = cholesky(rows)
        self._order, self._factor = order, factor
        return order, factor
