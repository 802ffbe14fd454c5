"""Where a linear model's coefficients, intercepts and extra parameters lie in its flat vector."""

import functools
from typing import Any

import numpy as np

from jaxreg.runtime.precision import library_of
from jaxreg.runtime.struct import Struct


class Arrangement(Struct):
    """Each output's coefficients in turn, then each one's intercept, then the extra parameters.

    Methods take NumPy or JAX arrays, with the parameters in the last axis.
    """

    features: int
    intercept: bool
    outputs: int = 1
    extras: int = 0

    @property
    def columns(self) -> int:
        return self.features + self.intercept

    @property
    def coefficients(self) -> int:
        return self.outputs * self.features

    @property
    def size(self) -> int:
        return self.outputs * self.columns + self.extras

    def table(self, params: Any) -> Any:
        """For each output, its coefficients and then its intercept."""
        shape = (*params.shape[:-1], self.outputs)
        coef = params[..., : self.coefficients].reshape(*shape, self.features)
        intercepts = params[..., self.coefficients : self.size - self.extras]
        return library_of(params).concatenate(
            [coef, intercepts.reshape(*shape, self.intercept + 0)], -1
        )

    def extra(self, params: Any) -> Any:
        return params[..., self.size - self.extras :]

    def joined(self, table: Any, extra: Any) -> Any:
        """The inverse of `table` and `extra`."""
        xp, leading = library_of(table, extra), table.shape[:-2]
        coef, intercepts = table[..., : self.features], table[..., self.features :]
        if not leading:  # which copies the coefficients just once
            return xp.concatenate([coef, intercepts, extra], None)
        coef = coef.reshape(*leading, self.coefficients)
        intercepts = intercepts.reshape(*leading, self.outputs * self.intercept)
        return xp.concatenate([coef, intercepts, extra], -1)

    def common_shift(self, params: Any) -> Any:
        """Each column's mean over the outputs, in the place of each of them."""
        table = self.table(params)
        means = library_of(table).broadcast_to(table.mean(axis=-2, keepdims=True), table.shape)
        return self.joined(means, 0 * self.extra(params))

    def ranges(self, params: Any) -> Any:
        """Each column's range over the outputs, likewise; for an extra parameter, its size."""
        table = self.table(params)
        xp = library_of(table)
        ranges = xp.broadcast_to(xp.ptp(table, axis=-2, keepdims=True), table.shape)
        return self.joined(ranges, abs(self.extra(params)))

    def places(self, features: np.ndarray) -> np.ndarray:
        """Where the parameters of a model with only these `features` lie among ours."""
        firsts = self.features * np.arange(self.outputs)[:, None]
        return np.append(firsts + features, np.arange(self.coefficients, self.size))

    @functools.cached_property
    def is_coefficient(self) -> np.ndarray:
        return np.arange(self.size) < self.coefficients

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """For each parameter, the entry of a row's predictor that it moves."""
        outputs = np.repeat(np.arange(self.outputs)[:, None], self.columns, axis=1)
        return self.joined(outputs, self.outputs + np.arange(self.extras))


class Centring(Struct):
    """Moves between the user's intercepts and those of the centred columns. Each map is linear."""

    arrangement: Arrangement
    centre: Any

    def centred_params(self, params: Any) -> Any:
        return self._move_intercepts(params, self.centre)

    def users_params(self, params: Any) -> Any:
        return self._move_intercepts(params, -self.centre)

    def centred_grad(self, grad: Any) -> Any:
        return self._move_slopes(grad, -self.centre)

    def users_grad(self, grad: Any) -> Any:
        return self._move_slopes(grad, self.centre)

    def _move_intercepts(self, params: Any, centre: Any) -> Any:
        if not self.arrangement.intercept:
            return params
        coef, intercepts, extra = self._parts(params)
        moved = intercepts + coef @ centre
        flat = params[..., : self.arrangement.coefficients]
        return library_of(moved).concatenate([flat, moved, extra], -1)

    def _move_slopes(self, grad: Any, centre: Any) -> Any:
        if not self.arrangement.intercept:
            return grad
        slopes, intercepts, extra = self._parts(grad)
        moved = slopes + intercepts[..., None] * centre
        flat = moved.reshape(*grad.shape[:-1], self.arrangement.coefficients)
        return library_of(moved).concatenate([flat, intercepts, extra], -1)

    def _parts(self, vector: Any) -> tuple[Any, Any, Any]:
        outputs, features = self.arrangement.outputs, self.arrangement.features
        first, last = outputs * features, outputs * (features + 1)
        table = vector[..., :first].reshape(*vector.shape[:-1], outputs, features)
        return table, vector[..., first:last], vector[..., last:]
