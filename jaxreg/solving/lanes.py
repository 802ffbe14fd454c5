"""Many problems of one form, side by side: folds, bootstrap draws, penalties or curves.

They are one more axis of Newton's steps. A lane that is not plainly regular is given up.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.optimizers.active_set import minimise_model
from jaxreg.runtime.arrays import select
from jaxreg.runtime.linalg import Subsystems, cho_solve, cholesky
from jaxreg.solving.convergence import judge
from jaxreg.solving.linear.quick import MOST_TRIES, SHORTENING, is_low_enough, next_length
from jaxreg.solving.newton_steps import NewtonStep, by_factor
from jaxreg.solving.progress import Limits, Trail
from jaxreg.solving.result import Status
from jaxreg.solving.surveys import Changes, Survey, survey

# Gauss–Newton is safer until its step gains within this share of what Newton's does.
_AGREEMENT = 0.1
# Marquardt's damping keeps first steps out of far valleys. It fades, and returns after a failure.
_DAMPING = 0.1
# A Hessian costs several passes. A borrowed one is as good as it needs to be while its diagonal is
# off by under the first share, and each step leaves under the second of the last one's gain.
_MOST_MISMATCH, _SLOW = 0.1, 1e-3
# From near its minimum a regular fit takes under half as many steps.
_MOST_FROM_NEAR = 16


class Ends(NamedTuple):
    """Where each lane ended. The gradient and the Hessian are those of the loss alone."""

    params: np.ndarray
    value: np.ndarray
    converged: np.ndarray
    grad: Any = None
    gram: Any = None

    @classmethod
    def unknown(cls, like: np.ndarray, with_derivatives: bool = True) -> "Ends":
        ends = cls(np.nan * like, np.nan * like[:, 0], np.zeros(len(like), bool))
        if not with_derivatives:
            return ends
        return ends._replace(grad=np.nan * like, gram=np.nan * like[:, None] * like[..., None])


class _Lanes(NamedTuple):
    """Those still running."""

    numbers: Any
    changes: Changes
    trail: Trail
    step: Any
    gain: Any
    length: Any
    #: If Hessians are borrowed: the one at hand, and whether the next pass forms another.
    hessian: Any
    is_due: Any


def side_by_side(
    objective: RowObjective,
    changes: Changes,
    starts: np.ndarray,
    limits: Limits,
    near: Ends | None = None,
) -> Ends:
    """With the end of a `near` fit to the same rows, a linear model borrows its Hessian.

    The test then treats that like a sample's, which the last step must bear out. Where it is NaN,
    or serves badly, the lane forms its own.
    """
    count = len(starts)
    penalty = np.broadcast_to(changes.penalty(objective), starts.shape)
    still, is_due, hessian = np.zeros(count, starts.dtype), None, None
    ends = Ends.unknown(starts, with_derivatives=near is not None)
    if near is None:
        found = survey(objective, changes, starts)
        trail = Trail.at(found.point)
    else:
        hessian, is_due = plus_diagonal(near.gram, penalty), np.isnan(near.gram[:, 0, 0])
        found = survey(objective, changes, starts, hessian, is_due)
        before = found.point._replace(params=near.params, grad=near.grad + penalty * near.params)
        trail = Trail.at(found.point)._replace(previous=before)
    lanes = _Lanes(np.arange(count), changes, trail, 0 * starts, still, still, hessian, is_due)
    for tries in range(min(limits.max_steps, MOST_TRIES if near is None else _MOST_FROM_NEAR) + 1):
        is_lower = is_low_enough(found.point, lanes.trail.point.value, lanes.length * lanes.gain)
        trail = lanes.trail.after(found.point) if tries else lanes.trail
        newton, passes = _tested(objective, lanes, trail, found, limits.tol)
        passes &= is_lower
        if (seen := passes if near is None else is_lower).any():
            numbers, point = lanes.numbers[seen], jax.tree.map(lambda a: a[seen], found.point)
            ends.params[numbers], ends.value[numbers] = point.params, point.value
            ends.converged[numbers] = passes[seen]
            if near is not None:
                ends.grad[numbers] = point.grad - penalty[numbers] * point.params
                ends.gram[numbers] = plus_diagonal(found.hessian[seen], -penalty[numbers])

        step, gain, length = _heading(lanes, found, newton.step, tries)
        if near is not None:
            is_slow = (tries > 0) & ~lanes.is_due & ~(gain < _SLOW * lanes.gain)
            is_due = is_slow | ~is_lower | ~(found.mismatch < _MOST_MISMATCH)
            hessian = found.hessian
        advanced, shortened = (trail, step, gain, length), (*lanes[2:5], SHORTENING * lanes.length)
        chosen = advanced if is_lower.all() else select(is_lower, advanced, shortened)
        lanes = _Lanes._make((lanes.numbers, lanes.changes, *chosen, hessian, is_due))
        goes_on = ~passes & (lanes.gain > 0)  # an indefinite Hessian gives NaN
        if not goes_on.any():
            break
        if not goes_on.all():
            lanes = jax.tree.map(lambda each: each[goes_on], lanes)  # noqa: B023
        ahead = lanes.trail.point.params + lanes.length[:, None] * lanes.step
        borrowed = () if near is None else (lanes.hessian, lanes.is_due)
        found = survey(objective, lanes.changes, ahead, *borrowed)
    return ends


def model_minimum(hessian: np.ndarray, grad: np.ndarray, params: np.ndarray, l1: Any) -> np.ndarray:
    """For each lane, where its quadratic model at `params`, with its `l1` weights, is lowest."""
    if l1 is None:
        return params - cho_solve(cholesky(hessian), grad)
    each = zip(map(Subsystems, hessian), grad, params, map(Nonsmooth.unbounded, l1), strict=True)
    return np.array([minimise_model(*lane) for lane in each])


def plus_diagonal(matrices: np.ndarray, diagonals: np.ndarray) -> np.ndarray:
    return matrices + diagonals[..., None] * np.eye(matrices.shape[-1], dtype=matrices.dtype)


def _tested(
    smooth: RowObjective, lanes: _Lanes, trail: Trail, found: Survey, tol: Any
) -> tuple[NewtonStep, np.ndarray]:
    """The Newton step, over the parameters that no kink holds; and which lanes have converged."""
    objective: Objective = smooth
    point, hessian, free = trail.point, found.hessian, np.True_
    if lanes.changes.l1 is not None:
        objective = CompositeObjective(smooth, nonsmooth := Nonsmooth.unbounded(lanes.changes.l1))
        free = nonsmooth.free(point.params, point.grad)
        hessian = hessian * (free[:, None] & free[..., None] | np.eye(free.shape[1], dtype=bool))
    factor = cholesky(hessian)

    def solve(right: np.ndarray) -> np.ndarray:
        return cho_solve(factor, free * right)

    newton = by_factor(objective, trail, found.hessian, solve, found.spread)
    if lanes.is_due is not None:
        doubt = by_factor(objective, trail, found.hessian, solve, found.spread, True).doubt
        doubt = np.where(found.mismatch < _MOST_MISMATCH, doubt, np.inf)
        newton = newton._replace(doubt=np.where(lanes.is_due, newton.doubt, doubt))
    face = trail._replace(point=point._replace(grad=objective.steepest_slope(point)))
    passes = judge(objective, face, newton, tol).status == Status.CONVERGED
    if lanes.changes.l1 is not None:  # however short, a step to an exact zero is worth taking
        crosses = point.params * (point.params + newton.step) < 0
        passes &= ~(crosses & (lanes.changes.l1 > 0)).any(axis=1)
    return newton, passes


def _heading(lanes: _Lanes, found: Survey, step: np.ndarray, tries: int) -> tuple[np.ndarray, ...]:
    """From Newton's `step`: the step to take, the fall that its slope promises, and its length."""
    params, grad, l1 = found.point.params, found.point.grad, lanes.changes.l1
    length, rise = np.ones(len(step), step.dtype), 0
    if found.first_order is not None:
        damping = _DAMPING ** (tries + 1) + _DAMPING**3 * (lanes.length < 1) * (tries > 0)
        damped = found.first_order * (1 + damping[:, None, None] * np.eye(step.shape[1]))
        safe = -cho_solve(cholesky(damped), grad).astype(step.dtype)
        agree = abs(np.vecdot(grad, step) / np.vecdot(grad, safe) - 1) < _AGREEMENT
        step = select(agree, step, safe)
    elif l1 is not None:
        sides = np.sign(np.where(params == 0, -grad, params))
        if (cut := ((l1 > 0) & (sides * (params + step) < 0)).any(axis=1)).any():
            step[cut] = (
                model_minimum(found.hessian[cut], grad[cut], params[cut], l1[cut]) - params[cut]
            )
        # A short step would be lost in the difference of two sizes.
        keeps_side = params * (params + step) > 0
        growth = np.where(keeps_side, sides * step, abs(params + step) - abs(params))
        rise = np.vecdot(l1, growth)
    else:
        length = next_length(lanes.length, -np.vecdot(grad, lanes.step), lanes.gain)
    return step, -np.vecdot(grad, step) - rise, length.astype(step.dtype)
