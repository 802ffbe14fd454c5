"""Passes over the fitted rows that inference needs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg.losses import Loss
from jaxreg.matrices.base import Block
from jaxreg.matrices.partition import gathered
from jaxreg.matrices.passes import a_pass
from jaxreg.models.weighting import Weighting
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows, TracedLoss
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library
from jaxreg.runtime.kernels import each_value
from jaxreg.runtime.precision import epsilon, to_host
from jaxreg.runtime.tracing import Traced, shaped, trace

_ENTRIES_AT_ONCE = 2**20
_CLUSTER_SUMS_AT_ONCE = 2**24


class Sums(NamedTuple):
    """Over the rows, with their weights."""

    #: The number of rows that have any.
    rows: int
    weight: float
    loss: float
    #: Of Pearson's residuals, for each pair of outputs. NaN if the loss must declare its mean.
    products: np.ndarray


class Terms(NamedTuple):
    """Some rows, without their weights. After the rows comes an axis over a predictor's entries."""

    #: The change in the predictor along each direction of a basis.
    jacobians: np.ndarray
    predictors: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray


class Batches:
    """The rows that have weight, numbered from 0, to be read a few at a time in any order."""

    #: Whether `terms` has other curvatures than a pass over the objective would find.
    is_smoothed = False

    def __init__(self, objective: RowObjective, params: np.ndarray, basis: np.ndarray) -> None:
        self.objective, self.params, self.basis = objective, params, basis
        entries = len(params) * objective.loss.width
        self.length = min(objective.row_count(), max(_ENTRIES_AT_ONCE // entries, 16))

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return self.objective.rows.weights_on_host()[self._places].astype(float)

    @property
    def rows(self) -> int:
        return len(self._places)

    def split(self, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        rows = np.arange(self.rows) if rows is None else rows
        return (rows[start : start + self.length] for start in range(0, len(rows), self.length))

    def terms(self, rows: np.ndarray) -> Terms:
        found = _terms(self.objective, self.params, self.basis, self._picks(rows))
        return Terms(*(np.asarray(part, float)[: len(rows)] for part in found))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The gradient of each row's loss."""
        return np.asarray(_scores(self.objective, self.params, self._picks(rows)))[: len(rows)]

    def slopes_at(self, rows: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        filled = np.resize(predictors, (self.length, predictors.shape[1])).astype(self.params.dtype)
        return np.asarray(_slopes_at(self.objective, filled, self._picks(rows)), float)[: len(rows)]

    @functools.cached_property
    def _places(self) -> np.ndarray:
        return np.flatnonzero(self.objective.rows.weights_on_host())

    def _picks(self, rows: np.ndarray) -> np.ndarray:
        """Every batch has one length, so that one program serves."""
        return np.pad(self._places[rows], (0, self.length - len(rows)), mode="edge")


def residual_sums(problem: Problem, objective: RowObjective, params: np.ndarray) -> Sums:
    centre = _Centre.of(problem, objective) if problem.loss.dispersion else _Centre()
    return Sums(*to_host(_sums(objective, params, centre)))


def residuals(problem: Problem, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """z and Pearson's residuals, with a column for each output, of the rows that have weight."""
    objective = problem.objective(pad=True)
    counted = objective.rows.weights_on_host() > 0
    z, pearson = _by_row(objective, params, _Centre.of(problem, objective))
    return z[counted], pearson[counted]


def summed_constants(
    loss: Loss, objective: RowObjective, dispersion: float, are_counts: bool
) -> float:
    """What the loss leaves out of the negative log-likelihood."""
    constant, form = loss.constant, "repeated"
    if not are_counts and (loss.dispersion or loss.pooled_constant):
        constant, form = (
            (constant, "precise") if loss.dispersion else (loss.pooled_constant, "pooled")
        )
    number = shaped((), np.dtype(float))
    of_row = trace(functools.partial(_constant, constant, form), number, number, number)
    return float(_summed_constants(objective, of_row, np.float64(dispersion)))


def straight_shares(objective: RowObjective, params: np.ndarray, below: float) -> np.ndarray:
    """Each output's share of squared slopes in rows `below` this much of the usual curvature."""
    return np.asarray(_straight_shares(objective, params, below))


def score_products(
    objective: RowObjective, params: np.ndarray, root: np.ndarray, are_counts: bool
) -> np.ndarray:
    """Σ ssᵀ over the observations, where s is `root` times the gradient of one's weighted loss."""
    return np.asarray(_score_products(objective, params, root, are_counts))


def leveraged_products(
    objective: RowObjective,
    params: np.ndarray,
    root: np.ndarray,
    are_counts: bool,
    least_room: float,
    probe: np.ndarray,
    high: float,
) -> tuple[np.ndarray, np.ndarray, int]:
    """`score_products` for a scalar predictor, with each s divided by 1 − its leverage.

    Rows for which that is below `least_room` are left out. The second result is the part of
    `probe` that lies in the span of their gradients. The third counts leverages above `high`.
    """
    limits = least_room, probe, high
    return to_host(_leveraged_products(objective, params, root, are_counts, *limits))


def cluster_products(batches: Batches, clusters: np.ndarray) -> np.ndarray:
    """`score_products` over clusters. `clusters` numbers those of the rows that have weight."""
    root, size = batches.basis, len(batches.params)
    total = np.zeros((len(root), len(root)))
    at_once = min(max(_CLUSTER_SUMS_AT_ONCE // size, 1), clusters.max() + 1)
    groups, places = np.divmod(clusters, at_once)
    # Within a group of clusters the rows stay in order, which is how a file is read fastest.
    order = np.argsort(groups, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        sums = np.zeros((at_once, size))
        for rows in batches.split(members):
            np.add.at(sums, places[rows], batches.scores(rows) * batches.weights[rows, None])
        sums = sums @ root.T
        total += sums.T @ sums
    return total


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


def _constant(constant: Any, form: str, y: Any, weight: Any, dispersion: Any) -> Any:
    if form == "repeated":
        return jnp.where(weight > 0, weight * constant(y, dispersion), 0)
    return jnp.where(
        weight > 0, constant(y, weight if form == "pooled" else dispersion / weight), 0
    )


def _weighting(rows: Rows, are_counts: Any) -> Weighting:
    return Weighting(rows.weigh(library().ones(len(rows.targets))), are_counts)


def _derivatives(loss: TracedLoss, predictors: Any, y: Any) -> tuple[Any, Any]:
    """The slope and the curvature along each output."""
    outputs, (_, slopes, curvatures) = (
        loss.outputs or 1,
        loss.terms(predictors, Rows(y), curved=True),
    )
    return slopes.reshape(len(y), -1)[:, :outputs], curvatures.diagonal(0, 1, 2)[:, :outputs]


def _expected_curvatures(objective: RowObjective, predictors: Any, y: Any, ends: Any) -> Any:
    """The curvature at the target that makes the slope zero, or NaN if it cannot be told.

    In an exponential family the curvature is linear in the slope as the target varies. The two
    `ends` give that line, and the row's own target checks it.
    """

    xp = library()

    def everywhere(end: Any) -> Any:
        return xp.broadcast_to(end, y.shape)

    (slope, curvature), (low_slope, low), (high_slope, high) = (
        _derivatives(objective.loss, predictors, targets) for targets in (y, *map(everywhere, ends))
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
        pearson /= _derivatives(centre.loss, predictors, means)[1] ** 0.5
    elif centre.ends is not None:
        pearson /= _expected_curvatures(objective, predictors, rows.targets, centre.ends) ** 0.5
    return losses, z, pearson


def _row_scores(objective: RowObjective, params: Any, block: Block, rows: Rows) -> Any:
    predictors = objective.predictors(block, rows, params)
    slopes = objective.loss.terms(predictors, Rows(rows.targets)).slopes
    return objective.row_gradients(block, params, slopes.reshape(len(slopes), -1))


def _jacobians(objective: RowObjective, params: Any, basis: Any, block: Block) -> Any:
    xp = library()
    rows, width = len(block.stored), objective.loss.width
    if not isinstance(objective, LinearObjective):
        units = (xp.broadcast_to(unit, (rows, width)) for unit in np.eye(width, dtype=basis.dtype))
        return xp.stack([objective.row_gradients(block, params, u) @ basis.T for u in units], 1)
    arrangement = objective.arrangement
    tables = xp.swapaxes(arrangement.table(basis), 0, 1).reshape(-1, arrangement.columns)
    of_outputs = block.times(tables).reshape(rows, arrangement.outputs, len(basis))
    of_extras = xp.broadcast_to(arrangement.extra(basis).T, (rows, arrangement.extras, len(basis)))
    return xp.concatenate([of_outputs, of_extras], axis=1)


def _times(factors: Any, per_row: Any) -> Any:
    """A row whose factor is zero gives zero even if it overflows."""
    return library().where(factors[:, None] == 0, 0, factors[:, None] * per_row.astype(float))


@a_pass
def _sums(objective: RowObjective, params: Any, centre: _Centre) -> Any:
    xp = library()

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        losses, _, pearson = _row_parts(objective, params, centre, block, rows)
        pearson = _times(rows.is_counted(), pearson)
        weight, loss = (rows.weigh(a).sum(dtype=float) for a in (xp.ones_like(losses), losses))
        return rows.is_counted().sum(), weight, loss, rows.weigh(pearson).T @ pearson

    return objective.matrix.total(visit, objective.rows)


@a_pass
def _by_row(objective: RowObjective, params: Any, centre: _Centre) -> Any:
    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        return _row_parts(objective, params, centre, block, rows)[1:]

    return objective.matrix.each_row(visit, objective.rows)


@a_pass
def _summed_constants(objective: RowObjective, constant: Traced, dispersion: Any) -> Any:
    y, weights = objective.rows.targets.astype(float), _weighting(objective.rows, False).weights
    return each_value(constant, y, weights, library().broadcast_to(dispersion, y.shape)).sum()


@a_pass
def _straight_shares(objective: RowObjective, params: Any, below: Any) -> Any:
    def visit(block: Block, rows: Rows) -> tuple[Any, Any]:
        return _derivatives(objective.loss, objective.predictors(block, rows, params), rows.targets)

    def total(per_row: Any) -> Any:
        return objective.rows.weigh(per_row).sum(axis=0)

    slopes, curvatures = objective.matrix.each_row(visit, objective.rows)
    curvatures = abs(curvatures)
    is_straight = curvatures * total(curvatures) <= below * total(curvatures**2)
    return total(is_straight * slopes**2) / total(slopes**2)


@a_pass
def _score_products(objective: RowObjective, params: Any, root: Any, are_counts: bool) -> Any:
    def visit(block: Block, rows: Rows) -> Any:
        scores = _row_scores(objective, params, block, rows) @ root.T
        scores = _times(_weighting(rows, are_counts).of_scores, scores)
        return scores.T @ scores

    return objective.matrix.in_dense_blocks().total(visit, objective.rows)


@a_pass
def _leveraged_products(
    objective: RowObjective,
    params: Any,
    root: Any,
    are_counts: bool,
    least_room: Any,
    probe: Any,
    high: Any,
) -> tuple[Any, ...]:
    xp = library()

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        weighting = _weighting(rows, are_counts)
        predictors = objective.predictors(block, rows, params)
        slopes, curvatures = _derivatives(objective.loss, predictors, rows.targets)
        slopes = _times(weighting.of_scores, slopes)
        curvatures = _times(weighting.of_curvatures, curvatures)
        changes = _times(rows.is_counted(), _jacobians(objective, params, root, block)[:, 0])
        room = 1 - curvatures * xp.sum(changes**2, axis=1, keepdims=True)
        is_alone = abs(room) < least_room
        scores = changes * xp.where(is_alone, 0, slopes / xp.where(is_alone, 1, room))
        alone = xp.where(is_alone, curvatures, 0)[:, 0] * (changes @ probe)
        return scores.T @ scores, alone @ changes, xp.sum(1 - room > high)

    return objective.matrix.in_dense_blocks().total(visit, objective.rows)


@a_pass
def _scores(objective: RowObjective, params: Any, picks: Any) -> Any:
    batch = objective.on_rows(picks)
    return batch.matrix.each_row(functools.partial(_row_scores, batch, params), batch.rows)


@a_pass
def _terms(objective: RowObjective, params: Any, basis: Any, picks: Any) -> Any:
    batch, loss = objective.on_rows(picks), objective.loss

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        predictors = batch.predictors(block, rows, params)
        _, slopes, curvatures = loss.terms(predictors, Rows(rows.targets), curved=True)
        return (
            _jacobians(batch, params, basis, block),
            *(part.reshape(-1, loss.width) for part in (predictors, slopes)),
            curvatures,
        )

    return batch.matrix.each_row(visit, batch.rows)


@a_pass
def _slopes_at(objective: RowObjective, predictors: Any, picks: Any) -> Any:
    loss, targets = objective.loss, objective.rows.targets[picks]
    slopes = loss.terms(predictors[:, 0] if loss.is_scalar else predictors, Rows(targets)).slopes
    return slopes.reshape(predictors.shape)
