"""Separation in part: some parameters run away, and the others still have finite limits.

The rows that are predicted perfectly lose their slope and curvature on the way. So far along it,
the Hessian is flat just in the directions that run away, and regular in all the others.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.inference.information import Information
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.solving.linear.rank import examine
from jaxreg.solving.linear.shifts import for_outputs
from jaxreg.solving.result import Solved

# A direction has run away once its rows' mean curvature is this share of that at the start. The
# steps go on to a hundredth of it, so that no direction is left near the line.
_FLAT, _MARGIN = 1e-8, 100
# Each step moves a separated row's z by about 1, or by 1/z for a probit.
_MOST_STEPS, _HALVINGS = 100, 30
# Each step forms a Hessian, which nobody asked for.
_MOST_PARAMETERS = 2048
# What the rounding of a flat direction leaves in a parameter that has no part in it.
_NEGLIGIBLE_SHARE = 1e-5


def at_limits(problem: Problem, found: Solved) -> Solved | None:
    """`found`, moved until the parameters that have a limit are at it. None if none has one."""
    if problem.model or problem.l1 or problem.size > min(_MOST_PARAMETERS, problem.data.rows):
        return None
    limit = LimitInformation(problem, found._replace(hessian=None))
    if not limit.approach() or limit.unidentified.all() or not limit.infinite.any():
        return None
    result = dataclasses.replace(
        found.result,
        params=limit.users_rows(limit.centred[None])[0],
        value=float(limit.objective.at(limit.centred).value),
        message=f"{found.result.message} The summary gives the parameters that have finite limits.",
    )
    return Solved(result, found.rank)


def open_directions(information: Information) -> np.ndarray:
    """As rows: those of a linear model's dependent columns, and those that run away."""
    objective, parts = information.objective, [np.zeros((0, len(information.centred)))]
    involved = information.redundant if information.is_flat else information.unidentified
    if not (involved.any() and isinstance(objective, LinearObjective)):
        return parts[0]
    if isinstance(information, LimitInformation):
        parts.append(information.runaways)
    if (null_space := examine(objective).null_space) is not None:
        outputs = np.eye(objective.arrangement.outputs)
        parts.append(
            information.users_rows(for_outputs(objective.arrangement, null_space.T, outputs).T)
        )
    return np.concatenate(parts) * involved


class LimitInformation(Information):
    """`root` spans only the directions that have not run away."""

    def __init__(self, problem: Problem, found: Solved) -> None:
        super().__init__(problem, found, None)
        # In this basis, an eigenvalue of the Hessian is a mean of the rows' curvatures.
        self._basis = self.design_root().astype(float)
        # The start may be far up a steep loss, so no more than unit curvature is expected of it.
        start = self.objective.hessian(problem.default_start())
        self._usual = min(np.abs(np.linalg.eigvalsh(self._basis @ start @ self._basis.T)).max(), 1)
        weights = self.objective.rows.weights_on_host()
        self._weights, self.is_flat = weights[weights > 0], False
        self._divide()

    def approach(self) -> bool:
        """Take Newton steps in the directions that still have curvature. Whether they settled."""
        objective = self.objective
        # A runaway direction gains its rows' whole loss, which is far more than this.
        least_gain = 1e-4 * _FLAT / _MARGIN * self._usual * self._weights.mean()
        for _ in range(_MOST_STEPS):
            point, (values, axes, flat) = objective.at(self.centred), self._spectrum()
            slopes, moves = axes @ point.grad, np.abs(values) > flat / _MARGIN
            step = -(slopes[moves] / np.abs(values[moves])) @ axes[moves]
            if -step @ point.grad <= least_gain:
                self._divide()
                is_level = slopes[~moves] ** 2 <= (_MARGIN * flat) ** 2 * self._weights.sum()
                return bool(values.min() > -flat and is_level.all())
            trials = (
                self.centred + (step / 2**k).astype(point.grad.dtype) for k in range(_HALVINGS)
            )
            better = (p for p in trials if objective.at(p).value <= point.value + point.rounding)
            if (params := next(better, None)) is None:
                break
            self.centred = params
        return False

    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, Any]:
        """The Hessian's eigenvalues and directions, and the curvature that counts as none."""
        basis = self._basis
        values, vectors = np.linalg.eigh(
            np.nan_to_num(basis @ self.objective.hessian(self.centred) @ basis.T)
        )
        rounding = 10 * _MARGIN * np.finfo(self.centred.dtype).eps * np.abs(values).max()
        return values, vectors.T @ basis, max(_FLAT * self._usual, rounding)

    def _divide(self) -> None:
        values, axes, flat = self._spectrum()
        curved, sizes = values > flat, np.linalg.norm(self.users_rows(self._basis), axis=0)
        self.root = (axes[curved] / np.sqrt(values[curved, None])).astype(self.centred.dtype)
        shares = self.users_rows(axes[~curved]) / np.where(sizes, sizes, 1)
        #: The directions that have run away, in the reported parameters. Each moves z by about 1.
        self.runaways = self.users_rows(axes[~curved]) * np.sqrt(self._weights.mean())
        #: The parameters that have no finite limit.
        self.infinite = np.linalg.norm(shares, axis=0) > _NEGLIGIBLE_SHARE
        self.unidentified = self.redundant | self.infinite
        runaways = np.linalg.matrix_rank(shares, _NEGLIGIBLE_SHARE) if len(shares) else 0
        shrunk = np.sum(self.root**2 @ self.objective.penalty())
        self.degrees_of_freedom = float(len(self.root) + runaways - shrunk)
