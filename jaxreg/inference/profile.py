"""Profile-likelihood intervals: how far a parameter can move, with the others fitted again.

The search runs in a basis that makes the Hessian at the minimum the identity. There a reported
parameter is one axis, even if it is a contrast of classes, and the others settle in a few steps.
"""

import numpy as np

from jaxreg.inference.information import Information

# On the scale of standard errors.
_TOLERANCE = 1e-7
# A step at most quadruples the distance, so a likelihood that has not fallen enough this many
# standard errors away has levelled off.
_GROWTH, _FAR, _MOST_STEPS = 4, 1e5, 60
# A gradient of this size leaves the loss within its square of the least.
_SETTLED = 1e-5


def profile_margins(
    information: Information, std_error: np.ndarray, critical: np.ndarray
) -> np.ndarray:
    """How far each interval reaches down, and up. `std_error` is that of the model."""
    margins, axes = np.full((2, len(std_error)), np.nan), information.users_rows(information.root)
    for j in np.flatnonzero(std_error > 0):
        # With a dispersion, the Hessian's unit is not a standard error.
        unit = std_error[j] / np.linalg.norm(axes[:, j])
        for side, sign in enumerate((-1, 1)):
            ridge = _Profile(information, sign * axes[:, j], unit)
            margins[side, j] = std_error[j] * ridge.reach(critical[j])
    return margins


class _Profile:
    """The least loss at each distance along `axis`, in standard errors."""

    def __init__(self, information: Information, axis: np.ndarray, unit: float) -> None:
        self._objective, self._centre = information.objective, information.centred
        self._axis, self._root = axis / np.linalg.norm(axis), unit * information.root
        self._least, self._variance = self._objective.at(self._centre), unit**2
        #: Where the other parameters last settled, for each unit of distance.
        self._drift = np.zeros(len(axis))

    def reach(self, critical: float) -> float:
        """Newton's method on the root of twice the rise, which is nearly straight, in a bracket."""
        inside, outside, distance = 0.0, np.inf, critical
        noise = 4 * self._least.rounding / self._variance
        for _ in range(_MOST_STEPS):
            rise, slope = self._settle(distance, noise)
            root = np.sqrt(2 * np.maximum(rise, 0))
            if abs(root - critical) < _TOLERANCE + noise:
                return distance
            inside, outside = (distance, outside) if root < critical else (inside, distance)
            if inside > _FAR:
                return np.inf
            distance = min(distance + (critical - root) * root / slope, _GROWTH * distance)
            if not inside < distance < outside:
                distance = min((inside + outside) / 2, _GROWTH * (inside or np.inf))
        return np.nan

    def _settle(self, distance: float, noise: float) -> tuple[float, float]:
        """The least rise in the loss, and its slope; NaN if the others do not settle."""
        from scipy.optimize import minimize  # slow to import

        def across(vector: np.ndarray) -> np.ndarray:
            return vector - self._axis * (self._axis @ vector)

        def rise(others: np.ndarray) -> tuple[float, np.ndarray]:
            params = self._centre + (distance * self._axis + across(others)) @ self._root
            point = self._objective.at(params.astype(self._centre.dtype))
            value = (point.value - self._least.value) / self._variance
            return np.inf if np.isnan(value) else value, self._root @ point.grad / self._variance

        def restricted(others: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = rise(others)
            return value, across(gradient)

        start, options = distance * self._drift, {"gtol": _SETTLED}
        found = minimize(restricted, start, jac=True, method="BFGS", options=options)
        if not np.sum(found.jac**2) <= len(start) * (100 * _SETTLED**2 + noise):
            return np.nan, np.nan
        self._drift = found.x / distance
        return found.fun, self._axis @ rise(found.x)[1]
