"""Where a linear model's coefficients, intercepts and extra parameters lie in its flat vector."""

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
        leading = table.shape[:-2]
        coef = table[..., : self.features].reshape(*leading, self.coefficients)
        intercepts = table[..., self.features :].reshape(*leading, self.outputs * self.intercept)
        return library_of(table, extra).concatenate([coef, intercepts, extra], -1)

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
        table = self.arrangement.table(params)
        is_intercept = np.arange(self.arrangement.columns) == len(centre)
        moved = table + (table[..., :-1] @ centre)[..., None] * is_intercept
        return self.arrangement.joined(moved, self.arrangement.extra(params))

    def _move_slopes(self, grad: Any, centre: Any) -> Any:
        if not self.arrangement.intercept:
            return grad
        table = self.arrangement.table(grad)
        moved = table + table[..., -1:] * library_of(centre).pad(centre, (0, 1))
        return self.arrangement.joined(moved, self.arrangement.extra(grad))
