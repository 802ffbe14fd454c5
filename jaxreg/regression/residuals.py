"""Passes over the fitted rows that inference needs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.losses import Loss
from jaxreg.matrices.base import Block
from jaxreg.matrices.partition import gathered
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.regression.weighting import Weighting
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.pinning import Pinned
from jaxreg.runtime.precision import epsilon, to_host

#: Maps z to the target's mean; or gives two targets, from which a slope's variance follows.
Centre = tuple[Callable[[Any], Any] | None, Any]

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


def residual_sums(loss: Loss, objective: RowObjective, params: np.ndarray) -> Sums:
    return Sums(*to_host(_sums(objective, params, *_centre(loss, objective.rows))))


def residuals(
    loss: Loss, objective: RowObjective, params: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """z and Pearson's residuals, with a column for each output, of the rows that have weight."""
    counted = objective.rows.weights_on_host() > 0
    z, pearson = _by_row(objective, params, *_centre(loss, objective.rows))
    return gathered(z)[counted], gathered(pearson)[counted]


def summed_constants(loss: Loss, rows: Rows, dispersion: float, are_counts: bool) -> float:
    """What the loss leaves out of the negative log-likelihood."""
    constant, form = loss.constant, "repeated"
    if not are_counts and (loss.dispersion or loss.pooled_constant):
        constant, form = (
            (constant, "precise") if loss.dispersion else (loss.pooled_constant, "pooled")
        )
    assert constant is not None
    return float(_summed_constants(rows, np.float64(dispersion), Pinned(constant), form))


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


def _centre(loss: Loss, rows: Rows) -> Centre:
    if loss.mean is not None and (loss.dispersion or (loss.likelihood and not loss.classes)):
        return Pinned(loss.mean), None
    if not loss.dispersion:
        return None, None
    if loss.quadratic:
        return Pinned(_unchanged), None
    counted = rows.weights_on_host() > 0
    targets = jax.tree.map(lambda column: gathered(column)[counted], rows.targets)
    return None, [jax.tree.map(functools.partial(end, axis=0), targets) for end in (np.min, np.max)]


def _unchanged(z: jax.Array) -> jax.Array:
    return z


def _weighting(rows: Rows, are_counts: bool) -> Weighting:
    return Weighting(rows.weigh(jnp.ones(len(rows.is_counted()))), are_counts)


def _derivatives(objective: RowObjective, predictors: jax.Array, y: Any) -> tuple[Any, Any]:
    """The slope and the curvature along each output."""
    loss, outputs = objective.loss, objective.loss.outputs or 1
    slopes = loss.losses_and_slopes(predictors, y)[1].reshape(len(predictors), -1)
    return slopes[:, :outputs], jnp.diagonal(loss.curvatures(predictors, y), 0, 1, 2)[:, :outputs]


def _expected_curvatures(objective: RowObjective, predictors: jax.Array, y: Any, ends: Any) -> Any:
    """The curvature at the target that makes the slope zero, or NaN if it cannot be told.

    In an exponential family the curvature is linear in the slope as the target varies. The two
    `ends` give that line, and the row's own target checks it.
    """

    def everywhere(end: Any) -> Any:
        return jax.tree.map(lambda own, value: jnp.broadcast_to(value, own.shape), y, end)

    (slope, curvature), (low_slope, low), (high_slope, high) = (
        _derivatives(objective, predictors, targets) for targets in (y, *map(everywhere, ends))
    )
    rate = (high - low) / jnp.where(high_slope == low_slope, 1, high_slope - low_slope)
    expected = low - rate * low_slope
    miss = jnp.abs(expected + rate * slope - curvature)
    is_linear = miss <= epsilon(miss) ** 0.5 * (jnp.abs(expected) + jnp.abs(curvature))
    return jnp.where(is_linear, expected, jnp.nan)


def _row_parts(
    objective: RowObjective, params: jax.Array, centre: Centre, block: Block, rows: Rows
) -> tuple[jax.Array, ...]:
    """The losses; z; and minus the slopes, over their standard deviations if those are known."""
    loss, outputs, (mean, ends) = objective.loss, objective.loss.outputs or 1, centre
    predictors = objective.predictors(block, rows, params)
    losses, slopes = loss.losses_and_slopes(predictors, rows.targets)
    z, pearson = (a.reshape(len(a), -1)[:, :outputs] for a in (predictors, -slopes))
    # A slope's variance is the curvature where the target equals its mean.
    if mean is not None:
        means = mean(z if loss.outputs else z[:, 0])
        pearson /= jnp.sqrt(_derivatives(objective, predictors, means)[1])
    elif ends is not None:
        pearson /= jnp.sqrt(_expected_curvatures(objective, predictors, rows.targets, ends))
    return losses, z, pearson


def _row_scores(objective: RowObjective, params: jax.Array, block: Block, rows: Rows) -> jax.Array:
    predictors = objective.predictors(block, rows, params)
    _, slopes = objective.loss.losses_and_slopes(predictors, rows.targets)
    return objective.row_gradients(block, params, slopes.reshape(len(slopes), -1))


def _jacobians(objective: RowObjective, params: jax.Array, basis: jax.Array, block: Block) -> Any:
    rows, width = len(block.features), objective.loss.width
    if not isinstance(objective, LinearObjective):
        units = (jnp.broadcast_to(unit, (rows, width)) for unit in np.eye(width, dtype=basis.dtype))
        return jnp.stack([objective.row_gradients(block, params, u) @ basis.T for u in units], 1)
    arrangement = objective.arrangement
    tables = jnp.swapaxes(arrangement.table(basis), 0, 1).reshape(-1, arrangement.columns)
    of_outputs = block.times(tables).reshape(rows, arrangement.outputs, len(basis))
    of_extras = jnp.broadcast_to(arrangement.extra(basis).T, (rows, arrangement.extras, len(basis)))
    return jnp.concatenate([of_outputs, of_extras], axis=1)


def _times(factors: jax.Array, per_row: jax.Array) -> jax.Array:
    """A row whose factor is zero gives zero even if it overflows."""
    return jnp.where(factors[:, None] == 0, 0, factors[:, None] * per_row.astype(float))


@functools.partial(compiled, static=("mean",))
def _sums(objective: RowObjective, params: jax.Array, mean: Any, ends: Any) -> Any:
    def visit(block: Block, rows: Rows) -> tuple[jax.Array, ...]:
        losses, _, pearson = _row_parts(objective, params, (mean, ends), block, rows)
        pearson = _times(rows.is_counted(), pearson)
        weight, loss = (rows.weigh(a).sum(dtype=float) for a in (jnp.ones_like(losses), losses))
        return rows.is_counted().sum(), weight, loss, rows.weigh(pearson).T @ pearson

    return objective.matrix.total(visit, objective.rows)


@functools.partial(compiled, static=("mean",))
def _by_row(objective: RowObjective, params: jax.Array, mean: Any, ends: Any) -> Any:
    def visit(block: Block, rows: Rows) -> tuple[jax.Array, ...]:
        return _row_parts(objective, params, (mean, ends), block, rows)[1:]

    return objective.matrix.each_row(visit, objective.rows)


@functools.partial(compiled, static=("constant", "form"))
def _summed_constants(rows: Rows, dispersion: jax.Array, constant: Any, form: str) -> jax.Array:
    y, weights = rows.targets.astype(float), _weighting(rows, False).weights
    if form == "repeated":
        terms = weights * constant(y, dispersion)
    else:
        terms = constant(y, weights if form == "pooled" else dispersion / weights)
    return jnp.where(weights > 0, terms, 0).sum()


@compiled
def _straight_shares(objective: RowObjective, params: jax.Array, below: jax.Array) -> jax.Array:
    def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
        return _derivatives(objective, objective.predictors(block, rows, params), rows.targets)

    def total(per_row: jax.Array) -> jax.Array:
        return objective.rows.weigh(per_row).sum(axis=0)

    slopes, curvatures = objective.matrix.each_row(visit, objective.rows)
    curvatures = jnp.abs(curvatures)
    is_straight = curvatures * total(curvatures) <= below * total(curvatures**2)
    return total(is_straight * slopes**2) / total(slopes**2)


@functools.partial(compiled, static=("are_counts",))
def _score_products(
    objective: RowObjective, params: jax.Array, root: jax.Array, are_counts: bool
) -> jax.Array:
    def visit(block: Block, rows: Rows) -> jax.Array:
        scores = _row_scores(objective, params, block, rows) @ root.T
        scores = _times(_weighting(rows, are_counts).of_scores, scores)
        return scores.T @ scores

    return objective.matrix.in_dense_blocks().total(visit, objective.rows)


@functools.partial(compiled, static=("are_counts",))
def _leveraged_products(
    objective: RowObjective,
    params: jax.Array,
    root: jax.Array,
    are_counts: bool,
    least_room: jax.Array,
    probe: jax.Array,
    high: jax.Array,
) -> tuple[jax.Array, ...]:
    def visit(block: Block, rows: Rows) -> tuple[jax.Array, ...]:
        weighting = _weighting(rows, are_counts)
        predictors = objective.predictors(block, rows, params)
        slopes, curvatures = _derivatives(objective, predictors, rows.targets)
        slopes = _times(weighting.of_scores, slopes)
        curvatures = _times(weighting.of_curvatures, curvatures)
        changes = _times(rows.is_counted(), _jacobians(objective, params, root, block)[:, 0])
        room = 1 - curvatures * jnp.sum(changes**2, axis=1, keepdims=True)
        is_alone = jnp.abs(room) < least_room
        scores = changes * jnp.where(is_alone, 0, slopes / jnp.where(is_alone, 1, room))
        alone = jnp.where(is_alone, curvatures, 0)[:, 0] * (changes @ probe)
        return scores.T @ scores, alone @ changes, jnp.sum(1 - room > high)

    return objective.matrix.in_dense_blocks().total(visit, objective.rows)


@compiled
def _scores(objective: RowObjective, params: jax.Array, picks: jax.Array) -> jax.Array:
    batch = objective.on_rows(picks)
    return batch.matrix.each_row(functools.partial(_row_scores, batch, params), batch.rows)


@compiled
def _terms(objective: RowObjective, params: jax.Array, basis: jax.Array, picks: jax.Array) -> Any:
    batch, loss = objective.on_rows(picks), objective.loss

    def visit(block: Block, rows: Rows) -> tuple[jax.Array, ...]:
        predictors = batch.predictors(block, rows, params)
        _, slopes = loss.losses_and_slopes(predictors, rows.targets)
        return (
            _jacobians(batch, params, basis, block),
            *(part.reshape(-1, loss.width) for part in (predictors, slopes)),
            loss.curvatures(predictors, rows.targets),
        )

    return batch.matrix.each_row(visit, batch.rows)


@compiled
def _slopes_at(objective: RowObjective, predictors: jax.Array, picks: jax.Array) -> jax.Array:
    loss, targets = objective.loss, jax.tree.map(lambda y: y[picks], objective.rows.targets)
    _, slopes = loss.losses_and_slopes(predictors[:, 0] if loss.is_scalar else predictors, targets)
    return slopes.reshape(predictors.shape)
