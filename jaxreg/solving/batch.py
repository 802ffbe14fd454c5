"""Many small problems of one form, solved side by side under `vmap`."""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxreg.matrices.paired import with_pairs
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.optimizers.newton import Newton
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.devices import block_entries, default_device, on_cpu
from jaxreg.runtime.padding import padded
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.linear import is_small
from jaxreg.solving.methods import solve_problem
from jaxreg.solving.progress import Limits
from jaxreg.solving.quick import newton
from jaxreg.solving.rank import Design
from jaxreg.solving.request import Request
from jaxreg.solving.result import CONVERGED_MESSAGE, Outcomes, Result, Status
from jaxreg.solving.shifts import summing_to_zero
from jaxreg.solving.task import Task

# The lanes of one call: enough to share its overhead, and few enough to stay in the cache.
_LANE_BLOCKS = 2
# A call lasts as long as its slowest lane.
_CPU_LANES = 8, 32, 128
_LANES = 8, 32, 256, 1024, 5120
# So many variants gain more from having no padded rows than a program of their own costs.
_WORTH_COMPILING = 500


def suits_batches(problem: Problem) -> bool:
    """On a CPU, least squares is faster still one by one, from its moments."""
    direct = problem.loss.quadratic and problem.model is None and on_cpu()
    return is_small(problem) and problem.l1 == 0 and not direct and problem.data.is_in_memory()


def solve_each(
    problem: Problem,
    changes: dict[str, Any],
    request: Request,
    start: Any = None,
    bounds: Any = None,
) -> Outcomes:
    """Solve variants of `problem`.

    `changes` maps some of "y", "weights" and "l2" to an array with an entry for each variant.
    A variant that is not plainly regular is solved by itself.
    """

    def alone(indices: Any) -> Outcomes:
        variants = (problem.varied(**{k: all[i] for k, all in changes.items()}) for i in indices)
        return Outcomes.of([flat_result(variant, request, start, bounds) for variant in variants])

    with full_precision():
        if not (suits_batches(problem) and bounds is None and request.is_plain):
            return alone(range(len(next(iter(changes.values())))))
        outcomes = _side_by_side(problem, changes, request, start)
        if len(left := np.flatnonzero(~outcomes.converged)):
            for entries, found in zip(outcomes, alone(left), strict=True):
                entries[left] = found
        return outcomes


def flat_result(
    problem: Problem, request: Request, start: Any = None, bounds: Any = None
) -> Result:
    result = solve_problem(problem, request, start, bounds)[0]
    return dataclasses.replace(result, params=problem.vector("p", result.params))


def _side_by_side(
    problem: Problem, changes: dict[str, Any], request: Request, start: Any
) -> Outcomes:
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
    room, sizes = _LANE_BLOCKS * block_entries(), _CPU_LANES if on_cpu() else _LANES
    lanes = max((n for n in sizes if n * work <= room and n <= 2 * count), default=_LANES[0])
    device = default_device()

    def solve_from(first: int) -> Any:
        stacked = {name: values[first : first + lanes] for name, values in changes.items()}
        stacked = {
            name: _filled(name, a, lanes, objective.row_count()) for name, a in stacked.items()
        }
        with full_precision(), jax.default_device(device):  # neither passes between threads
            return jax.device_get(_newton_on_each(objective, stacked, task.start, limits))

    # XLA runs such small programs on one core, and releases Python's lock meanwhile.
    first, *later = range(0, count, lanes)
    parts = [solve_from(first)]
    with ThreadPoolExecutor(os.cpu_count() if on_cpu() else 1) as pool:
        parts += pool.map(solve_from, later)
    params, values, passed = (np.concatenate(part)[:count] for part in zip(*parts, strict=True))
    params = objective.users_params(params)
    if isinstance(objective, LinearObjective) and objective.ignores_shifts:
        params = summing_to_zero(objective.arrangement, params, slopes=True)
    status = np.where(passed, Status.CONVERGED, Status.MAX_STEPS)
    return Outcomes(params, values.astype(float), status, np.full(count, CONVERGED_MESSAGE, object))


def _filled(name: str, values: np.ndarray, lanes: int, rows: int) -> np.ndarray:
    """Spare lanes repeat the first, and spare rows have the first target and no weight."""
    if name != "l2" and values.shape[1] < rows:
        filler = values[:, :1].swapaxes(0, 1) * (name == "y")
        values = padded(values.swapaxes(0, 1), rows, filler).swapaxes(0, 1)
    return values if len(values) == lanes else padded(values, lanes, values[0])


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
        return found.params, found.value, found.passed

    return jax.vmap(solve_lane)(stacked)
