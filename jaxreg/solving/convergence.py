"""The one test behind `converged`, for every optimizer and every route.

From fresh derivatives, the Newton step must change no parameter, nor the value, by more than `tol`
of its size; no negative curvature may show; and the slope must turn upward beyond the step. Nothing
here depends on the units of the parameters or of the function. A convex loss with kinks brings a
duality gap instead.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.runtime.arrays import cond, library, select
from jaxreg.runtime.precision import epsilon, under_transformation
from jaxreg.solving.newton_steps import NewtonStep, by_curvature, by_products
from jaxreg.solving.plateaus import faded, is_flat_minimum, way_off_a_corner
from jaxreg.solving.progress import RUNNING, Trail
from jaxreg.solving.result import Status

# Near an inflection of x³ the slope flattens after two Newton steps, and of x⁷ after six.
_OVERSHOOT = 8
# Rounding may hide this much, in float64, even if `tol` asks for less: it keeps six digits.
_MOST_BLUR = 1e-7
# A step of this many units in the last place is what a few roundings can make or undo.
_LOST = 16
# A curvature whose root is below this power of the least float may have lost rows to underflow.
# That is how an endless fall ends, and its derivatives then show nothing.
_FAINT = 0.45


class Verdict(NamedTuple):
    #: `CONVERGED`; `STALLED` on a plateau or an inflection; or else `RUNNING`.
    status: Any
    #: How many times too large the Newton step is: at most 1 at a minimum.
    excess: Any
    #: Whether the step is small, but rounding in the gradient could hide a larger one.
    blurred: Any
    newton: NewtonStep


class DualityGap(NamedTuple):
    """How far a convex function can lie above its minimum, given a slope at each of its kinks."""

    #: What is lost where the slope chosen for a kink is not that of the side that the point is on.
    slack: float
    #: What the gradient of those slopes could gain, if each row moved by a typical residual.
    imbalance: float
    #: Newton's step in the rows that curve, as a share of their z. It stays large toward infinity.
    drift: float
    #: The size of the value, which no outlier inflates; and the least gap that can show.
    size: float
    rounding: float


def check(objective: Objective, trail: Trail, tol: Any, dense: bool) -> Verdict:
    """The test, on all the data. It takes nothing from the optimizer but the parameters."""
    point, falls = objective.at(trail.point.params), np.False_
    if (face := objective.face(point)) is not objective:
        falls = way_off_a_corner(objective, trail._replace(point=point)).any()
        point = face.at(point.params)
    trail = trail._replace(point=point)
    newton = (by_curvature if dense else by_products)(face, trail, tol)
    newton = newton._replace(saddle=newton.saddle | falls)
    blur = newton.blur + face.hidden_slope(point.params) / newton.scale / newton.scale
    verdict = judge(face, trail, newton._replace(blur=blur, passes=newton.passes + 2), tol)
    if not under_transformation() and verdict.blurred and (exact := objective.exactly()):
        closer = check(exact, trail, tol, dense)
        return closer._replace(blurred=closer.status == RUNNING)
    return verdict


def judge(objective: Objective, trail: Trail, newton: NewtonStep, tol: Any) -> Verdict:
    """Only this and `judge_gap` grant `CONVERGED`.

    Many runs may be stacked along a first axis. Those pass only if they need no further look.
    """
    xp, point = library(), trail.point
    excess, size = step_excess(objective, trail, newton, tol)
    is_small = (excess <= 1) & ~newton.saddle
    blur = newton.blur + epsilon(size) * abs(objective.users_params(point.params))
    blurred = is_small & ~(blur <= xp.maximum(tol, _MOST_BLUR) * size).all(axis=-1)
    blurred &= point.params.dtype == np.float64  # in float32 an answer is good only to rounding
    is_close = is_small & ~blurred
    fading = (
        xp.zeros_like(size) if objective.is_quadratic else faded(objective, trail, newton.scale)
    )
    newton = newton._replace(is_borne_out=newton.is_borne_out & ~fading.any(axis=-1))

    def look_around() -> Any:
        onward = xp.stack([_way_past_an_inflection(objective, point, newton), fading])
        flat = onward if newton.flat is None else xp.concatenate([onward, newton.flat])

        def look() -> Any:
            curvature = newton.curvature if objective.has_curved_valleys else None
            stiff = curvature and curvature.restricted(~newton.idle)
            return is_flat_minimum(objective, point, flat, stiff, newton.step, tol)

        found = cond(flat.any(), look, lambda: np.True_)
        return select(found, np.int32(Status.CONVERGED), np.int32(Status.STALLED))

    status = select(is_close & newton.is_borne_out, np.int32(Status.CONVERGED), np.int32(RUNNING))
    if point.params.ndim == 1:
        status = cond(is_close & ~newton.is_borne_out, look_around, lambda: status)
    return Verdict(status, excess, blurred, newton)


def judge_gap(gap: DualityGap, tol: float) -> int:
    """`judge` for a minimum that lies on kinks, where no Newton step can vouch for it."""
    # The slack is of first order in the parameters' error across a kink, and of second along one.
    is_closed = gap.slack <= tol**1.5 * gap.size + gap.rounding
    is_balanced = gap.imbalance <= tol * gap.size + gap.rounding
    return Status.CONVERGED if is_closed and is_balanced and gap.drift <= tol**0.5 else RUNNING


def step_excess(
    objective: Objective, trail: Trail, newton: NewtonStep, tol: Any
) -> tuple[Any, Any]:
    """How many times too large a Newton step is, and the sizes that it is measured against."""
    xp, point = library(), trail.point
    # No step can go below a parameter's last place, though a far intercept would feel it.
    step = xp.where(abs(newton.step) < epsilon(newton.step) * abs(point.params), 0, newton.step)
    params, change = objective.users_params(xp.stack([point.params, step]))
    # What is heading for zero has no digits to get right. Judge it by its past size.
    past = xp.minimum(trail.extent, 1)
    vanishes = abs(params + change) <= tol**2 * past
    is_in_use = newton.resolution > 0  # in a column of zeros, a shift hides nothing
    size = xp.where(is_in_use, objective.sizes(params), abs(params))
    size = xp.maximum(xp.maximum(size, newton.resolution), vanishes * past)
    in_params = (abs(change) / (size + (change == 0))).max(axis=-1) / tol

    # A parameter with a large offset, such as a date, can have many digits right and still be off.
    gain = 0.5 * abs(xp.vecdot(point.grad, newton.step))
    value = abs(point.value) + tol * abs(trail.first.value - point.value)
    in_value = select(_is_rounding(point, newton), 0 * gain, xp.sqrt(gain / (tol * value)))
    excess = xp.maximum(in_params, in_value) * newton.doubt
    # At a pole the curvature overflows, which would make any step look small.
    is_finite = xp.isfinite(excess + value + gain + (newton.scale + size).max(axis=-1))
    if not objective.is_quadratic:
        is_faint = (newton.scale > 0) & (newton.scale < np.finfo(size.dtype).tiny ** _FAINT)
        is_finite &= ~is_faint.any(axis=-1)
    return select(is_finite, excess, xp.full_like(excess, np.inf)[()]), size


def _way_past_an_inflection(objective: Objective, point: Point, newton: NewtonStep) -> Any:
    """There too the Newton step is small, but the slope beyond it never turns. Zeros if it does."""
    xp = library()
    step = select(newton.step.any(), newton.step, -point.grad / newton.scale / newton.scale)
    length, size = abs(point.grad @ step) ** 0.5, (newton.scale * abs(point.params)).max()
    # A step that is lost in rounding must be stretched before a slope there means anything.
    is_lost = (length <= _LOST * epsilon(step) * size) & (length > 0)
    share = xp.where(is_lost, size / length, 0)
    # The slope is read clear of rounding. The far look goes 1e-3 of the parameters' size.
    near, far = xp.maximum(_OVERSHOOT, 1e4 * epsilon(step) * share), xp.maximum(1e4, 1e-3 * share)
    falls_on = objective.at(point.params + near * step).grad @ step < 0
    return xp.where(falls_on, far * step, 0)


def _is_rounding(point: Point, newton: NewtonStep) -> Any:
    """Whether the step gains no more than rounding the parameters loses."""
    lost = _LOST * epsilon(point.params) * (newton.scale * abs(point.params)).max(axis=-1)
    return abs(library().vecdot(point.grad, newton.step)) ** 0.5 <= lost
