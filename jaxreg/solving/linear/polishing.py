"""Least squares to the last digit that the data holds, by Newton steps with an exact gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import Point
from jaxreg.solving.newton_steps import NewtonStep

# Below this size polishing is nearly free. Above it, about four digits must be at risk.
_FREE_ENTRIES = 2**11
_RISKY_CURVATURE = 3e-4
# A round gains at least four digits, so a step this small leaves none to gain.
_ROUNDS, _SETTLED = 4, 1e-12


def polished(
    objective: LinearObjective, point: Point, newton: NewtonStep, solve: Callable[[Any], Any]
) -> tuple[Any, float]:
    """The user's parameters, and the value. `objective` is centred; `solve` inverts its Hessian."""
    params, centring = objective.users_params(point.params + newton.step), objective.centring
    value = point.value
    wanted = (
        objective.matrix.rows * len(params) <= _FREE_ENTRIES or newton.weakest < _RISKY_CURVATURE
    )
    # The user's intercept must be exact, and moving it from the centre would round it.
    if wanted and (exact := objective.replace(centred=False, exact=False).exactly()):
        for _ in range(_ROUNDS):
            step = centring.users_params(solve(centring.centred_grad(exact.at(params).grad)))
            if not np.isfinite(step).all():  # the slices overflow before the data does
                break
            params = params - step
            if np.all(abs(step) <= _SETTLED * abs(params)):
                break
        value = exact.replace(exact=False).at(params).value
    return params, float(value)
