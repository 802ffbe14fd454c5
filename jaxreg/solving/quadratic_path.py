"""The rest of a quadratic loss's path, from its moments: one search each, and one test for all."""

import numpy as np

from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.active_set import definite_system, minimise_model
from jaxreg.runtime.linalg import cho_solve
from jaxreg.runtime.threads import threads_for
from jaxreg.solving.batch import outcomes_of
from jaxreg.solving.convergence import judge
from jaxreg.solving.lanes import Ends, plus_diagonal
from jaxreg.solving.linear.moments import Moments
from jaxreg.solving.newton_steps import by_factor
from jaxreg.solving.progress import Trail
from jaxreg.solving.request import Request
from jaxreg.solving.result import Outcomes, Status
from jaxreg.solving.task import Task

# The factors that wait for the test hold at most this many numbers.
_MOST_ENTRIES = 2**22


def from_moments(
    problem: Problem, moments: Moments, l2: np.ndarray, l1: np.ndarray, request: Request
) -> Outcomes:
    """An outcome for each pair of penalties. Those that are not plainly regular do not converge."""
    start, tol = moments.known.params, request.limits(Task.of(problem, None, (), None), None).tol
    weights = np.outer(l1, problem.varied(l1=1).l1_weights()).astype(start.dtype)
    groups = np.array_split(np.arange(len(l2)), -(-len(l2) * len(start) ** 2 // _MOST_ENTRIES))
    parts = []
    with threads_for(len(start)):
        for group in filter(len, groups):
            smooth = moments.smooth.replace(l2=l2[group, None].astype(start.dtype))
            ends = _solved(moments.replace(smooth=smooth), weights[group], start, tol)
            parts.append(outcomes_of(smooth, ends, rank=-1))
            start = ends.params[-1]
    return Outcomes.joined(parts)


def _solved(moments: Moments, l1: np.ndarray, params: np.ndarray, tol: float) -> Ends:
    known, penalties, last, found = moments.known, moments.smooth.penalty(), None, []
    for penalty, weights in zip(penalties, l1, strict=True):
        if last is None or (penalty != last).any():
            system, last = definite_system(plus_diagonal(moments.gram, penalty)), penalty
        grad = known.grad + moments.gram @ (params - known.params) + penalty * params
        params = minimise_model(system, grad, params, Nonsmooth.unbounded(weights))
        found.append((params, *system.factorised((params != 0) | (weights == 0))))

    def solve(rights: np.ndarray) -> np.ndarray:
        solutions = np.zeros_like(rights)
        for solution, right, (_, free, factor) in zip(solutions, rights, found, strict=True):
            solution[free] = cho_solve(factor, right[free]) if len(free) else 0
        return solutions

    whole = CompositeObjective(moments, Nonsmooth.unbounded(l1))
    point = moments.at(np.array([params for params, _, _ in found]))
    point = point._replace(value=point.value + np.vecdot(l1, abs(point.params)))
    # For a quadratic, the test reads only the Hessian's diagonal.
    diagonals = (moments.gram.diagonal() + penalties)[..., None]
    hessians = np.broadcast_to(diagonals, (*l1.shape, len(params)))
    newton = by_factor(whole, Trail.at(point), hessians, solve, 0 * l1)
    slope = whole.steepest_slope(point)
    verdict = judge(whole, Trail.at(point._replace(grad=slope)), newton, tol)
    is_pulled = ((point.params == 0) & (l1 > 0) & (slope != 0)).any(axis=1)
    return Ends(point.params, point.value, (verdict.status == Status.CONVERGED) & ~is_pulled)
