"""A line search on a linear model, with one pass over X for all its tries."""

from typing import Any

from jaxreg.matrices.base import Block
from jaxreg.matrices.passes import a_pass, a_pass_in_place
from jaxreg.objectives.point import Line, Point, Trial
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library


class PredictionLine(Line):
    """Predictions move linearly along a line, so after one pass a try costs O(n), not O(nd)."""

    def __init__(self, objective: RowObjective, start: Point, direction: Any) -> None:
        super().__init__(objective.at, start, direction)
        self.origin = self.origin._replace(point=None)
        self._objective, self._ray = objective, _ray(objective, start.params, direction)

    def at(self, length: Any) -> Trial:
        length = library().asarray(length, self.direction.dtype)[()]
        value, slope = _along(self._objective, *self._ray, length)
        params = self.start.params + length * self.direction
        pull = self._objective.penalty() * params
        return Trial(length, value + 0.5 * pull @ params, slope + pull @ self.direction, None)

    def passes(self, trial: Trial) -> Any:
        return 2


@a_pass_in_place
def _ray(objective: RowObjective, params: Any, direction: Any) -> tuple[Any, Any]:
    def visit(block: Block, rows: Rows) -> tuple[Any, Any]:
        return objective.predictors(block, rows, params), objective.predict(block, direction)[0]

    return objective.matrix.each_row(visit, objective.rows)


@a_pass
def _along(objective: RowObjective, z: Any, rate: Any, length: Any) -> tuple[Any, Any]:
    losses, slopes, _ = objective.loss.terms(z + length * rate, objective.rows)
    return losses.sum(), library().where(slopes == 0, 0, slopes * rate).sum()
