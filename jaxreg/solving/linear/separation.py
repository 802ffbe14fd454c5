"""Finding out that a linear model has no finite minimum, and which columns are to blame.

Some rows' losses fall for ever as z goes to +∞, or to −∞: those of a label in logistic regression,
or of a zero count. If a direction moves only such rows, each its own way, no minimum is finite.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.matrices.base import Block
from jaxreg.matrices.partition import gathered
from jaxreg.matrices.passes import a_pass, a_pass_in_place
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows
from jaxreg.runtime.arrays import library, stacked_map
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.convergence import Verdict
from jaxreg.solving.result import Result, Status
from jaxreg.solving.task import Task
from jaxreg.wording import words

# The first four are near enough that even a naive formula for the loss neither overflows nor rounds
# to a constant. The others show a loss that turns up late, as for a target in huge or tiny units.
_DISTANCES = (0.5, 5.0, 60.0, 80.0, 300.0, 700.0)
_LISTED_COLUMNS = 10
# A run that converges sooner than this has not been running away to infinity.
_SUSPICIOUS_STEPS = 20
_FAR_EXTRA = 10
# A move the wrong way may be rounding, if it is this many times smaller than one the right way.
_DWARFING = 100


def diagnose(task: Task, params: Any, verdict: Verdict | None, result: Result) -> Result:
    """`result`, with the status `NO_FINITE_MINIMUM` if the data shows that there is none.

    `params` is where the run ended, as the task's objective has them.
    """
    assert task.problem is not None
    if result.status in (Status.STOPPED, Status.NOT_FINITE) or task.smooth.is_quadratic:
        return result
    # One long step can take a row's loss to where it underflows, and then all is flat.
    is_flat = verdict is not None and np.any(verdict.newton.flat)
    if result.converged and 0 < result.steps < _SUSPICIOUS_STEPS and not is_flat:
        return result
    is_held = task.problem.l2 > 0 and not task.problem.free_columns().any()
    if is_held and _holds_intercepts(task.problem):
        return result
    found = () if verdict is None else (verdict.newton.step, verdict.newton.flat)
    message = _Inquiry(
        task, np.vstack([params, *(a for a in found if a is not None)])
    ).explanation()
    if message is None and not result.converged:
        message = _runaway_extra(task, result)
    if message is None:
        return result
    return dataclasses.replace(result, status=Status.NO_FINITE_MINIMUM, message=message)


def _holds_intercepts(problem: Problem) -> bool:
    """Whether the rows pull every intercept both ways. Under `l2` nothing else can run away."""
    if problem.row_loss.extra is not None or problem.data.y.ndim > 1:
        return False
    values = np.unique(problem.data.counted_targets())
    if problem.data.outputs is None:
        return len(values) > 1
    return np.array_equal(values, np.arange(problem.data.outputs))


def _runaway_extra(task: Task, result: Result) -> str | None:
    """A message if an extra parameter has gone far, and further on the loss is no higher."""
    assert task.problem is not None
    problem, layout = task.problem, task.problem.row_loss.extra
    if layout is None or task.bounded:
        return None
    for index, name in enumerate(layout.names("extra"), problem.size - layout.size):
        travelled = result.params[index] - task.start[index]
        further = result.params + travelled * (np.arange(problem.size) == index)
        slack = np.finfo(further.dtype).eps ** 0.8 * abs(result.value)
        if abs(travelled) > _FAR_EXTRA and problem.value(further) <= result.value + slack:
            return (
                f"No finite minimum: the loss keeps falling as {name} goes to "
                f"{'+' if travelled > 0 else '−'}∞. The data suits a simpler loss, without it."
            )
    return None


class _Inquiry:
    """Tries the intercepts, then each column alone, then the `suspects`, of which the first is
    the point reached."""

    def __init__(self, task: Task, suspects: np.ndarray) -> None:
        assert task.problem is not None
        assert isinstance(task.smooth, LinearObjective)
        self.problem, self.arrangement = task.problem, task.smooth.arrangement
        self.objective = task.smooth.replace(centred=True, null_space=None, exact=False)
        if not task.smooth.centred:
            suspects = self.objective.centring.centred_params(suspects)
        self.suspects = self.arrangement.table(suspects)
        self.ways = _ways_down(self.objective, self.arrangement.extra(suspects[0]))
        # A penalty or a bound closes a parameter's way up, or down.
        penalised = self.objective.penalised() & (self.problem.l2 > 0 or self.problem.l1 > 0)
        _, lower, upper = task.nonsmooth or (None, -np.inf, np.inf)
        self.may_rise = self.arrangement.table(~penalised & np.isinf(upper))
        self.may_fall = self.arrangement.table(~penalised & np.isinf(lower))

    def explanation(self) -> str | None:
        least, most = _extremes(self.objective, self.ways)
        if not (least.any() or most.any()):
            return None
        rises, falls, features = least > 0, most < 0, self.arrangement.features
        if self.may_rise[rises, features:].any() or self.may_fall[falls, features:].any():
            lack = "has only one class" if len(rises) == 1 else f"lacks class {falls.argmax()}"
            return (
                f"No finite minimum: {words().target} {lack} (every row's loss falls as the "
                "intercept moves the same way)."
            )
        guilty = self._columns() if (self.may_rise | self.may_fall)[:, :features].any() else []
        if not len(guilty):
            return None
        columns = self.problem.data.columns
        names = [repr(columns[j]) if columns else str(j) for j in guilty[:_LISTED_COLUMNS]]
        more = f" and {len(guilty) - len(names)} more" if len(guilty) > len(names) else ""
        subject = "column {} separates" if len(guilty) == 1 else "columns {} separate"
        return (
            f"No finite minimum: {subject.format(', '.join(names) + more)} the targets, wholly or "
            "in part, so the loss falls for ever as the coefficients grow. Add a penalty, such as "
            f"{words().option('l2', 1)}."
        )

    def _columns(self) -> Any:
        features = self.arrangement.features
        rising, falling, spread = _single_columns(self.objective, self.ways)
        alone = (rising & self.may_rise[:, :features]) | (falling & self.may_fall[:, :features])
        if alone.any() and (self.may_rise & self.may_fall)[:, features:].all():
            return np.flatnonzero(alone.any(axis=0))
        sizes = np.pad(spread, (0, self.arrangement.intercept), constant_values=1)
        for suspect in self.suspects[np.isfinite(self.suspects).all(axis=(1, 2))]:
            if self.objective.ignores_shifts:
                suspect = suspect - np.sort(suspect, axis=0)[len(suspect) // 2]
            effects = np.abs(suspect) * sizes * np.where(suspect > 0, self.may_rise, self.may_fall)
            # Coefficients that do have a finite limit still creep a little.
            for negligible in (0.1, 1e-3, 1e-6, 0):
                kept = effects > negligible * effects[:, :features].max(initial=0)
                if _separates(self.objective, self.ways, suspect * kept) or self._sorts(
                    suspect * kept
                ):
                    return np.flatnonzero(kept[:, :features].any(axis=0))
        return []

    def _sorts(self, direction: np.ndarray) -> bool:
        """Whether the direction puts ordered classes in order, so that the thresholds run away."""
        if self.problem.loss.classes != "ordered":
            return False
        rows = self.objective.rows
        z, counted = _predictions(self.objective, direction[0]), rows.weights_on_host() > 0
        z, y = z[counted], gathered(rows.targets)[counted]
        return bool(np.ptp(z) > 0 and np.all(np.diff(y[np.lexsort((y, z))] + 0.0) >= 0))


@a_pass
def _predictions(objective: LinearObjective, vector: Any) -> Any:
    return objective.matrix.each_row(lambda block, _: block.times(vector))


@a_pass
def _extremes(objective: LinearObjective, ways: Any) -> tuple[Any, Any]:
    """Each column's least and greatest entry, among the rows that count."""
    xp, counts = library(), objective.rows.is_counted()[:, None]
    return xp.where(counts, ways, np.inf).min(axis=0), xp.where(counts, ways, -np.inf).max(axis=0)


@a_pass_in_place
def _ways_down(objective: LinearObjective, extra: Any) -> Any:
    """For each row and output, +1 or −1 if the loss levels off downward that way for ever, or 0."""
    xp, loss, outputs = library(), objective.loss, objective.arrangement.outputs
    rows, count = Rows(objective.rows.targets), len(objective.rows.targets)

    def falls(way: Any) -> Any:
        def at(distance: Any) -> tuple[Any, Any]:
            z = xp.broadcast_to(way * distance, (count, outputs))
            losses, slopes, _ = loss.terms(loss.predictors(z, extra), rows)
            return losses, slopes.reshape(count, -1)[:, :outputs] @ way

        losses, slopes = stacked_map(at, xp.array(_DISTANCES, extra.dtype))
        levels_off = abs(slopes[2:4]).max(axis=0) < 1e-9 * abs(slopes[0])
        # A naive formula may leave rounding where the slope should vanish, or overflow.
        turns_up = (
            (slopes[-1] > 0) & (losses[-1] > xp.fmin(losses[-2], losses[2])) & (losses[-1] < np.inf)
        )
        # A hinge is level from some point on, but an endless fall only ever slows down.
        slows = (slopes[0] < slopes[1]) & (slopes[1] < 0)
        return slows & levels_off & (losses[3] <= losses[0]) & ~turns_up

    axes = xp.eye(outputs, dtype=extra.dtype)
    right, left = xp.split(stacked_map(falls, xp.concatenate([axes, -axes])), 2)
    return (right.astype(extra.dtype) - left).T


@a_pass
def _single_columns(objective: LinearObjective, ways: Any) -> tuple[Any, ...]:
    """For each output, the columns that separate alone with a rising coefficient, and with a
    falling one. Also each column's largest distance from the centre."""
    xp = library()

    def visit(block: Block, per_row: tuple[Rows, Any]) -> Any:
        (rows, ways), sides = per_row, (block, block.mapped(xp.negative))
        groups = xp.stack([ways.T >= 0, ways.T <= 0]) & rows.is_counted()

        def extremes(chosen: Any) -> Any:
            return xp.stack([side.column_maxima(chosen) for side in sides])

        return stacked_map(extremes, groups.reshape(-1, len(ways)))

    extremes = objective.matrix.total(visit, (objective.rows, ways), xp.maximum)
    highs, negated_lows = xp.moveaxis(extremes.reshape(2, ways.shape[1], 2, -1), 2, 0)
    lows = -negated_lows
    # Rows that may only go up must lie on one side of a threshold, and the others on the other.
    if objective.matrix.intercept:
        rising, falling = lows[0] >= highs[1], lows[1] >= highs[0]
        varies = highs.max(axis=0) > lows.min(axis=0)
    else:
        rising, falling = (lows[0] >= 0) & (highs[1] <= 0), (lows[1] >= 0) & (highs[0] <= 0)
        varies = (highs.max(axis=0) > 0) | (lows.min(axis=0) < 0)
    return rising & varies, falling & varies, extremes.max(axis=(0, 1))


@a_pass
def _separates(objective: LinearObjective, ways: Any, direction: Any) -> Any:
    """Whether a table of centred parameters moves some rows, and all only their own way."""
    xp, tolerance = library(), epsilon(direction) ** 0.6

    def visit(block: Block, per_row: tuple[Rows, Any]) -> Any:
        rows, ways = per_row
        moves, terms = block.times(direction), block.mapped(abs).times(abs(direction))
        if objective.ignores_shifts:  # only the moves against the row's own class count
            moves = moves - (moves * (ways > 0)).sum(axis=1, keepdims=True)
            terms = terms.max(axis=1, keepdims=True)
        sizes = xp.where(rows.is_counted()[:, None], abs(moves), 0)
        is_clear, is_right = sizes > tolerance * terms, moves * ways > 0
        against = xp.where(is_right, 0, xp.where(is_clear, np.inf, sizes))
        return xp.stack([xp.where(is_clear & is_right, sizes, 0).max(), against.max()])

    along, against = objective.matrix.total(visit, (objective.rows, ways), xp.maximum)
    return along > _DWARFING * against
