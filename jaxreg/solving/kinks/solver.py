"""From a task to its result, if its loss is convex and has kinks."""

import copy
import dataclasses
from typing import Any

import numpy as np

from jaxreg.objectives.base import MAX_HESSIAN_SIZE
from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.linear import LinearObjective
from jaxreg.runtime.threads import threads_for
from jaxreg.solving.kinks.band import by_band
from jaxreg.solving.kinks.interior import InteriorPoint
from jaxreg.solving.kinks.locating import has_kinks, located, may_have_kinks, on_host
from jaxreg.solving.kinks.split import Split
from jaxreg.solving.linear.rank import ColumnSpace, examine
from jaxreg.solving.linear.separation import diagnose
from jaxreg.solving.linear.stages import Journal, Stride
from jaxreg.solving.linear.start import usable_start
from jaxreg.solving.progress import RUNNING, Trail
from jaxreg.solving.result import Result, Status
from jaxreg.solving.task import Task
from jaxreg.wording import words

# Most fits take 10 to 30, and an extreme quantile of many rows three times as many.
_MOST_STEPS = 200
_LOST = Status.STALLED, Status.SEARCH_FAILED, Status.MAX_STEPS


def across_kinks(
    task: Task, journal: Journal, after: Result | None = None
) -> tuple[Result, ColumnSpace | None] | None:
    """None if the loss is not of that kind.

    Given the result `after` which it is called, it looks in every row for kinks that explain it.
    """
    assert isinstance(task.smooth, LinearObjective)
    if not may_have_kinks(task.smooth.loss) or len(task.start) > MAX_HESSIAN_SIZE:
        return None
    if not (after.status in _LOST and not journal.is_spent if after else has_kinks(task.smooth)):
        return None
    dtype, task = task.start.dtype, _in_float64(task).centred()
    smooth, nonsmooth, problem = task.smooth, task.nonsmooth, task.problem
    assert problem is not None
    assert isinstance(smooth, LinearObjective)
    kinks = located(smooth.loss, on_host(smooth.rows))
    if not (kinks.is_convex and kinks.jumps.any()):
        return None
    with threads_for(len(task.start), smooth.matrix.rows), np.errstate(all="ignore"):
        drawn = problem.first_look.sample(smooth) if smooth.on_host else None
        design, free = None, problem.free_columns() & (not task.bounded)
        if free.any():  # a penalty or a bound settles dependent columns by itself
            design = examine(smooth, smooth.replace(**drawn) if drawn else None)
            smooth = design.pinning(_precisely(smooth) if design.ill_conditioned else smooth, free)
        start = usable_start(smooth, smooth, task.start, nonsmooth)
        found = _minimised(Split(smooth, kinks, nonsmooth), drawn, start, journal)
        if found and found[1] == Status.STALLED and not smooth.precise:
            found = _minimised(Split(_precisely(smooth), kinks, nonsmooth), None, start, journal)
        if found is None:
            return None
        result = _finished(task, journal, *found)
    if result.converged and design and smooth.null_space is not None:
        result = _smallest(result, smooth, design, free)
    return dataclasses.replace(result, params=result.params.astype(dtype)), design


def _minimised(
    split: Split, drawn: dict[str, Any] | None, start: np.ndarray, journal: Journal
) -> tuple[np.ndarray, int] | None:
    """The parameters and the status; None if the loss turns out not to be convex."""
    smooth = split.objective
    if drawn and (params := by_band(split, smooth.replace(**drawn), start, journal)) is not None:
        return params, Status.CONVERGED
    path = InteriorPoint(split, start)
    last = journal.follow(split.objective, path.strides(journal.limits.tol), _MOST_STEPS)
    return (path.params, last.status) if path.is_convex else None


def _precisely(smooth: LinearObjective) -> LinearObjective:
    """With QR in place of XᵀRX."""
    return smooth.replace(matrix=smooth.matrix.precisely(), precise=True)


def _finished(task: Task, journal: Journal, params: np.ndarray, status: int) -> Result:
    whole = CompositeObjective.around(task.objective, params)
    point = whole.at(whole.nonsmooth.clip(params))
    if status != Status.CONVERGED and not point.value <= (first := whole.at(task.start)).value:
        point = first
    if status == RUNNING and not journal.is_spent:
        status = Status.STALLED
    result = journal.result(whole, Stride(Trail.at(point), 0, status))
    if status in (Status.STALLED, Status.SEARCH_FAILED):
        message = "Not converged: the duality gap did not close. The loss may have no minimum."
        result = dataclasses.replace(result, message=message)
    return result if result.converged else diagnose(task, point.params, None, result)


def _smallest(
    result: Result, smooth: LinearObjective, design: ColumnSpace, free: np.ndarray
) -> Result:
    centred, features = smooth.centring.centred_params(result.params), smooth.arrangement.features
    message = (
        f"{result.message} {words().matrix} has rank {design.rank(features)} with {features} "
        "columns; of the coefficients with these predictions, these are the smallest."
    )
    params = smooth.users_params(design.among(free).smallest(smooth.arrangement, centred))
    return dataclasses.replace(result, params=params, message=message)


def _in_float64(task: Task) -> Task:
    """Near the end, the rows' weights in the Hessian span more digits than float32 has."""
    if task.start.dtype == np.float64:
        return task
    assert task.problem is not None
    assert isinstance(task.smooth, LinearObjective)
    problem, nonsmooth = copy.copy(task.problem), task.nonsmooth
    problem.dtype = np.float64
    return task._replace(
        smooth=problem.objective(centre=bool(task.smooth.matrix.centre.any())),
        nonsmooth=nonsmooth and Nonsmooth(*(part.astype(float) for part in nonsmooth)),
        start=task.start.astype(float),
        problem=problem,
    )
