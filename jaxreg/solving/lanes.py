"""Many small problems of one form, side by side: folds, bootstrap draws, penalties or curves.

They are one more axis of Newton's steps. A lane that is not plainly regular is given up.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.matrices.base import Block
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import VALUE_NOISE, Point
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import select
from jaxreg.runtime.linalg import cho_solve, cholesky
from jaxreg.runtime.padding import padded
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.convergence import judge
from jaxreg.solving.linear.quick import MOST_TRIES, SHORTENING, is_low_enough, next_length
from jaxreg.solving.newton_steps import by_factor
from jaxreg.solving.progress import Limits, Trail
from jaxreg.solving.result import Status

# A compiled pass has a fixed number of lanes: enough to share its overhead, if there are so many.
_COMPILED_LANES = 8, 256
# Gauss–Newton is safer until its step gains within this share of what Newton's does.
_AGREEMENT = 0.1
# Marquardt's damping keeps first steps out of far valleys. It fades, and returns after a failure.
_DAMPING = 0.1


class Changes(NamedTuple):
    """What differs among the lanes, with an entry for each; None for what does not."""

    y: Any = None
    weights: Any = None
    l2: Any = None


class _Lanes(NamedTuple):
    """Those still running."""

    numbers: Any
    changes: Changes
    trail: Trail
    step: Any
    gain: Any
    length: Any


class _Survey(NamedTuple):
    point: Point
    hessian: Any
    spread: Any
    #: For a nonlinear model, JᵀRJ.
    first_order: Any = None


def side_by_side(
    objective: RowObjective, changes: Changes, starts: np.ndarray, limits: Limits
) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's parameters and value; NaN where it did not converge."""
    survey = _survey_linear if isinstance(objective, LinearObjective) else _survey_in_groups
    params, values = np.full_like(starts, np.nan), np.full(len(starts), np.nan)
    found = survey(objective, changes, starts)
    still = np.zeros(len(starts), starts.dtype)
    lanes = _Lanes(np.arange(len(starts)), changes, Trail.at(found.point), 0 * starts, still, still)
    for tries in range(min(limits.max_steps, MOST_TRIES) + 1):
        before = lanes.trail.point
        is_lower = is_low_enough(found.point, before.value, lanes.length * lanes.gain)
        trail = lanes.trail.after(found.point) if tries else lanes.trail
        solve = functools.partial(cho_solve, cholesky(found.hessian))
        newton = by_factor(objective, trail, found.hessian, solve, found.spread)
        passed = is_lower & (judge(objective, trail, newton, limits.tol).status == Status.CONVERGED)
        params[lanes.numbers[passed]] = found.point.params[passed]
        values[lanes.numbers[passed]] = found.point.value[passed]

        step, grad = newton.step, found.point.grad
        length = next_length(lanes.length, -np.vecdot(grad, lanes.step), lanes.gain)
        if found.first_order is not None:
            damping = _DAMPING ** (tries + 1) + _DAMPING**3 * (lanes.length < 1) * (tries > 0)
            damped = found.first_order * (1 + damping[:, None, None] * np.eye(step.shape[1]))
            safe, length = -cho_solve(cholesky(damped), grad).astype(step.dtype), np.ones(len(step))
            agree = abs(np.vecdot(grad, step) / np.vecdot(grad, safe) - 1) < _AGREEMENT
            step = select(agree, step, safe)
        advanced = trail, step, -np.vecdot(grad, step), length.astype(step.dtype)
        shortened = *lanes[2:5], SHORTENING * lanes.length
        chosen = advanced if is_lower.all() else select(is_lower, advanced, shortened)
        lanes = _Lanes(lanes.numbers, lanes.changes, *chosen)
        goes_on = ~passed & (lanes.gain > 0)  # an indefinite Hessian gives NaN
        if not goes_on.any():
            break
        if not goes_on.all():
            lanes = jax.tree.map(lambda each: each[goes_on], lanes)  # noqa: B023
        ahead = lanes.trail.point.params + lanes.length[:, None] * lanes.step
        found = survey(objective, lanes.changes, ahead)
    return params, values


def _survey_linear(objective: Any, changes: Changes, params: np.ndarray) -> _Survey:
    """One product with X serves all the lanes, and one call the loss of all their rows."""

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        z = rows.shift(block.times(params).T)
        y, weights = _changed(rows, changes)[:2]
        flat = (a if a is None else np.broadcast_to(a, z.shape).ravel() for a in (y, weights))
        terms = objective.loss.terms(z.ravel(), Rows(*flat))
        losses, slopes, curvatures = (part.reshape(z.shape) for part in terms)
        sizes = abs(losses).sum(axis=1) + np.vecdot(abs(slopes), abs(z))
        squares = block.squared().transposed_times((slopes**2).T)
        sums = losses.sum(axis=1), sizes, block.transposed_times(slopes.T)
        return *sums, block.grams(curvatures), np.sqrt(squares)

    value, sizes, grad, hessian, spread = objective.matrix.total(visit, objective.rows)
    l2 = objective.l2 if changes.l2 is None else changes.l2[:, None]
    pull, diagonal = l2 * objective.l2_factors * params, np.arange(params.shape[1])
    hessian[:, diagonal, diagonal] += l2 * objective.l2_factors
    value = value + 0.5 * np.vecdot(pull, params)
    rounding = VALUE_NOISE * epsilon(params) * (sizes + abs(value))
    return _Survey(Point(params, value, grad + pull, rounding, 0 * value), hessian, spread)


def _changed(rows: Rows, changes: Changes) -> Rows:
    given = (old if new is None else new for old, new in zip(rows[:2], changes[:2], strict=True))
    return Rows(*given, rows.offsets)  # type: ignore[call-arg]


def _survey_in_groups(objective: RowObjective, changes: Changes, params: np.ndarray) -> _Survey:
    few, many = _COMPILED_LANES
    size = few if objective.matrix.rows * params.shape[1] > 2**12 else many  # to stay in the cache
    groups = []
    for first in range(0, len(params), size):
        group = jax.tree.map(lambda a: a[first : first + size], (changes, params))  # noqa: B023
        groups.append(
            _survey_group(objective, *jax.tree.map(lambda a: padded(a, size, a[0]), group))
        )
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(params)], *groups)


@a_pass
def _survey_group(objective: RowObjective, changes: Changes, params: jax.Array) -> _Survey:
    def survey(changes: Changes, params: jax.Array) -> _Survey:
        l2 = objective.l2 if changes.l2 is None else changes.l2
        lane = objective.replace(rows=_changed(objective.rows, changes), l2=l2)
        hessian, point = jax.jacfwd(lambda p: ((at := lane.at(p)).grad, at), has_aux=True)(params)
        return _Survey(point, hessian, 0 * params, lane.gauss_newton_matrix(params))

    return jax.vmap(survey)(changes, params)
