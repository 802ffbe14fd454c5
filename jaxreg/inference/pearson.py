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


class Variance(NamedTuple):
    """How to find a slope's variance, which is the curvature where the target equals its mean."""

    #: Maps z to that mean.
    mean: Traced | None = None
    #: The loss, for such targets.
    loss: TracedLoss | None = None
    #: Failing a mean, two targets from which the variance follows.
    ends: Any = None

    @classmethod
    def of(cls, problem: Problem, loss: TracedLoss, dtype: np.dtype) -> "Variance":
        data, mean = problem.data, problem.loss.mean
        if loss.is_quadratic:
            return cls()
        if mean is not None and data.fields is None:
            z = shaped(() if data.outputs is None else (data.outputs,), dtype)
            traced = trace(functools.partial(_mean_of_one, mean), z)
            if traced.program.closed.out_avals[0].shape == (shape := data.y.shape[1:]):
                return cls(traced, problem.row_loss.traced(dtype, shaped((1, *shape), dtype)))
        targets = data.counted_targets()
        return cls(ends=[targets.min(axis=0), targets.max(axis=0)])

    def residuals(self, loss: TracedLoss, predictors: Any, y: Any) -> Any:
        """With a column for each output. NaN where the variance cannot be told."""
        slopes, variances = output_derivatives(loss, predictors, y)
        if self.mean is not None and self.loss is not None:
            z = predictors.reshape(len(y), -1)[:, : loss.outputs or 1]
            means = each_value(self.mean, z if loss.outputs else z[:, 0])
            variances = output_derivatives(self.loss, predictors, means)[1]
        elif self.ends is not None:
            variances = _expected_curvatures(loss, predictors, y, self.ends)
        return library().where(slopes == 0, 0, -slopes / variances**0.5)


def residual_sums(problem: Problem, objective: RowObjective, params: np.ndarray) -> Sums:
    has_dispersion = problem.loss.dispersion
    variance = Variance.of(problem, objective.loss, params.dtype) if has_dispersion else None
    return Sums(*to_host(_sums(objective, params, variance)))


def _mean_of_one(mean: Callable[[Any], Any], z: Any) -> Any:
    return mean(z[None])[0].astype(z.dtype)


def _expected_curvatures(loss: TracedLoss, predictors: Any, y: Any, ends: Any) -> Any:
    """The curvature at the target that makes the slope zero, or NaN if it cannot be told.

    In an exponential family the curvature is linear in the slope as the target varies. The two
    `ends` give that line, and the row's own target checks it.
    """

    xp = library()

    def everywhere(end: Any) -> Any:
        return xp.broadcast_to(xp.asarray(end, y.dtype), y.shape)

    (slope, curvature), (low_slope, low), (high_slope, high) = (
        output_derivatives(loss, predictors, targets) for targets in (y, *map(everywhere, ends))
    )
    rate = (high - low) / xp.where(high_slope == low_slope, 1, high_slope - low_slope)
    expected = low - rate * low_slope
    miss = abs(expected + rate * slope - curvature)
    is_linear = miss <= epsilon(miss) ** 0.5 * (abs(expected) + abs(curvature))
    return xp.where(is_linear, expected, xp.nan)


@a_pass
def _sums(objective: RowObjective, params: Any, variance: Variance | None) -> Any:
    xp, loss = library(), objective.loss

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        predictors = objective.predictors(block, rows, params)
        losses, products = loss.terms(predictors, Rows(rows.targets)).losses, xp.zeros((1, 1))
        if variance is not None:
            pearson = scaled(rows.is_counted(), variance.residuals(loss, predictors, rows.targets))
            products = rows.weigh(pearson).T @ pearson
        weight, total = (rows.weigh(a).sum(dtype=float) for a in (xp.ones_like(losses), losses))
        return rows.is_counted().sum(), weight, total, products

    return objective.matrix.total(visit, objective.rows)
