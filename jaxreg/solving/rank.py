"""The rank of X, and the smallest of the solutions when it is deficient."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from jaxreg import losses
from jaxreg.matrices.base import Block
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.curvature import Curvature, weak_curvature
from jaxreg.objectives.linear import COARSE_FLOOR, LinearObjective
from jaxreg.objectives.rows import RowFunction, Rows
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.pinning import Pinned
from jaxreg.solving.shifts import for_outputs, shift_directions

curvature_at = compiled(LinearObjective.curvature)
_scaled_hessian = compiled(LinearObjective.scaled_hessian)


class Design(NamedTuple):
    """What the columns allow."""

    #: Combinations of the centred columns that change no prediction, as columns, or None.
    null_space: np.ndarray | None = None
    #: Whether the other directions are too nearly dependent for XᵀRX to resolve.
    ill_conditioned: bool = False

    def rank(self, features: int) -> int:
        return features - (0 if self.null_space is None else self.null_space.shape[1])

    def pinning(self, objective: LinearObjective) -> LinearObjective:
        """`objective`, told of all the directions in which it is constant."""
        arrangement, parts = objective.arrangement, []
        outputs = np.eye(arrangement.outputs)
        if objective.ignores_shifts:
            parts.append(shift_directions(arrangement, penalised=bool(objective.l2 > 0)))
            outputs = outputs[1:]  # the first output's directions follow from the others
        if self.null_space is not None and objective.l2 == 0:
            parts.append(for_outputs(arrangement, self.null_space.T, outputs))
        directions = np.hstack([np.zeros((arrangement.size, 0)), *parts]).astype(objective.l2.dtype)
        return objective.replace(null_space=directions if directions.size else None)

    def smallest(self, arrangement: Arrangement, params: np.ndarray) -> np.ndarray:
        """The parameters with the same predictions and the least ‖w‖; the intercept is free."""
        if self.null_space is None:
            return params
        features, tables = arrangement.features, arrangement.table(params)
        slopes, columns = self.null_space[:features], tables.reshape(-1, arrangement.columns).T
        # Echelon form keeps unrelated groups of columns apart, whatever their units.
        _, pivots = scipy.linalg.qr(slopes.T, mode="r", pivoting=True)
        basis = np.linalg.solve(slopes[pivots[: slopes.shape[1]]].T, self.null_space.T).T
        for _ in range(2):  # the second round removes the first one's rounding
            columns = columns - basis @ np.linalg.lstsq(basis[:features], columns[:features])[0]
        return arrangement.joined(columns.T.reshape(tables.shape), arrangement.extra(params))


def examine(
    objective: LinearObjective, sample: LinearObjective | None, curvature: Curvature | None
) -> Design:
    """Find the null space, as cheaply as a curvature already at hand and a sample allow."""
    if curvature is not None and is_clearly_regular(curvature.matrix, curvature.scale, objective):
        return Design()
    for rows in (objective,) if sample is None else (sample, objective):
        plain = _least_squares_on(rows)
        origin = np.zeros(plain.matrix.columns, plain.l2.dtype)
        scale, matrix, _ = _scaled_hessian(plain, origin)
        if is_clearly_regular(matrix, scale, plain):
            return Design()
        design, bounds = _by_singular_values(
            curvature_at(plain.replace(precise=True), origin), plain
        )
        if rows is objective or design.null_space is None:
            break
        # What is null for a sample need not be null for all the rows.
        if np.all(np.asarray(_prediction_norms(objective, design.null_space)) <= 4 * bounds):
            break
    return design


def is_clearly_regular(matrix: Any, scale: Any, objective: LinearObjective) -> bool:
    """Whether the scaled XᵀRX, without the penalty, has no eigenvalue near zero."""
    matrix, scale = np.array(matrix), np.asarray(scale)
    shift = np.full_like(scale, 10 * max(weak_curvature(scale), objective.coarse * COARSE_FLOOR))
    shift += objective.l2 * objective.penalised() / scale**2
    if objective.ignores_shifts and objective.l2 > 0:  # these are singular whatever X is
        harmless = shift_directions(objective.arrangement, penalised=False) * scale[:, None]
        harmless /= np.linalg.norm(harmless, axis=0)
        matrix += harmless @ harmless.T
    matrix.flat[:: len(matrix) + 1] -= shift
    factorise = scipy.linalg.get_lapack_funcs("potrf", (matrix,))
    return bool(np.isfinite(matrix).all()) and factorise(matrix.T, overwrite_a=True)[1] == 0


def _least_squares_on(objective: LinearObjective) -> LinearObjective:
    """An objective whose Hessian is XᵀX, with the rows' weights."""
    rows, zero = objective.rows, np.zeros_like(objective.l2)
    targets = rows.targets if objective.loss.is_scalar else np.zeros(len(rows.targets), zero.dtype)
    squared = RowFunction(Pinned(losses.squared.function))
    return LinearObjective(
        squared, objective.matrix, Rows(targets, rows.weights), zero, centred=True
    )


def _by_singular_values(curvature: Curvature, plain: LinearObjective) -> tuple[Design, np.ndarray]:
    """The design, and for each null direction the most that rounding could make of X times it."""
    directions, scale = np.asarray(curvature.directions), np.asarray(curvature.scale)
    singular = np.sqrt(np.asarray(curvature.values))
    eps = np.finfo(scale.dtype).eps
    # A column far from zero was rounded at its full size, before centring made it small.
    centre = np.pad(plain.matrix.centre, (0, plain.matrix.intercept))
    count = float(plain.rows.total_weight())
    varies = np.diagonal(np.asarray(curvature.matrix)) > 0
    stored_rounding = eps * varies * np.abs(centre) * np.sqrt(count) / scale
    bounds = 64 * eps * max(singular[0], 1) + stored_rounding @ np.abs(directions)
    null = singular <= np.minimum(bounds, 0.01)
    ill_conditioned = bool(np.any(singular[~null] ** 2 < 10 * weak_curvature(scale)))
    if not null.any():
        return Design(None, ill_conditioned), bounds[null]
    # In the user's units, rounding in an unrelated column of tiny values would look like a share.
    basis = directions[:, null]
    blur = bounds[null].max() / np.min(singular[~null], initial=1)
    basis = np.where(np.linalg.norm(basis, axis=1, keepdims=True) <= min(blur, 1e-3), 0, basis)
    return Design((basis / scale[:, None]).astype(scale.dtype), ill_conditioned), bounds[null]


@compiled
def _prediction_norms(objective: LinearObjective, directions: jax.Array) -> jax.Array:
    def visit(block: Block, rows: Rows) -> jax.Array:
        return rows.weigh(block.times(directions.T) ** 2).sum(axis=0)

    return jnp.sqrt(objective.matrix.total(visit, objective.rows))
