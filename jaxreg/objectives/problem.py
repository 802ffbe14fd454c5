"""`Problem`: a loss and data, as a function of one flat vector of parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.losses import RowLoss, as_loss
from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.dense import SmallMatrix, dense_matrix, on_device, typical_row
from jaxreg.objectives.data import Data
from jaxreg.objectives.linear import LinearObjective, Rows
from jaxreg.objectives.sampling import draw_sample, sample_size, unusualness
from jaxreg.runtime.checks import real_array, require_finite, require_number
from jaxreg.runtime.pinning import Pinned
from jaxreg.runtime.precision import (
    as_floats,
    full_precision,
    is_traced,
    to_host,
    under_transformation,
    working_dtype,
)


class Parameters(NamedTuple):
    coef: Any
    intercept: Any


class Problem:
    """Minimise Σ weightsᵢ·loss(zᵢ, yᵢ) + ½·l2·‖w‖², where z = Xw + b + offset.

    The parameters are one flat vector: w, then b if there is an intercept. A large X is shared, not
    copied, and never written to; leave it unchanged while the problem is in use.
    """

    def __init__(
        self,
        loss: RowLoss,
        X: Any,
        y: Any,
        *,
        l2: float = 0.0,
        weights: Any = None,
        offset: Any = None,
        intercept: bool = True,
        dtype: Any = None,
    ) -> None:
        require_number("l2", l2)
        if not isinstance(intercept, bool | np.bool_):
            raise TypeError(f"intercept must be True or False, not {intercept!r}.")
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
        self.loss = as_loss(loss)
        self.l2 = l2
        self.intercept = bool(intercept)
        self.dtype = dtype
        self._on_device: dict[np.dtype, tuple[DesignMatrix, Rows]] = {}
        with full_precision(), jax.ensure_compile_time_eval():
            self.data = Data.checked(self.loss, X, y, weights, offset)
        if not self.size:
            raise ValueError(
                "X has no columns and there is no intercept, so nothing can be fitted."
            )
        with full_precision():
            self._unusualness = self._survey()

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.data.X.shape[1] + self.intercept

    def value(self, p: Any) -> float:
        return self._evaluate(_value, p=p)

    def grad(self, p: Any) -> np.ndarray:
        return self._evaluate(_grad, p=p)

    def hessian(self, p: Any) -> np.ndarray:
        return self._evaluate(_hessian, p=p)

    def hvp(self, p: Any, v: Any) -> np.ndarray:
        """The Hessian at `p` times `v`, without forming the Hessian."""
        return self._evaluate(_hvp, p=p, v=v)

    def unravel(self, p: Any) -> Parameters:
        """Split a flat vector into coefficients and intercept (0 if there is none)."""
        p = self.vector("p", p)
        return Parameters(p[:-1], p[-1]) if self.intercept else Parameters(p, 0.0)

    def vector(self, name: str, p: Any) -> Any:
        """`p`, checked to be a vector of this problem's parameters."""
        vector = real_array(name, p)
        if vector.shape != (self.size,):
            parts = "the coefficients, then the intercept" if self.intercept else "the coefficients"
            raise ValueError(
                f"{name} must be a vector of {self.size} numbers ({parts}), "
                f"but has shape {vector.shape}."
            )
        return vector

    def default_start(self) -> np.ndarray:
        """Zero, but for a nudge: autodiff gets many stable formulas wrong at exactly z = 0."""
        dtype = working_dtype(self.dtype)
        nudge = 1e-100 if dtype == np.float64 else 1e-25
        if self.intercept:
            return np.append(np.zeros(self.size - 1), nudge).astype(dtype)
        return (nudge * np.exp(np.arange(self.size) / self.size)).astype(dtype)

    def objective(self) -> LinearObjective:
        """What optimizers work on, in the current precision."""
        matrix, rows = self._arrays()
        l2 = as_floats(self.l2, matrix.centre.dtype)
        return LinearObjective(Pinned(self.loss.function), matrix, rows, l2)

    def sample(self, objective: LinearObjective) -> LinearObjective | None:
        """`objective` on a representative sample of the rows, if there are enough to gain by it."""
        size = sample_size(len(self.data.X), self.size)
        if size is None or self._unusualness is None:
            return None
        return draw_sample(objective, self.data, self._unusualness, size)

    def _arrays(self) -> tuple[DesignMatrix, Rows]:
        dtype = working_dtype(self.dtype)
        if dtype in self._on_device:
            return self._on_device[dtype]
        X, y, weights, offset, _ = self.data
        centre = np.zeros(X.shape[1], dtype)
        if self.intercept and not is_traced(X):
            centre[:] = typical_row(X, None if is_traced(weights) else weights)
        with jax.ensure_compile_time_eval():  # what is kept must not belong to a caller's trace
            rows = jax.tree.map(lambda array: on_device(array, dtype), Rows(y, weights, offset))
            arrays = dense_matrix(X, centre, self.intercept), rows
        if not self.data.is_traced():
            self._on_device[dtype] = arrays
        return arrays

    def _survey(self) -> np.ndarray | None:
        """Check that X is finite. For a large X, the same pass prepares for sampling its rows."""
        X, matrix = self.data.X, self._arrays()[0]
        small = isinstance(matrix, SmallMatrix) and sample_size(len(X), self.size) is None
        unusual = None if small or under_transformation() else unusualness(X, matrix)
        if unusual is None or not np.isfinite(unusual.sum()):
            require_finite("X", X, self.data.columns)
        return unusual

    def _evaluate(self, function: Callable[..., jax.Array], **vectors: Any) -> Any:
        with full_precision():
            objective = self.objective()
            centre = objective.matrix.centre
            # Without centring, each entry's rounding error is that of the plain formula.
            plain = objective.replace(matrix=objective.matrix.replace(centre=np.zeros_like(centre)))
            arrays = [as_floats(self.vector(*item), centre.dtype) for item in vectors.items()]
            return to_host(function(plain, *arrays))


_value = jax.jit(lambda objective, params: objective.at(params).value)
_grad = jax.jit(lambda objective, params: objective.at(params).grad)
_hessian = jax.jit(lambda objective, params: objective.hessian(params))
_hvp = jax.jit(lambda objective, params, vector: objective.hvp(params, vector))
