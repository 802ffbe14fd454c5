"""What the data says about the parameters near a minimum: the inverse Hessian, and its limits."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.models.drift import BINDING_ADVICE
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.solving.linear.rank import ColumnSpace, examine
from jaxreg.solving.linear.shifts import summing_to_zero
from jaxreg.solving.result import Solved
from jaxreg.solving.task import Task

# Below this scaled curvature, XᵀRX would leave a standard error fewer than nine digits.
_NEEDS_QR = 1e-7
_NEGLIGIBLE_SHARE = 1e-6


class Information:
    """The Hessian at the minimum that was `found`, as `root`: an R for which RᵀR is its inverse.

    `objective`, `centred` and `root` are for the centred intercepts. Make and use this in full
    precision.
    """

    def __init__(self, problem: Problem, found: Solved, bounds: Any) -> None:
        self._found, params, value = found, found.result.params, found.result.value
        task = Task.of(problem, params, (), bounds, pad=True).centred()
        assert isinstance(task.smooth, RowObjective)
        self.objective, self.centred, self._bounded = task.smooth, task.start, task.bounded
        self._row_loss = problem.row_loss
        #: Parameters that the data leaves open, and those held by a bound.
        self.unidentified = np.zeros(len(params), bool)
        self.held = np.zeros(len(params), bool)
        if task.nonsmooth is not None:
            self.held = (params <= task.nonsmooth.lower) | (params >= task.nonsmooth.upper)

        curvature, pinned = (
            self._nonlinear_curvature()
            if problem.model
            else self._curvature(problem.free_columns())
        )
        self._require_same_data(params, value, curvature.scale)
        #: The unidentified parameters that would be so under any loss.
        self.redundant = self.unidentified
        self.root, flat = self._root_of(curvature, 8)
        #: Whether the loss has no curvature along some direction that changes the predictions.
        self.is_flat = bool(flat.size)
        self.unidentified = self.redundant | _takes_part(flat)

        shrunk = np.sum(self.root**2 @ self.objective.penalty())
        #: How many parameters the data determine, less what the penalty takes away.
        self.degrees_of_freedom = float(len(self.root) - pinned - self.held.sum() - shrunk)

    def users_rows(self, rows: np.ndarray) -> np.ndarray:
        """Each row, a change of the centred parameters, as a change of the reported ones."""
        objective, rows = self.objective, self.objective.users_params(rows)
        if (
            isinstance(objective, LinearObjective)
            and objective.ignores_shifts
            and not self._bounded
        ):
            return summing_to_zero(objective.arrangement, rows, slopes=True)
        return rows

    def moved_by(self, directions: np.ndarray) -> np.ndarray:
        """Which parameters take part in some changes of the centred ones, given as rows."""
        if not len(directions):
            return np.zeros(len(self.centred), bool)
        sizes = np.linalg.norm(self.users_rows(self.design_root()), axis=0)
        return _takes_part(self.users_rows(directions) / np.where(sizes, sizes, 1))

    def design_root(self) -> np.ndarray:
        """`root`, if every row's loss had unit curvature."""
        plain = self._row_loss._replace(function=_half_square).traced(
            self.centred.dtype, self.objective.rows.targets
        )
        return self._root_of(_gauss_newton(self.objective.replace(loss=plain), self.centred), 1e4)[
            0
        ]

    def sampled_root(self) -> np.ndarray:
        """The root of H⁻¹MH⁻¹, where M has the weights squared.

        That is the covariance under a true likelihood, if the weights are only for sampling.
        """
        rows, root = self.objective.rows, self.root
        weights = rows.weights_on_host()
        unit = weights.max()
        squared = rows._replace(weights=(weights / unit) * weights)
        middle = self.objective.replace(rows=squared, l2=0 * self.objective.l2).hessian(
            self.centred
        )
        values, vectors = np.linalg.eigh(root @ middle @ root.T)
        return (vectors * np.sqrt(unit * np.maximum(values, 0))).T @ root

    def _root_of(self, curvature: Curvature, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """The root, and the scaled directions whose curvature is within `margin` of rounding."""
        if self.held.any():
            curvature = curvature.restricted(~self.held)
        directions, values = curvature.directions.T, curvature.values
        curved = values > margin * curvature.floor
        root = directions[curved] / np.sqrt(values[curved, None]) / curvature.scale
        return root, directions[~curved]

    def _curvature(self, free: np.ndarray) -> tuple[Curvature, int]:
        objective = self.objective
        assert isinstance(objective, LinearObjective)
        objective, hessian = ColumnSpace().pinning(objective, free), self._found.hessian
        curvature = (
            objective.curvature(self.centred) if hessian is None else Curvature.of_matrix(hessian)
        )
        known_rank = self._found.rank == objective.arrangement.features
        design = ColumnSpace() if known_rank else examine(objective)
        if design.null_space is not None:
            self.unidentified = _involved(objective, design.null_space)
            objective = design.pinning(objective, free)
            curvature = objective.curvature(self.centred)
        if not curvature.values.min() > _NEEDS_QR:
            precise = objective.replace(precise=True).curvature(self.centred)
            curvature = precise if np.isfinite(precise.values).all() else curvature
        return curvature, 0 if objective.null_space is None else objective.null_space.shape[1]

    def _nonlinear_curvature(self) -> tuple[Curvature, int]:
        """The Jacobian shows redundant parameters more sharply than the Hessian does."""
        first_order = _gauss_newton(self.objective.replace(l2=0 * self.objective.l2), self.centred)
        null = first_order.values <= 1e4 * first_order.floor
        directions = first_order.directions[:, null]
        self.unidentified = _takes_part(directions.T)
        if not null.any() or self.objective.l2 > 0:
            return Curvature.of_matrix(self.objective.hessian(self.centred)), 0
        pinned = directions / first_order.scale[:, None]
        return Curvature.of_matrix(self.objective.hessian(self.centred), pinned), int(null.sum())

    def _require_same_data(self, params: np.ndarray, value: float, scale: np.ndarray) -> None:
        point, eps = self.objective.at(self.centred), np.finfo(params.dtype).eps
        rounded_params = np.sum((64 * eps * scale * params) ** 2)
        if (
            not abs(point.value - value)
            <= 1e3 * point.rounding + eps**0.6 * abs(value) + rounded_params
        ):
            raise ValueError(
                f"The data or the loss has changed since the fit; fit again. {BINDING_ADVICE}"
            )


def _takes_part(directions: np.ndarray) -> np.ndarray:
    return np.abs(directions).max(axis=0, initial=0) > _NEGLIGIBLE_SHARE


def _half_square(z: jax.Array, _: Any, *extra: Any) -> Any:
    return sum(jnp.sum(part**2) for part in jax.tree.leaves((z, extra))) / 2


def _involved(objective: LinearObjective, null_space: np.ndarray) -> np.ndarray:
    """The parameters that some combination of dependent columns changes."""
    arrangement, centre = objective.arrangement, objective.matrix.centre
    slopes = null_space[: arrangement.features]
    columns = slopes.any(axis=1)
    if arrangement.intercept:
        terms = np.abs(null_space[-1]) + np.abs(centre) @ np.abs(slopes)
        moved = np.abs(null_space[-1] - centre @ slopes) > 1e-12 * terms
        columns = np.append(columns, moved.any())
    table = np.tile(columns, (arrangement.outputs, 1))
    return arrangement.joined(table, np.zeros(arrangement.extras, bool))


def _gauss_newton(objective: RowObjective, params: np.ndarray) -> Curvature:
    return Curvature.of_root(objective.gauss_newton_root(params))
