"""Variants of one problem: side by side if they are regular, and otherwise one by one."""

from typing import Any

import numpy as np

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.optimizers.newton import Newton
from jaxreg.runtime.padding import padded
from jaxreg.runtime.precision import full_precision
from jaxreg.runtime.threads import CORES, in_shares, threads_for
from jaxreg.solving.kinks.locating import has_kinks
from jaxreg.solving.lanes import Ends, side_by_side
from jaxreg.solving.methods import Solver
from jaxreg.solving.request import Request
from jaxreg.solving.result import CONVERGED_MESSAGE, Outcomes, Status
from jaxreg.solving.surveys import Changes, summed_losses
from jaxreg.solving.task import Task

# Up to this many multiplications, a fresh Hessian at every step costs less than any way around it.
_CHEAP_HESSIAN = 2**23
# The entries of a group of lanes: enough to share Python's work, and few enough for the cache.
_GROUP_ENTRIES = 2**17
# With more parameters, the lanes' factorisations outweigh their passes, and `l1` does better on a
# working set.
_MOST_SIZE = 256
# More lanes than this gain little by sharing a pass, and their rows' terms leave the cache. On
# very many rows there are fewer, to keep their weights within 128 MB.
_MOST_LANES, _MOST_WEIGHTS = 32, 2**24


@full_precision()
def suits_batches(problem: Problem) -> bool:
    rows, is_plain = problem.data.rows, problem.model is not None or problem.row_loss.is_scalar
    is_small = rows <= 2**14 and rows * problem.size**2 <= _CHEAP_HESSIAN
    if not (is_small and is_plain and problem.l1 == 0 and problem.data.is_in_memory()):
        return False
    return problem.model is not None or not has_kinks(problem.objective())


def suits_borrowing(problem: Problem) -> bool:
    """Whether fits that start near their minima gain by sharing passes, and keeping Hessians."""
    if problem.model is not None or not problem.row_loss.is_scalar or problem.size > _MOST_SIZE:
        return False
    objective = problem.objective()
    # One Hessian already solves a quadratic, at every penalty.
    return objective.on_host and not objective.is_quadratic and not has_kinks(objective)


def solve_each(
    problem: Problem,
    changes: dict[str, Any],
    request: Request,
    start: Any = None,
    bounds: Any = None,
) -> Outcomes:
    """Solve variants of `problem`.

    `changes` maps some of "y", "weights" and "l2" to an array with an entry for each variant.
    """

    def alone(indices: Any) -> Outcomes:
        variants = (problem.varied(**{k: all[i] for k, all in changes.items()}) for i in indices)
        return Outcomes.of([Solver().flat(each, request, start, bounds, True) for each in variants])

    with full_precision():
        is_small = suits_batches(problem)
        may_share = is_small or (start is not None and problem.l1 == 0 and suits_borrowing(problem))
        if not (may_share and bounds is None and request.is_plain):
            return alone(range(len(next(iter(changes.values())))))
        outcomes = _together(problem, changes, request, start, is_small)
        if len(left := np.flatnonzero(~outcomes.converged)):
            for entries, found in zip(outcomes, alone(left), strict=True):
                entries[left] = found
        return outcomes


@full_precision()
def losses_at(problem: Problem, params: np.ndarray) -> np.ndarray:
    """The summed loss of a problem with no penalty, for each row of `params`."""
    objective = problem.objective(pad=True)
    if not (
        isinstance(objective, LinearObjective) and objective.on_host and objective.loss.is_scalar
    ):
        return np.array([problem.value(each) for each in params])
    centred = objective.centring.centred_params(params).astype(objective.l2.dtype)
    groups = np.array_split(centred, -(-len(params) // most_lanes(problem)))
    return np.concatenate([summed_losses(objective, group) for group in groups])


def most_lanes(problem: Problem) -> int:
    """How many fits may share a pass over a large X."""
    return int(np.clip(_MOST_WEIGHTS // problem.data.rows, 1, _MOST_LANES))


def _together(
    problem: Problem, given: dict[str, Any], request: Request, start: Any, is_small: bool
) -> Outcomes:
    task = Task.of(problem, start, (), None, pad=True).centred()
    objective, count = task.smooth, len(next(iter(given.values())))
    assert isinstance(objective, RowObjective)
    changes = Changes(
        **{name: _for_rows(name, values, objective) for name, values in given.items()}
    )
    limits, starts = request.limits(task, Newton()), np.tile(task.start, (count, 1))
    work = max(objective.matrix.rows, problem.size**2)
    size = max(_GROUP_ENTRIES // work, 1) if is_small else most_lanes(problem)

    def solve(first: int, end: int) -> list[Any]:
        groups = (slice(at * size, (at + 1) * size) for at in range(first, end))
        return [solve_group(changes.of(group), starts[group])[:3] for group in groups]

    def solve_group(changes: Changes, starts: np.ndarray) -> Ends:
        near = None if is_small else Ends.unknown(starts)
        return side_by_side(objective, changes, starts, limits, near)

    with threads_for(problem.size, count * objective.matrix.rows):
        # A pass over a large X takes all the cores by itself.
        shares = in_shares(solve, -(-count // size), CORES if is_small else 1)
    parts = [part for share in shares for part in share]
    # A lane passes only with a definite Hessian.
    rank = problem.arrangement.features if isinstance(objective, LinearObjective) else -1
    return outcomes_of(objective, Ends(*map(np.concatenate, zip(*parts, strict=True))), rank)


def outcomes_of(objective: RowObjective, ends: Ends, rank: int) -> Outcomes:
    """Those that did not converge are yet to be solved another way."""
    status = np.where(ends.converged, Status.CONVERGED, Status.MAX_STEPS)
    ranks, messages = np.full(len(status), rank), np.full(len(status), CONVERGED_MESSAGE, object)
    return Outcomes(objective.users_params(ends.params), ends.value, status, ranks, messages)


def _for_rows(name: str, values: np.ndarray, objective: RowObjective) -> np.ndarray:
    """In the objective's type. Its rows of padding get the first target, and no weight."""
    values = values.astype(objective.rows.targets.dtype if name == "y" else objective.l2.dtype)
    if name == "l2" or values.shape[1] == objective.matrix.rows:
        return values
    filler = values[:, :1].swapaxes(0, 1) * (name == "y")
    return padded(values.swapaxes(0, 1), objective.matrix.rows, filler).swapaxes(0, 1)
