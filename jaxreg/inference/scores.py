"""Sums over the rows' gradients, which robust covariances are made of."""

from typing import Any

import numpy as np

from jaxreg.inference.batches import Batches
from jaxreg.inference.derivatives import (
    output_derivatives,
    row_jacobians,
    row_scores,
    scaled,
    weighting_of,
)
from jaxreg.matrices.base import Block
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library
from jaxreg.runtime.precision import to_host

_CLUSTER_SUMS_AT_ONCE = 2**24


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


@a_pass
def straight_shares(objective: RowObjective, params: Any, below: Any) -> Any:
    """Each output's share of squared slopes in rows `below` this much of the usual curvature."""

    def visit(block: Block, rows: Rows) -> tuple[Any, Any]:
        return output_derivatives(
            objective.loss, objective.predictors(block, rows, params), rows.targets
        )

    def total(per_row: Any) -> Any:
        return objective.rows.weigh(per_row).sum(axis=0)

    slopes, curvatures = objective.matrix.each_row(visit, objective.rows)
    curvatures = abs(curvatures)
    isstraight = curvatures * total(curvatures) <= below * total(curvatures**2)
    return total(isstraight * slopes**2) / total(slopes**2)


@a_pass
def _score_products(objective: RowObjective, params: Any, root: Any, are_counts: bool) -> Any:
    def visit(block: Block, rows: Rows) -> Any:
        scores = row_scores(objective, params, block, rows) @ root.T
        scores = scaled(weighting_of(rows, are_counts).of_scores, scores)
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
        weighting = weighting_of(rows, are_counts)
        predictors = objective.predictors(block, rows, params)
        slopes, curvatures = output_derivatives(objective.loss, predictors, rows.targets)
        slopes = scaled(weighting.of_scores, slopes)
        curvatures = scaled(weighting.of_curvatures, curvatures)
        changes = scaled(rows.is_counted(), row_jacobians(objective, params, root, block)[:, 0])
        room = 1 - curvatures * xp.sum(changes**2, axis=1, keepdims=True)
        is_alone = abs(room) < least_room
        scores = changes * xp.where(is_alone, 0, slopes / xp.where(is_alone, 1, room))
        alone = xp.where(is_alone, curvatures, 0)[:, 0] * (changes @ probe)
        return scores.T @ scores, alone @ changes, xp.sum(1 - room > high)

    return objective.matrix.in_dense_blocks().total(visit, objective.rows)
