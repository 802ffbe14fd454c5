"""A small weighted sample of rows whose objective resembles the whole.

Rows are drawn in proportion to how unusual they are and weighted back, so rare columns and rare
classes are present, and the order of the rows does not matter.
"""

from typing import Any

import numpy as np

from jaxreg.matrices.base import Block
from jaxreg.matrices.drawing import drawn
from jaxreg.matrices.passes import a_pass_in_place
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rows import MOST_CURVED_WIDTH, Rows
from jaxreg.runtime.arrays import library, scattered

#: With fewer rows than this, a pass takes less time than drawing a sample would save.
LEAST_SAMPLED_ROWS = 20_000
# The mean of two squared projections exceeds this many times its own mean in one row of twenty.
_USUAL_DISTANCE = 3
# Enough to be drawn for certain. With more, a few rows could take all the draws.
_MOST_UNUSUAL = 1024


def sample_size(rows: int, columns: int, most_entries: float) -> int | None:
    """Enough rows for a good Hessian that costs a few passes; None if all would do as well."""
    # Its error is about √(columns / size), and it takes size·columns² multiplications.
    affordable = int(min(most_entries, 200 * rows)) // columns
    wanted = max(rows // 64, 150 * columns)
    size = min(wanted, max(min(affordable, rows // 8), 10 * columns), rows // 4)
    return size if size >= 8 * columns and rows >= LEAST_SAMPLED_ROWS and most_entries else None


def unusualness(objective: LinearObjective, start: Any, pilot: np.ndarray, targets: Any) -> Any:
    """How much each row stands out from some `pilot` rows, which have these `targets`.

    Also whether all of X is sure to be finite.
    """
    # A column that is constant in the pilot gets a huge factor: any other value is rare.
    spreads = np.sqrt(np.mean((pilot - objective.matrix.centre) ** 2, axis=0) * pilot.shape[1])
    factors = np.nan_to_num(1 / spreads, nan=1, posinf=1e15)
    # Two projections tell a row's distance from the centre well enough, at no cost beyond reading.
    projections = np.zeros((2, objective.matrix.columns), start.dtype)
    projections[:, : len(factors)] = factors * np.sign(scattered(projections[:, : len(factors)]))
    # Rows of a rare class stand out by their slope at the start.
    slopes = _slopes_at_zero(objective, start, targets)
    usual = slopes.mean(axis=0)
    surprise = abs(slopes - usual).mean(axis=0) + 1e-6 * abs(usual)
    per_surprise = np.where(surprise > 0, 1 / surprise, 0) / len(usual)
    total, unusual = _unusualness(objective, start, projections, usual, per_surprise)
    return unusual, bool(np.isfinite(np.asarray(total)))


def sample_of(objective: LinearObjective, unusual: Any, size: int) -> dict[str, Any]:
    """The `matrix` and `rows` of the sample's objective."""
    rows, row_work = objective.rows, min(objective.loss.width, MOST_CURVED_WIDTH) ** 2
    matrix, rows, counts = drawn(
        objective.matrix, rows, _chances(objective, unusual), size, row_work
    )
    weights = counts if rows.weights is None else counts * rows.weights
    return {"matrix": matrix, "rows": rows._replace(weights=weights)}


def _slopes_at_zero(objective: LinearObjective, start: Any, targets: Any) -> Any:
    xp, loss, outputs = library(), objective.loss, objective.arrangement.outputs
    z = xp.full((len(targets), outputs), 1e-30, start.dtype)
    slopes = loss.terms(
        loss.predictors(z, objective.arrangement.extra(start)), Rows(targets)
    ).slopes
    slopes = slopes.reshape(len(targets), -1)[:, :outputs]
    return xp.where(xp.isfinite(slopes), slopes, 0)


@a_pass_in_place
def _unusualness(
    objective: LinearObjective, start: Any, projections: Any, usual: Any, per_surprise: Any
) -> Any:
    def visit(block: Block, rows: Rows) -> Any:
        first, second = block.times(projections).T
        distance = (first**2 + second**2) / 2
        surprise = abs(_slopes_at_zero(objective, start, rows.targets) - usual) @ per_surprise
        unusual = library().maximum(distance - (_USUAL_DISTANCE - 1), 1) * (1 + surprise)
        return distance.sum(), library().fmin(unusual, _MOST_UNUSUAL)

    return objective.matrix.scan(visit, objective.rows)


@a_pass_in_place
def _chances(objective: LinearObjective, unusual: Any) -> Any:
    return objective.rows.weigh(unusual)
