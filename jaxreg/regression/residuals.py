"""Passes over the fitted rows that inference needs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.losses import Loss
from jaxreg.matrices.base import Block
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.pinning import Pinned

_SCORES_AT_ONCE = 2**20


class Residuals(NamedTuple):
    """For each row that has weight. `z` and `pearson` have a column for each output."""

    targets: np.ndarray
    weights: np.ndarray
    losses: np.ndarray
    z: np.ndarray
    #: Minus the slope: for a likelihood that declares a mean, over its standard deviation.
    pearson: np.ndarray

    @classmethod
    def of(cls, loss: Loss, objective: RowObjective, params: np.ndarray) -> "Residuals":
        has_variance = loss.dispersion or (loss.likelihood and loss.mean and not loss.classes)
        mean = Pinned(loss.mean or _unchanged) if has_variance else None
        weights = objective.rows.weights_on_host()
        columns = objective.rows.targets, weights, *_by_row(objective, params, mean)
        return cls(*(np.asarray(column)[weights > 0] for column in columns))


def _unchanged(z: jax.Array) -> jax.Array:
    return z


@functools.partial(compiled, static=("mean",))
def _by_row(objective: RowObjective, params: jax.Array, mean: Callable[[Any], Any] | None) -> Any:
    loss, outputs = objective.loss, objective.loss.outputs or 1

    def visit(block: Block, rows: Rows) -> tuple[jax.Array, ...]:
        predictors = objective.predictors(block, rows, params)
        losses, slopes = loss.losses_and_slopes(predictors, rows.targets)
        z, residuals = (a.reshape(len(a), -1)[:, :outputs] for a in (predictors, -slopes))
        if mean is not None:
            # A slope's variance is the curvature where the target equals its mean.
            expected = loss.curvatures(predictors, mean(z if loss.outputs else z[:, 0]))
            residuals /= jnp.sqrt(jnp.diagonal(expected, 0, 1, 2)[:, :outputs])
        return losses, z, residuals

    return objective.matrix.each_row(visit, objective.rows)


def score_products(
    objective: RowObjective, params: np.ndarray, root: np.ndarray, clusters: np.ndarray | None
) -> np.ndarray:
    """Σ ssᵀ over the rows or `clusters`, where s is `root` times the gradient of their loss."""
    rows, weights = objective.row_count(), objective.rows.weights_on_host()
    length = min(rows, max(_SCORES_AT_ONCE // len(params), 64))
    # In order of cluster, only the last one of a batch can be unfinished.
    order = np.arange(rows) if clusters is None else np.argsort(clusters, kind="stable")
    total, unfinished = np.zeros((len(root), len(root))), np.zeros(len(root))
    for start in range(0, len(order), length):
        picks = order[start : start + length]
        scores = np.asarray(_scores(objective, params, np.resize(picks, length)))[: len(picks)]
        scores = np.where(weights[picks, None] > 0, scores, 0) @ root.T
        if clusters is None:
            scores *= np.sqrt(weights[picks, None])
        else:
            firsts = np.flatnonzero(np.diff(clusters[picks], prepend=-1))
            scores = np.add.reduceat(scores * weights[picks, None], firsts)
            scores[0] += unfinished
            following = clusters[order[start + length : start + length + 1]]
            goes_on = np.any(following == clusters[picks[-1]])
            scores, unfinished = (scores[:-1], scores[-1]) if goes_on else (scores, 0 * unfinished)
        total += scores.T @ scores
    return total


@compiled
def _scores(objective: RowObjective, params: jax.Array, picks: jax.Array) -> jax.Array:
    batch = objective.on_rows(picks)

    def visit(block: Block, rows: Rows) -> jax.Array:
        _, slopes = batch.loss.losses_and_slopes(
            batch.predictors(block, rows, params), rows.targets
        )
        return batch.row_gradients(block, params, slopes.reshape(len(picks), -1))

    return batch.matrix.each_row(visit, batch.rows)
