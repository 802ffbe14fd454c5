"""The rank of X, and the smallest of the solutions when it is deficient."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from jaxreg import losses
from jaxreg.matrices.base import Block
from jaxreg.objectives.curvature import Curvature, weak_curvature
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rowwise import Rows
from jaxreg.runtime.compiling import compiled

curvature_at = compiled(LinearObjective.curvature)


class Design(NamedTuple):
    """What the columns allow."""

    #: Directions of the centred parameters that change no prediction, as columns, or None.
    null_space: np.ndarray | None = None
    #: Whether the other directions are too nearly dependent for XᵀRX to resolve.
    ill_conditioned: bool = False

    def rank(self, features: int) -> int:
        return features - (0 if self.null_space is None else self.null_space.shape[1])


def examine(
    objective: LinearObjective, sample: LinearObjective | None, curvature: Curvature | None
) -> Design:
    """Find the null space, as cheaply as a curvature already at hand and a sample allow."""
    if curvature is not None and is_clearly_regular(curvature, objective):
        return Design()
    for rows in (objective,) if sample is None else (sample, objective):
        plain = rows.replace(loss=losses.squared.function, l2=np.zeros_like(rows.l2), precise=False)
        origin = np.zeros(plain.matrix.columns, plain.l2.dtype)
        if is_clearly_regular(curvature_at(plain, origin), plain):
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


def smallest(params: np.ndarray, null_space: np.ndarray, features: int) -> np.ndarray:
    """The parameters with the same predictions and the least ‖w‖; the intercept is free."""
    slopes = null_space[:features]
    # Echelon form keeps unrelated groups of columns apart, whatever their units.
    _, pivots = scipy.linalg.qr(slopes.T, mode="r", pivoting=True)
    basis = np.linalg.solve(slopes[pivots[: slopes.shape[1]]].T, null_space.T).T
    for _ in range(2):  # the second round removes the first one's rounding
        params = params - basis @ np.linalg.lstsq(basis[:features], params[:features])[0]
    return params


def is_clearly_regular(curvature: Curvature, objective: LinearObjective) -> bool:
    """Whether the scaled XᵀRX, without the penalty, has no eigenvalue near zero."""
    matrix, scale = np.array(curvature.matrix), np.asarray(curvature.scale)
    shift = np.full_like(scale, 10 * max(weak_curvature(scale), float(curvature.floor)))
    shift[: len(objective.matrix.centre)] += (
        objective.l2 / scale[: len(objective.matrix.centre)] ** 2
    )
    matrix.flat[:: len(matrix) + 1] -= shift
    factorise = scipy.linalg.get_lapack_funcs("potrf", (matrix,))
    return bool(np.isfinite(matrix).all()) and factorise(matrix.T, overwrite_a=True)[1] == 0


def _by_singular_values(curvature: Curvature, plain: LinearObjective) -> tuple[Design, np.ndarray]:
    """The design, and for each null direction the most that rounding could make of X times it."""
    directions, scale = np.asarray(curvature.directions), np.asarray(curvature.scale)
    singular = np.sqrt(np.asarray(curvature.values))
    eps = np.finfo(scale.dtype).eps
    # A column far from zero was rounded at its full size, before centring made it small.
    centre = np.pad(plain.matrix.centre, (0, plain.matrix.intercept))
    count = (
        len(plain.rows.targets)
        if plain.rows.weights is None
        else np.sum(np.asarray(plain.rows.weights))
    )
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
        return rows.weigh(jax.vmap(block.times, 1)(directions) ** 2).sum(axis=1)

    return jnp.sqrt(objective.matrix.total(visit, objective.rows))
