"""An `l1` penalty on many columns, of which few matter.

Solve on some of the columns; then add those that the gradient would move from zero. When there are
none, the solution is that of the whole problem.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.objectives.problem import Problem
from jaxreg.runtime.threads import threads_for
from jaxreg.solving.defaults import MOST_PROXIMAL_NEWTON_SIZE
from jaxreg.solving.driver import chain
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result
from jaxreg.solving.task import Task

_FIRST_COLUMNS = 64
_LEAST_SIZE = 256
# Swapping columns among equally many could go on for long, so then the set grows.
_ROUNDS_AT_ONE_SIZE = 4


def suits_working_set(task: Task, request: Request) -> bool:
    sparse_answer = task.nonsmooth is not None and not task.bounded
    return request.is_plain and sparse_answer and len(task.start) > _LEAST_SIZE


def by_working_set(
    problem: Problem,
    params: np.ndarray,
    request: Request,
    solve: Callable[[Problem, Request, Any], Result],
) -> Result:
    """`solve` is called on each smaller problem, and on the whole if too many columns matter."""
    arrangement, result = problem.arrangement, None
    features, count, rounds = arrangement.features, _FIRST_COLUMNS, 0
    pull = _pull(problem, params)
    # The default start is nudged from zero, and a dense start says nothing of which columns matter.
    if params[: arrangement.coefficients].all():
        params = np.where(np.arange(len(params)) < arrangement.coefficients, 0, params)
    while True:
        table = arrangement.table(params)
        active = table[:, :features].any(axis=0)
        while count < 1.5 * active.sum() or rounds == _ROUNDS_AT_ONE_SIZE:
            count, rounds = 2 * count, 0
        if arrangement.replace(features=count).size > MOST_PROXIMAL_NEWTON_SIZE:
            count = features
        chosen = np.sort(np.argsort(np.where(active, -np.inf, -pull))[:count])
        part = problem.on_columns(chosen) if count < features else problem
        kept = np.append(chosen, np.arange(features, arrangement.columns))
        start = part.arrangement.joined(table[:, kept], arrangement.extra(params))
        with threads_for(count):
            latest = solve(part, request.after(result), start if active.any() else None)
        result, rounds = latest if result is None else chain(result, latest), rounds + 1

        table[:, kept] = part.arrangement.table(result.params)
        params = arrangement.joined(table, part.arrangement.extra(result.params))
        pull = _pull(problem, params)
        if not result.converged or np.all(np.delete(pull, chosen) <= problem.l1):
            return dataclasses.replace(result, params=params)


def _pull(problem: Problem, params: np.ndarray) -> np.ndarray:
    """For each column at zero, the `l1` that it would take to keep it there."""
    slopes = problem.arrangement.table(problem.grad(params))[:, : problem.arrangement.features]
    return np.abs(slopes).max(axis=0)
