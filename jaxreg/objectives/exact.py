"""A linear model's gradient, summed in doubled precision.

Newton's steps converge to where the computed gradient vanishes, so an answer is as exact as that
is. Plain sums fall short for nearly dependent columns, or if some rows' terms dwarf the others'.
"""

from typing import Any

from jaxreg.matrices.base import Block
from jaxreg.matrices.sliced import Sliced
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.rows import MOST_CURVED_WIDTH, Rows, TracedLoss
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library
from jaxreg.runtime.doubled import Doubled


def exact_gradient(
    objective: RowObjective, arrangement: Arrangement, centred: bool, params: Any
) -> Any:
    xp, loss = library(), objective.loss
    columns, extra = arrangement.table(params).T, arrangement.extra(params)
    centre = xp.pad(objective.matrix.centre * centred, (0, int(arrangement.intercept)))
    level = Sliced.of(Block(centre[None], intercept=False), xp.ones(1, bool)).times(columns)

    def visit(block: Block, rows: Rows) -> tuple[Any, Any]:
        counted = rows.is_counted()
        sliced = Sliced.of(block, counted)
        z = sliced.times(columns).plus(level.times(-1.0))
        if rows.offsets is not None:
            z = z.plus(Doubled(rows.offsets.reshape(len(counted), -1)[:, : arrangement.outputs]))
        slopes = _slopes(loss, z, extra, Rows(rows.targets))
        slopes = Doubled(*(xp.where(counted[:, None], part, 0) for part in slopes))
        if rows.weights is not None:
            slopes = slopes.times(rows.weights[:, None])
        slopes = Doubled(slopes.high).plus(Doubled(slopes.low))
        of_outputs = Doubled(*(part[:, : arrangement.outputs] for part in slopes))
        sums = sliced.transposed_times(of_outputs)
        of_extras = slopes.rounded()[:, arrangement.outputs :].sum(axis=0)
        return xp.stack(sums), xp.stack([of_extras, 0 * of_extras])

    def combine(a: Any, b: Any) -> Any:
        return xp.stack(Doubled(*a).plus(Doubled(*b)))

    matrix = objective.matrix.uncentred()
    matrix = matrix if matrix.on_host else matrix.in_dense_blocks()
    sums, of_extras = matrix.total(visit, objective.rows, combine)
    total = Doubled(*sums).plus(Doubled(sums[0, -1], sums[1, -1]).times(-centre[:, None]))
    total = total.plus(Doubled(columns).times(arrangement.table(objective.penalty()).T))
    return arrangement.joined(total.rounded().T, of_extras.sum(axis=0))


def _slopes(loss: TracedLoss, z: Doubled, extra: Any, rows: Rows) -> Doubled:
    """A slope is exact at its anchor, and the curvature carries it the rest of the way."""
    count, outputs = z.high.shape
    is_wide = loss.width > MOST_CURVED_WIDTH
    # For a quadratic that holds from zero, where the slope of ½(z − y)² is not even rounded.
    anchor = 0 * z.high if loss.is_quadratic and not is_wide else z.rounded()
    predictors, rest = loss.predictors(anchor, extra), z.plus(Doubled(-anchor))
    terms = loss.terms(predictors, rows, curved=not is_wide)
    slopes = Doubled(terms.slopes.reshape(count, -1))
    if is_wide:
        change = loss.predictors(rest.rounded(), 0 * extra)
        return slopes.plus(Doubled(loss.bends(predictors, rows, change)))
    for k in range(outputs):
        moved = Doubled(rest.high[:, k : k + 1], rest.low[:, k : k + 1])
        slopes = slopes.plus(moved.times(terms.curvatures[:, k]))
    return slopes
