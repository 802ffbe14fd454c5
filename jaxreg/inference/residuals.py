"""Pearson's residuals: each row's slope, over its standard deviation under the model."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.inference.derivatives import (
    output_derivatives,
    scaled,
)
from jaxreg.matrices.base import Block
from jaxreg.matrices.partition import gathered
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows, TracedLoss
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library
from jaxreg.runtime.kernels import each_value
from jaxreg.runtime.precision import epsilon, to_host
from jaxreg.runtime.tracing import Traced, shaped, trace


class Sums(NamedTuple):
    """Over the rows, with their weights."""

    #: The number of rows that have any.
    rows: int
    weight: float
    loss: float
    #: Of Pearson's residuals, for each pair of outputs. NaN if the loss must declare its mean.
    products: np.ndarray


def residual_sums(problem: Problem, objective: RowObjective, params: np.ndarray) -> Sums:
    centre = _Centre.of(problem, objective) if problem.loss.dispersion else _Centre()
    return Sums(*to_host(_sums(objective, params, centre)))


def residuals(problem: Problem, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """z and Pearson's residuals, with a column for each output, of the rows that have weight."""
    objective = problem.objective(pad=True)
    counted = objective.rows.weights_on_host() > 0
    z, pearson = _by_row(objective, params, _Centre.of(problem, objective))
    return z[counted], pearson[counted]


class _Centre(NamedTuple):
    """How to find a slope's variance, which is the curvature where the target equals its mean."""

    #: Maps z to that mean; None if z is the mean.
    mean: Traced | None = None
    #: The loss, for such targets.
    loss: TracedLoss | None = None
    #: Failing a mean, two targets from which the variance follows.
    ends: Any = None

    @classmethod
    def of(cls, problem: Problem, objective: RowObjective) -> "_Centre":
        loss, rows, dtype = problem.loss, objective.rows, objective.l2.dtype
        z = shaped(() if problem.data.outputs is None else (problem.data.outputs,), dtype)
        has_variance = loss.dispersion or (loss.likelihood and loss.mean and not loss.classes)
        if not has_variance:
            return cls()
        if loss.mean is not None or objective.loss.is_quadratic:
            mean = loss.mean and trace(functools.partial(_mean_of_one, loss.mean), z)
            shape = mean.program.closed.out_avals[0].shape if mean else z.shape
            if shape == rows.targets.shape[1:]:
                return cls(mean, problem.row_loss.traced(dtype, shaped((1, *shape), dtype)))
        targets = gathered(rows.targets)[rows.weights_on_host() > 0]
        return cls(ends=[targets.min(axis=0), targets.max(axis=0)] if loss.dispersion else None)


def _mean_of_one(mean: Callable[[Any], Any], z: Any) -> Any:
    return mean(z[None])[0].astype(z.dtype)


def _expected_curvatures(objective: RowObjective, predictors: Any, y: Any, ends: Any) -> Any:
    """The curvature at the target that makes the slope zero, or NaN if it cannot be told.

    In an exponential family the curvature is linear in the slope as the target varies. The two
    `ends` give that line, and the row's own target checks it.
    """

    xp = library()

    def everywhere(end: Any) -> Any:
        return xp.broadcast_to(end, y.shape)

    (slope, curvature), (low_slope, low), (high_slope, high) = (
        output_derivatives(objective.loss, predictors, targets)
        for targets in (y, *map(everywhere, ends))
    )
    rate = (high - low) / xp.where(high_slope == low_slope, 1, high_slope - low_slope)
    expected = low - rate * low_slope
    miss = abs(expected + rate * slope - curvature)
    is_linear = miss <= epsilon(miss) ** 0.5 * (abs(expected) + abs(curvature))
    return xp.where(is_linear, expected, xp.nan)


def _row_parts(
    objective: RowObjective, params: Any, centre: _Centre, block: Block, rows: Rows
) -> tuple[Any, ...]:
    """The losses; z; and minus the slopes, over their standard deviations if those are known."""
    loss, outputs = objective.loss, objective.loss.outputs or 1
    predictors = objective.predictors(block, rows, params)
    losses, slopes, _ = loss.terms(predictors, Rows(rows.targets))
    z, pearson = (a.reshape(len(a), -1)[:, :outputs] for a in (predictors, -slopes))
    if centre.loss is not None:
        means = z if loss.outputs else z[:, 0]
        means = each_value(centre.mean, means) if centre.mean else means
        pearson /= output_derivatives(centre.loss, predictors, means)[1] ** 0.5
    elif centre.ends is not None:
        pearson /= _expected_curvatures(objective, predictors, rows.targets, centre.ends) ** 0.5
    return losses, z, pearson


@a_pass
def _sums(objective: RowObjective, params: Any, centre: _Centre) -> Any:
    xp = library()

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        losses, _, pearson = _row_parts(objective, params, centre, block, rows)
        pearson = scaled(rows.is_counted(), pearson)
        weight, loss = (rows.weigh(a).sum(dtype=float) for a in (xp.ones_like(losses), losses))
        return rows.is_counted().sum(), weight, loss, rows.weigh(pearson).T @ pearson

    return objective.matrix.total(visit, objective.rows)


@a_pass
def _by_row(objective: RowObjective, params: Any, centre: _Centre) -> Any:
    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        return _row_parts(objective, params, centre, block, rows)[1:]

    return objective.matrix.each_row(visit, objective.rows)


from jaxreg.inference.batches import Batches, BatchTerms as Terms  # noqa
from jaxreg.inference.scores import straight_shares  # noqa
