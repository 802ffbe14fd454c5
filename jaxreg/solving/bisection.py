"""A path of penalties for each fold, filled in from its ends by halving the gaps.

A fit between two solved ones starts very near its minimum, and borrows a Hessian from them. So it
takes two or three passes, and shares those with all the fits of its round.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.arrays import select
from jaxreg.runtime.precision import full_precision
from jaxreg.runtime.threads import threads_for
from jaxreg.solving.batch import most_lanes, outcomes_of, suits_borrowing
from jaxreg.solving.lanes import Ends, model_minimum, plus_diagonal, side_by_side
from jaxreg.solving.methods import Solver
from jaxreg.solving.request import Request
from jaxreg.solving.result import Outcomes
from jaxreg.solving.surveys import Changes
from jaxreg.solving.task import Task

# With fewer fits, finding the ends is most of the work.
_LEAST_FITS = 12
# Near enough to the ends for a Hessian that will serve their neighbours.
_ROUGHLY = 1e-2


@full_precision()
def by_halving(
    problem: Problem, weights: np.ndarray | None, l2: np.ndarray, l1: np.ndarray, request: Request
) -> Outcomes | None:
    """For each fold's `weights`, an outcome for each pair of penalties, which come strongest first.

    None if the problem does not suit. Fits that were not plainly regular have not converged.
    """
    folds = 1 if weights is None else len(weights)
    if not (request.is_plain and folds * len(l2) >= _LEAST_FITS and suits_borrowing(problem)):
        return None
    if (starts := _rough_ends(problem, l2, l1, request)) is None:
        return None
    task = Task.of(problem, None, (), None).centred()
    objective, limits, dtype = task.smooth, request.limits(task, None), task.start.dtype
    assert isinstance(objective, LinearObjective)
    l1_weights = np.outer(l1, problem.varied(l1=1).l1_weights()).astype(dtype) if l1.any() else None
    penalties = Changes(l2=l2.astype(dtype), l1=l1_weights)
    strengths = l1 if np.ptp(l1) else l2
    solved: dict[tuple[int, int], Ends] = {}

    def solve(lanes: np.ndarray) -> None:
        """Each lane is a fold, a penalty and the solved penalties on either side."""
        fold, place, left, right = lanes.T
        changes = penalties.of(place)
        if weights is not None:
            changes = changes._replace(weights=weights[fold].astype(dtype, copy=False))
        if np.array_equal(left, right):
            params = objective.centring.centred_params(starts[np.sign(place)]).astype(dtype)
            near = Ends.unknown(params)
        else:
            before, after = (
                _stacked([solved[k] for k in zip(fold, side, strict=True)])
                for side in (left, right)
            )
            gaps = strengths[left] - strengths[right]
            shares = (strengths[left] - strengths[place]) / np.where(gaps, gaps, 1)
            params, near = _between(objective, changes, before, after, shares.astype(dtype))
        ends = side_by_side(objective, changes, params, limits, near)
        for lane, key in enumerate(zip(fold, place, strict=True)):
            solved[key] = Ends(*(part[lane] for part in ends))

    with threads_for(problem.size, problem.data.rows):
        for round in _rounds(len(l2)):
            lanes = [(fold, *each) for fold in range(folds) for each in round]
            for group in np.array_split(lanes, -(-len(lanes) // most_lanes(problem))):
                solve(group)
            if not any(solved[fold, len(l2) - 1].converged for fold in range(folds)):
                return None
    in_order = _stacked([Ends(*solved[key][:3]) for key in sorted(solved)])
    return outcomes_of(objective, in_order, rank=-1)


def _rough_ends(problem: Problem, l2: Any, l1: Any, request: Request) -> np.ndarray | None:
    """On all the rows, by the default method, which also tells if there is no minimum."""
    request = dataclasses.replace(request, tol=_ROUGHLY)
    ends = (problem.varied(l2=l2[end], l1=l1[end]) for end in (0, -1))
    results = [Solver().flat(end, request, None, None).result for end in ends]
    return np.array([r.params for r in results]) if all(r.converged for r in results) else None


def _rounds(count: int) -> Iterator[list[tuple[int, int, int]]]:
    """In each round: places, each with the two from earlier rounds that it lies between."""
    yield [(end, end, end) for end in {0, count - 1}]
    known = sorted({0, count - 1})
    while round := [((a + b) // 2, a, b) for a, b in itertools.pairwise(known) if b - a > 1]:
        yield round
        known = sorted(known + [place for place, _, _ in round])


def _between(
    objective: LinearObjective, changes: Changes, left: Ends, right: Ends, shares: np.ndarray
) -> tuple[np.ndarray, Ends]:
    """Starts, at these `shares` of the way; and the nearer ends, with Hessians for the starts."""
    t = shares[:, None]
    params, grad = (
        a + t * (b - a) for a, b in ((left.params, right.params), (left.grad, right.grad))
    )
    bend = right.gram - left.gram
    gram, penalty = left.gram + t[..., None] * bend, changes.penalty(objective)
    # The gradient bows away from its chord as the Hessian changes along the way.
    grad = grad - t * (1 - t) / 2 * np.matvec(bend, right.params - left.params)
    starts = model_minimum(
        plus_diagonal(gram, penalty), grad + penalty * params, params, changes.l1
    )
    return starts, select(shares < 0.5, left, right)._replace(gram=gram)


def _stacked(ends: list[Ends]) -> Ends:
    return jax.tree.map(lambda *parts: np.array(parts), *ends)
