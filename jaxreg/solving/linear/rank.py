"""The rank of X, and the smallest of the solutions when it is deficient."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from jaxreg.matrices.base import Block
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.curvature import Curvature, weak_curvature
from jaxreg.objectives.gram import stacked_root
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rows import Rows
from jaxreg.runtime.arrays import library
from jaxreg.runtime.linalg import cholesky
from jaxreg.solving.linear.shifts import for_outputs, shift_directions

# What float32 leaves of a scaled curvature, after summing some thousands of rows.
_COARSE_FLOOR = 1e-5


class ColumnSpace(NamedTuple):
    """What the columns allow."""

    #: Combinations of the centred columns that change no prediction, as columns, or None.
    null_space: np.ndarray | None = None
    #: Whether the other directions are too nearly dependent for XᵀRX to resolve.
    ill_conditioned: bool = False

    def rank(self, features: int) -> int:
        return features - (0 if self.null_space is None else self.null_space.shape[1])

    def among(self, free: np.ndarray) -> "ColumnSpace":
        """With only the combinations that the `free` features, and the intercept, can make."""
        if self.null_space is None or free.all():
            return self
        held = self.null_space[np.flatnonzero(~free)]
        held = held[held.any(axis=1)]
        held = held / np.linalg.norm(held, axis=1, keepdims=True)  # whatever the columns' units
        if not len(held):
            return self
        # The combinations are known to about half of the digits.
        basis = self.null_space @ scipy.linalg.null_space(held, np.finfo(held.dtype).eps ** 0.5)
        basis[np.flatnonzero(~free)] = 0
        return self._replace(null_space=basis if basis.size else None)

    def pinning(self, objective: LinearObjective, free: np.ndarray) -> LinearObjective:
        """`objective`, told of all the directions in which it is constant.

        `free` marks the features that have no penalty.
        """
        arrangement, parts = objective.arrangement, []
        null_space = self.among(free).null_space if free.any() else None
        if objective.ignores_shifts:
            parts.append(shift_directions(arrangement, free))
        if null_space is not None:
            # Under shifts, the first output's directions follow from the others.
            outputs = np.eye(arrangement.outputs)[int(objective.ignores_shifts) :]
            parts.append(for_outputs(arrangement, null_space.T, outputs))
        if not sum(part.size for part in parts):
            return objective
        return objective.replace(null_space=np.hstack(parts).astype(objective.l2.dtype))

    def smallest(self, arrangement: Arrangement, params: np.ndarray) -> np.ndarray:
        """The parameters with the same predictions and the least ‖w‖; the intercept is free."""
        assert self.null_space is not None
        features, tables = arrangement.features, arrangement.table(params)
        slopes, columns = self.null_space[:features], tables.reshape(-1, arrangement.columns).T
        # Echelon form keeps unrelated groups of columns apart, whatever their units.
        _, pivots = scipy.linalg.qr(slopes.T, mode="r", pivoting=True)
        basis = np.linalg.solve(slopes[pivots[: slopes.shape[1]]].T, self.null_space.T).T
        for _ in range(2):  # the second round removes the first one's rounding
            columns = columns - basis @ np.linalg.lstsq(basis[:features], columns[:features])[0]
        return arrangement.joined(columns.T.reshape(tables.shape), arrangement.extra(params))


def examine(objective: LinearObjective, sample: LinearObjective | None = None) -> ColumnSpace:
    """Find the null space of the rows that have any weight, from the `sample` if that will do."""
    for rows in (objective,) if sample is None else (sample, objective):
        if is_clearly_regular(plain_gram(rows)[0]):
            return ColumnSpace()
        design, bounds = _by_singular_values(Curvature.of_root(_plain_root(rows)), rows)
        if rows is objective or design.null_space is None:
            break
        # What is null for a sample need not be null for all the rows.
        bounds = 4 * bounds * np.sqrt(objective.matrix.rows / rows.matrix.rows)
        if np.all(_prediction_norms(objective, design.null_space) <= bounds):
            break
    return design


def is_clearly_regular(gram: np.ndarray, coarse: bool = False) -> bool:
    """Whether a Gram matrix, once scaled, has no eigenvalue near zero."""
    lowered = gram.copy()
    lowered.flat[:: len(gram) + 1] *= 1 - 10 * max(weak_curvature(gram), coarse * _COARSE_FLOOR)
    return bool(np.isfinite(cholesky(lowered).diagonal()).all())


def _presence(objective: LinearObjective, rows: Rows) -> Any:
    """How much weight a row has is no matter of rank."""
    return rows.is_counted().astype(objective.l2.dtype)


@a_pass
def plain_gram(objective: LinearObjective) -> tuple[Any, Any]:
    """XᵀX and the columns' sums."""

    def visit(block: Block, rows: Rows) -> tuple[Any, Any]:
        present = _presence(objective, rows)
        return block.gram(present), block.transposed_times(present)

    return objective.matrix.total(visit, objective.rows)


@a_pass
def _plain_root(objective: LinearObjective) -> Any:
    def rows_of(block: Block, rows: Rows) -> tuple[Any, Any]:
        return block.dense() * _presence(objective, rows)[:, None], library().zeros(1)

    return stacked_root(objective.matrix, rows_of, objective.rows)[0]


def _by_singular_values(
    curvature: Curvature, rows: LinearObjective
) -> tuple[ColumnSpace, np.ndarray]:
    """The design, and for each null direction the most that rounding could make of X times it."""
    directions, scale, singular = curvature.directions, curvature.scale, np.sqrt(curvature.values)
    eps = np.finfo(scale.dtype).eps
    # A column far from zero was rounded at its full size, before centring made it small.
    centre = np.pad(rows.matrix.centre, (0, rows.matrix.intercept))
    varies = np.diagonal(curvature.matrix) > 0
    stored_rounding = eps * varies * np.abs(centre) * scale[-1] / scale
    bounds = 64 * eps * max(singular[0], 1) + stored_rounding @ np.abs(directions)
    null = singular <= np.minimum(bounds, 0.01)
    ill_conditioned = bool(np.any(singular[~null] ** 2 < 10 * weak_curvature(scale)))
    if not null.any():
        return ColumnSpace(None, ill_conditioned), bounds[null]
    # In the user's units, rounding in an unrelated column of tiny values would look like a share.
    basis = directions[:, null]
    blur = bounds[null].max() / np.min(singular[~null], initial=1)
    basis = np.where(np.linalg.norm(basis, axis=1, keepdims=True) <= min(blur, 1e-3), 0, basis)
    return ColumnSpace((basis / scale[:, None]).astype(scale.dtype), ill_conditioned), bounds[null]


@a_pass
def _prediction_norms(objective: LinearObjective, directions: Any) -> Any:
    def visit(block: Block, rows: Rows) -> Any:
        return _presence(objective, rows) @ block.times(directions.T) ** 2

    return objective.matrix.total(visit, objective.rows) ** 0.5
