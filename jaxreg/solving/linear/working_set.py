"""An `l1` penalty on many columns, of which few matter.

Solve on some of the columns; then add those that the gradient would move from zero. When there are
none, the solution is that of the whole problem.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.solving.linear.solver import LinearSolver, most_with_l1
from jaxreg.solving.linear.stages import Journal
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result, Status
from jaxreg.solving.task import Task

# A Hessian of the first size costs about one pass. Up to the second, the whole one is cheap too.
_FIRST_COLUMNS, _LEAST_SIZE = 64, 256
# Room to spare lets one set serve several rounds, and several penalties of a path.
_ROOM = 1.5
# Swapping columns among equally many could go on for long, so then the set grows.
_ROUNDS_AT_ONE_SIZE = 4


def suits_working_set(task: Task, request: Request) -> bool:
    sparse_answer = task.nonsmooth is not None and not task.bounded
    return request.is_plain and sparse_answer and len(task.start) > _LEAST_SIZE


class WorkingSet:
    """Solves for one X, y and weights. The next penalty starts with the columns of the last."""

    def __init__(self) -> None:
        self._count, self._chosen = _FIRST_COLUMNS, np.zeros(0, int)
        self._part: Problem | None = None

    def solve(self, task: Task, journal: Journal) -> Result:
        problem, params = task.problem, task.start
        assert problem is not None
        assert isinstance(task.smooth, LinearObjective)
        arrangement, self._problem = problem.arrangement, problem
        self._most = most_with_l1(task.smooth)
        # The default start is nudged from zero, and a dense start says nothing of what matters.
        if params[: arrangement.coefficients].all():
            params = np.where(arrangement.is_coefficient, 0, params)
        journal.widen, rounds = self._widened, 0
        if self._part is None or np.delete(self._is_active(params), self._chosen).any():
            self._choose(params, _pulls(task, params), False)
        while True:
            assert self._part is not None
            part = self._part.varied(l2=problem.l2, l1=problem.l1)
            start = self._narrowed(params) if task.start_is_given or rounds else None
            result = self._solver.solve(Task.of(part, start, (), None).centred(), journal)
            params, rounds = self._widened(result.params), rounds + 1
            pulls = _pulls(task, params)
            # Where rounding alone stopped it, the other columns must still have their turn.
            is_solved = result.status in (Status.CONVERGED, Status.SEARCH_FAILED)
            if not is_solved or np.all(np.delete(pulls, self._chosen) <= problem.l1):
                return dataclasses.replace(result, params=params)
            self._choose(params, pulls, rounds % _ROUNDS_AT_ONE_SIZE == 0)

    def _choose(self, params: np.ndarray, pulls: np.ndarray, grow: bool) -> None:
        problem, active = self._problem, self._is_active(params)
        self._count = max(self._count * (1 + grow), int(_ROOM * active.sum()) + _FIRST_COLUMNS // 2)
        if problem.arrangement.replace(features=self._count).size > self._most:
            # Products cost little more on more columns, so all that would move come in at once.
            wanted = max(self._count, int(_ROOM * np.sum(active | (pulls > problem.l1))))
            self._count = wanted if 2 * wanted < len(pulls) else len(pulls)
        self._chosen = np.sort(np.argsort(np.where(active, -np.inf, -pulls))[: self._count])
        self._part = problem.on_columns(self._chosen) if self._count < len(pulls) else problem
        self._solver = LinearSolver()

    def _is_active(self, params: np.ndarray) -> np.ndarray:
        arrangement = self._problem.arrangement
        table = params[: arrangement.coefficients].reshape(arrangement.outputs, -1)
        return table.any(axis=0) | self._problem.free_columns()

    def _narrowed(self, params: np.ndarray) -> np.ndarray:
        return params[self._problem.arrangement.places(self._chosen)]

    def _widened(self, params: Any) -> np.ndarray:
        whole = np.zeros(self._problem.size, params.dtype)
        whole[self._problem.arrangement.places(self._chosen)] = params
        return whole


def _pulls(task: Task, params: Any) -> np.ndarray:
    """For each column at zero, the `l1` that it would take to keep it there."""
    assert task.problem is not None
    # Uncentred, the intercept's leftover slope, times a column's offset, would drown the pull.
    centred = task._replace(start=params).centred()
    arrangement, grad = task.problem.arrangement, centred.smooth.at(centred.start).grad
    slopes = abs(grad[: arrangement.coefficients]).reshape(arrangement.outputs, -1).max(axis=0)
    factors = task.problem.penalty_factors.l1
    return np.divide(slopes, factors, out=np.full(len(slopes), np.inf), where=factors > 0)
