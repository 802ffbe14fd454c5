"""Passes over the fitted rows that inference needs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.losses import Loss
from jaxreg.matrices.base import Block
from jaxreg.matrices.partition import gathered
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.pinning import Pinned
from jaxreg.runtime.precision import to_host

Mean = Callable[[Any], Any] | None

_SCORES_AT_ONCE = 2**22
_CLUSTER_SUMS_AT_ONCE = 2**24


class Sums(NamedTuple):
    """Over the rows, with their weights."""

    weight: float
    loss: float
    #: Of Pearson's residuals, for each pair of outputs.
    products: np.ndarray


def residual_sums(loss: Loss, objective: RowObjective, params: np.ndarray) -> Sums:
    return Sums(*to_host(_sums(objective, params, _mean_of(loss))))


def residuals(
    loss: Loss, objective: RowObjective, params: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """z and Pearson's residuals, with a column for each output, of the rows that have weight."""
    counted = objective.rows.weights_on_host() > 0
    z, pearson = _by_row(objective, params, _mean_of(loss))
    return gathered(z)[counted], gathered(pearson)[counted]


def summed_constants(loss: Loss, rows: Rows, dispersion: float) -> float:
    """What the loss leaves out of the negative log-likelihood."""
    assert loss.constant is not None
    return float(_summed_constants(rows, np.float64(dispersion), Pinned(loss.constant)))


def score_products(objective: RowObjective, params: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Σ ssᵀ over the rows, where s is `root` times the gradient of a row's loss."""
    return np.asarray(_score_products(objective, params, root))


def cluster_products(
    objective: RowObjective, params: np.ndarray, root: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """The same over clusters. `clusters` numbers that of each row that has weight."""
    weights = objective.rows.weights_on_host()
    rows, total = np.flatnonzero(weights), np.zeros((len(root), len(root)))
    length = min(objective.row_count(), max(_SCORES_AT_ONCE // len(params), 64))
    at_once = min(max(_CLUSTER_SUMS_AT_ONCE // len(params), 1), clusters.max() + 1)
    groups, places = np.divmod(clusters, at_once)
    # Within a group of clusters the rows stay in order, which is how a file is read fastest.
    order = np.argsort(groups, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        sums = np.zeros((at_once, len(params)))
        for start in range(0, len(members), length):
            batch = members[start : start + length]
            scores = np.asarray(_scores(objective, params, np.resize(rows[batch], length)))
            np.add.at(sums, places[batch], scores[: len(batch)] * weights[rows[batch], None])
        sums = sums @ root.T
        total += sums.T @ sums
    return total


def _mean_of(loss: Loss) -> Mean:
    has_variance = loss.dispersion or (loss.likelihood and loss.mean and not loss.classes)
    return Pinned(loss.mean or _unchanged) if has_variance else None


def _unchanged(z: jax.Array) -> jax.Array:
    return z


def _row_parts(
    objective: RowObjective, params: jax.Array, mean: Mean, block: Block, rows: Rows
) -> tuple[jax.Array, ...]:
    """The losses; z; and minus the slopes, over their standard deviations if there is a `mean`."""
    loss, outputs = objective.loss, objective.loss.outputs or 1
    predictors = objective.predictors(block, rows, params)
    losses, slopes = loss.losses_and_slopes(predictors, rows.targets)
    z, pearson = (a.reshape(len(a), -1)[:, :outputs] for a in (predictors, -slopes))
    if mean is not None:
        # A slope's variance is the curvature where the target equals its mean.
        expected = loss.curvatures(predictors, mean(z if loss.outputs else z[:, 0]))
        pearson /= jnp.sqrt(jnp.diagonal(expected, 0, 1, 2)[:, :outputs])
    return losses, z, pearson


def _row_scores(objective: RowObjective, params: jax.Array, block: Block, rows: Rows) -> jax.Array:
    predictors = objective.predictors(block, rows, params)
    _, slopes = objective.loss.losses_and_slopes(predictors, rows.targets)
    return objective.row_gradients(block, params, slopes.reshape(len(slopes), -1))


def _weighted_products(rows: Rows, per_row: jax.Array) -> jax.Array:
    per_row = jnp.where(rows.is_counted()[:, None], per_row, 0).astype(float)
    return rows.weigh(per_row).T @ per_row


@functools.partial(compiled, static=("mean",))
def _sums(objective: RowObjective, params: jax.Array, mean: Mean) -> tuple[jax.Array, ...]:
    def visit(block: Block, rows: Rows) -> tuple[jax.Array, ...]:
        losses, _, pearson = _row_parts(objective, params, mean, block, rows)
        weight, loss = (rows.weigh(a).sum(dtype=float) for a in (jnp.ones_like(losses), losses))
        return weight, loss, _weighted_products(rows, pearson)

    return objective.matrix.total(visit, objective.rows)


@functools.partial(compiled, static=("mean",))
def _by_row(objective: RowObjective, params: jax.Array, mean: Mean) -> Any:
    return objective.matrix.each_row(
        lambda block, rows: _row_parts(objective, params, mean, block, rows)[1:], objective.rows
    )


@functools.partial(compiled, static=("constant",))
def _summed_constants(rows: Rows, dispersion: jax.Array, constant: Callable[..., Any]) -> jax.Array:
    targets = rows.targets.astype(float)
    return rows.weigh(constant(targets, dispersion) + jnp.zeros_like(targets)).sum()


@compiled
def _score_products(objective: RowObjective, params: jax.Array, root: jax.Array) -> jax.Array:
    def visit(block: Block, rows: Rows) -> jax.Array:
        return _weighted_products(rows, _row_scores(objective, params, block, rows) @ root.T)

    return objective.matrix.in_dense_blocks().total(visit, objective.rows)


@compiled
def _scores(objective: RowObjective, params: jax.Array, picks: jax.Array) -> jax.Array:
    batch = objective.on_rows(picks)
    return batch.matrix.each_row(functools.partial(_row_scores, batch, params), batch.rows)
