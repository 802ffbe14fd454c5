"""On many rows, only those near a kink need take part (Portnoy and Koenker, 1997).

A sample's minimum tells on which side of its kinks nearly every row will end. If the loss is
straight there, such rows add up to one linear function. That is nowhere above their convex losses,
so if none of them has changed its slope at the smaller problem's minimum, that is the whole one's.
"""

import itertools
from typing import Any

import jax
import numpy as np

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.drawing import taken
from jaxreg.objectives.linear import LinearObjective
from jaxreg.solving.kinks.interior import InteriorPoint
from jaxreg.solving.kinks.locating import located
from jaxreg.solving.kinks.split import Split
from jaxreg.solving.linear.stages import Journal
from jaxreg.solving.progress import RUNNING
from jaxreg.solving.result import Status

# The band is this many of the sample's standard errors wide, so a row outside seldom crosses.
_STANDARD_ERRORS = 9
# The band is a copy of its rows.
_MOST_ENTRIES = 2**25
# A band that takes more steps than this is too narrow to hold the minimum.
_MOST_STEPS, _ROUNDS = 60, 3


def by_band(
    whole: Split, sample: LinearObjective, start: np.ndarray, journal: Journal
) -> np.ndarray | None:
    """The minimum; or None if this way does not find it, or would save little."""
    objective, matrix = whole.objective, whole.objective.matrix
    if (params := _rough_minimum(sample, whole, start)) is None:
        return None
    z = whole.predictors(params)
    losses, slopes, curvatures = objective.loss.terms(z, whole.rows)
    # For a quantile, the last factor is √(q(1 − q)).
    error = np.sqrt(matrix.columns / sample.matrix.rows)
    error *= np.linalg.norm(slopes) / np.linalg.norm(whole.kinks.jumps.max(axis=0))
    count = int(max(_STANDARD_ERRORS * error * len(z), 30 * matrix.columns))
    if curvatures.any() or count > min(len(z) / 2, _MOST_ENTRIES / matrix.columns):
        return None
    distances = abs(z - whole.kinks.places).min(axis=0) / _uncertainty(matrix, sample)
    for _ in range(_ROUNDS):
        picks = np.sort(np.argpartition(distances, count)[:count])
        is_far = np.ones(len(z), bool)
        is_far[picks] = False
        part = objective.replace(
            matrix=taken(matrix, picks),
            rows=jax.tree.map(lambda all: all[picks], whole.rows),  # noqa: B023
        )
        tilt = whole.summed(is_far * slopes)
        level = losses @ is_far - tilt @ params
        band = Split(part, whole.kinks.on_rows(picks), whole.nonsmooth, tilt, level)
        path = InteriorPoint(band, params)
        last = journal.follow(part, path.strides(journal.limits.tol), _MOST_STEPS)
        if last.status == Status.CONVERGED:
            now = objective.loss.terms(whole.predictors(path.params), whole.rows).slopes
            if not (crossed := is_far & (now != slopes)).any():
                return path.params
            distances[crossed] = 0
        if journal.is_spent or (count := 3 * count // 2) > len(z) / 2:
            break
    return None


def _rough_minimum(sample: LinearObjective, whole: Split, start: np.ndarray) -> np.ndarray | None:
    kinks = located(sample.loss, sample.rows)
    if not kinks.jumps.any():
        return None
    path = InteriorPoint(Split(sample, kinks, whole.nonsmooth), start)
    # The sample's own error costs about a row's share of the value for each parameter.
    strides = path.strides(0.0, rough=0.1 * len(start) / sample.matrix.rows)
    for stride in itertools.islice(strides, _MOST_STEPS):
        if stride.status != RUNNING:
            return whole.nonsmooth.clip(path.params) if stride.status == Status.STOPPED else None
    return None


def _uncertainty(matrix: DesignMatrix, sample: LinearObjective) -> np.ndarray:
    """In proportion to the error that the sample leaves in each row's z."""
    gram = sample.matrix.total(lambda block, weights: block.gram(weights), sample.rows.weights)
    scale = np.sqrt(gram.diagonal()) + (gram.diagonal() == 0)
    # The ridge lets a row stand out, finitely, in a direction that the sample lacks.
    root = np.linalg.cholesky(gram / scale / scale[:, None] + 1e-10 * np.eye(len(gram)))
    return _lengths(matrix, np.linalg.inv(root) / scale) + np.finfo(float).tiny


def _lengths(matrix: DesignMatrix, basis: Any) -> Any:
    def visit(block: Block, _: None) -> Any:
        return np.sqrt(np.vecdot(whitened := block.times(basis), whitened))

    return matrix.each_row(visit)
