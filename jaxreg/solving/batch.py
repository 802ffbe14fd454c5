"""Many small problems of one form, solved side by side under `vmap`."""

import dataclasses
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from jaxreg.matrices.paired import with_pairs
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.optimizers.newton import Newton
from jaxreg.runtime.checks import is_sparse
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.padding import padded
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.linear import is_small
from jaxreg.solving.methods import solve_problem
from jaxreg.solving.progress import Limits
from jaxreg.solving.quick import newton
from jaxreg.solving.rank import Design
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result, converged_result
from jaxreg.solving.shifts import summing_to_zero
from jaxreg.solving.task import Task

# The lanes of one call: enough to share its overhead, and few enough to stay in the cache.
_LANE_ENTRIES = {"cpu": 2**20, "other": 2**26}
_LANES = 8, 32, 256, 4096
# So many variants gain more from having no padded rows than a program of their own costs.
_WORTH_COMPILING = 500


def suits_batches(problem: Problem) -> bool:
    """Least squares is faster still one by one, from its moments."""
    direct = problem.loss.quadratic and problem.model is None
    return is_small(problem) and problem.l1 == 0 and not direct and not is_sparse(problem.data.X)


def solve_each(
    problem: Problem,
    changes: dict[str, Any],
    request: Request,
    start: Any = None,
    bounds: Any = None,
) -> list[Result]:
    """A result, with flat parameters, for each variant of `problem`.

    `changes` maps some of "y", "weights" and "l2" to an array with an entry for each variant.
    A variant that is not plainly regular is solved by itself.
    """
    count = len(next(iter(changes.values())))
    results: Sequence[Result | None] = [None] * count
    with full_precision():
        if suits_batches(problem) and bounds is None and request.is_plain:
            results = _side_by_side(problem, changes, request, start)

        def alone(index: int) -> Result:
            variant = problem.varied(**{name: values[index] for name, values in changes.items()})
            return flat_result(variant, request, start, bounds)

        return [result or alone(index) for index, result in enumerate(results)]


def flat_result(
    problem: Problem, request: Request, start: Any = None, bounds: Any = None
) -> Result:
    result = solve_problem(problem, request, start, bounds)[0]
    return dataclasses.replace(result, params=problem.vector("p", result.params))


def _side_by_side(
    problem: Problem, changes: dict[str, Any], request: Request, start: Any
) -> list[Result | None]:
    if "l2" in changes:  # what is pinned for a penalty is pinned without one too
        problem = problem.varied(l2=changes["l2"].max())
    count = len(next(iter(changes.values())))
    task = Task.of(problem, start, (), None, pad=count < _WORTH_COMPILING).centred()
    objective, dtype = task.smooth, task.start.dtype
    assert isinstance(objective, RowObjective)
    if isinstance(objective, LinearObjective):
        objective = Design().pinning(objective)
    limits = request.limits(task, Newton()).ready_to_compile(dtype)
    work = objective.row_count() * problem.size
    room = _LANE_ENTRIES.get(jax.default_backend(), _LANE_ENTRIES["other"])
    lanes = max((n for n in _LANES if n * work <= room and n <= 2 * count), default=_LANES[0])

    def solve_from(first: int) -> list[Result | None]:
        stacked = {name: values[first : first + lanes] for name, values in changes.items()}
        wanted = min(lanes, count - first)
        stacked = {name: padded(values, lanes, values[0]) for name, values in stacked.items()}
        for name in {"y", "weights"} & set(stacked):
            filler = stacked[name][:, :1].swapaxes(0, 1) * (name == "y")
            stacked[name] = padded(
                stacked[name].swapaxes(0, 1), objective.row_count(), filler
            ).swapaxes(0, 1)
        with full_precision():  # which does not pass from one thread to another
            params, values, steps, passes, passed = jax.device_get(
                _newton_on_each(objective, stacked, task.start, limits)
            )
        params = objective.users_params(params)
        if isinstance(objective, LinearObjective) and objective.ignores_shifts:
            params = summing_to_zero(objective.arrangement, params, slopes=True)
        outcomes = zip(params, values.tolist(), steps.tolist(), passes.tolist(), strict=True)
        return [
            converged_result(*outcome) if ok else None
            for outcome, ok in zip(outcomes, passed, strict=True)
        ][:wanted]

    # XLA runs such small programs on one core, and releases Python's lock meanwhile.
    first, *later = range(0, count, lanes)
    results = solve_from(first)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return results + [result for part in pool.map(solve_from, later) for result in part]


@compiled
def _newton_on_each(
    objective: RowObjective, stacked: dict[str, jax.Array], start: jax.Array, limits: Limits
) -> Any:
    if isinstance(objective, LinearObjective):
        objective = objective.replace(matrix=with_pairs(objective.matrix))

    def solve_lane(changes: dict[str, jax.Array]) -> Any:
        targets, weights, offsets = objective.rows
        targets = changes.get("y", targets).astype(targets.dtype)
        weights = changes["weights"].astype(start.dtype) if "weights" in changes else weights
        l2 = changes.get("l2", objective.l2).astype(start.dtype)
        variant = objective.replace(rows=Rows(targets, weights, offsets), l2=l2)
        found = newton(variant, start, limits)
        return found.params, found.value, found.steps, found.tries + found.steps + 1, found.passed

    return jax.vmap(solve_lane)(stacked)
