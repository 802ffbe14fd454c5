"""The Taylor remainder: it shrinks as h² with a right gradient, and h³ with a right Hessian."""

from typing import NamedTuple

import numpy as np

from jaxreg.verification import differences
from jaxreg.verification.calling import Function
from jaxreg.verification.lines import EPSILON
from jaxreg.verification.subject import Derivative

_STEPS = np.geomspace(1e-8, 1, 25)
_FITTED_STEPS = 4


class Remainder(NamedTuple):
    steps: np.ndarray
    sizes: np.ndarray
    #: On a log–log plot, at the shortest steps clear of rounding. None if too few are.
    slope: float | None

    @classmethod
    def of(
        cls, value: Function, terms: list[Derivative], point: np.ndarray, direction: np.ndarray
    ) -> "Remainder":
        """What is left of f after its value and `terms`: a gradient, and perhaps a Hessian."""
        centre = value(point)
        left = np.array([value(point + h * direction) for h in _STEPS]) - centre
        noise = differences.along(value, point, direction).noise.max()
        rounding = np.full(len(_STEPS), 30 * max(noise, EPSILON * abs(centre)))
        # The stepped point is rounded too, which is all that shows at a minimum of value 0.
        rounding += 30 * EPSILON * abs(point).max() / abs(direction).max() * abs(left) / _STEPS
        for term in terms:
            found = term.at(point)
            parts = direction * (found if term.order == 1 else found(direction) / 2)
            left -= _STEPS**term.order * parts.sum()
            rounding += _STEPS**term.order * term.margin * np.abs(parts).sum()
        sizes = np.abs(left)
        clear = np.flatnonzero(np.isfinite(sizes) & (sizes > rounding))[:_FITTED_STEPS]
        if len(clear) < _FITTED_STEPS:
            return cls(_STEPS, sizes, None)
        slopes = np.diff(np.log(sizes[clear])) / np.diff(np.log(_STEPS[clear]))
        return cls(_STEPS, sizes, float(np.median(slopes)))
