"""A function that returns arrays, as one number: a weighted sum of its outputs.

With random weights, an error in any entry of the Jacobian shows in that sum's gradient.
"""

import contextlib
from typing import Any

import jax
import numpy as np

from jaxreg.runtime.flat import flatten
from jaxreg.verification import differences
from jaxreg.verification.calling import (
    Caller,
    Function,
    Space,
    WrongShape,
    from_blocks,
    holds_float32,
)

# The relative move that shows how much each output changes. Outputs count by their change, but
# for at least this share of their value, lest one's rounding drown all the others.
_MOVE, _LEAST_SHARE = 1e-3, 1e-6


class Outputs:
    def __init__(self, f: Function, space: Space) -> None:
        self._f, self._inputs, self._caller = f, space, Caller("f", f, space)
        self._dtype = np.dtype(np.float32 if holds_float32(self._caller.at_x) else np.float64)
        self.space = Space(self._caller.at_x, "f(x)")

    def random_weights(self) -> np.ndarray:
        rng, x, values = np.random.default_rng(0), self._inputs.x, self.space.x
        moves = _MOVE * np.where(x == 0, 1, x) * rng.uniform(-1, 1, (4, len(x)))
        changes = np.nan_to_num([abs(self._values(x + move) - values) for move in moves], posinf=0)
        sizes = np.maximum(changes.max(axis=0), _LEAST_SHARE * abs(values))
        factors = rng.choice([-1, 1], len(sizes)) * rng.uniform(0.5, 1, len(sizes))
        return factors * _MOVE / np.where(sizes > 0, sizes, sizes.max() or 1)

    def summed(self, weights: np.ndarray) -> Function:
        used = np.flatnonzero(weights)  # another output's NaN must not spoil it
        factors = weights[used].astype(self._dtype)
        return lambda x: flatten("f(x)", self._f(x), self._dtype)[0][used] @ factors

    def matrix(self, jacobian: Any) -> Any:
        """From a dense or sparse matrix, or from blocks as `jax.jacobian` gives them."""
        shape, is_sparse = (self.space.size, self._inputs.size), hasattr(jacobian, "tocsr")
        if is_sparse and jacobian.shape == shape:
            return jacobian.tocsr()
        with contextlib.suppress(ValueError, TypeError):  # blocks of several shapes
            if not is_sparse and np.shape(jacobian) == shape:
                return np.array(jacobian, float)
        if isinstance(jacobian, list) and self.space.is_array and self._inputs.is_array:
            jacobian = np.array(jacobian)
        if (matrix := from_blocks(jacobian, self.space, self._inputs)) is None:
            found = ", ".join(str(np.shape(block)) for block in jax.tree.leaves(jacobian))
            raise WrongShape(
                f"it has shape {found}, but the Jacobian of {shape[0]} outputs in {shape[1]} "
                f"parameters has shape {shape}"
            )
        return matrix

    def worst(self, jacobian: Function, point: np.ndarray, column: int) -> int:
        """The output whose entry in this column lies furthest outside what differences allow."""
        axis = 1.0 * (np.arange(len(point)) == column)
        scale = abs(point[column]) or 1
        claimed = (
            scale * self.matrix(Caller("jacobian", jacobian, self._inputs)(point))[:, [column]]
        )
        claimed = claimed @ np.ones(1)
        estimates, errors = differences.along(self._values, point, scale * axis).best(claimed)
        gaps = (abs(estimates - claimed) - errors).min(axis=0) * abs(self.random_weights())
        return int(np.where(np.isfinite(claimed), np.nan_to_num(gaps), np.inf).argmax())

    def _values(self, point: np.ndarray) -> np.ndarray:
        result = self._caller(point)
        return (
            self.space.x * np.nan if result is None else flatten("f(x)", result, np.dtype(float))[0]
        )
