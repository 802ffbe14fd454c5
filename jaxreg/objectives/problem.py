"""`Problem`: a loss and data, as a function of one flat vector of parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.losses import RowLoss, as_loss
from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.dense import SmallMatrix, dense_matrix, on_device, typical_row
from jaxreg.objectives.data import Data
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.model import ModelObjective, RowModel
from jaxreg.objectives.rowwise import RowObjective, Rows
from jaxreg.objectives.sampling import draw_sample, sample_size, unusualness
from jaxreg.runtime.checks import real_array, require_finite, require_number
from jaxreg.runtime.compiling import compiled, make_room
from jaxreg.runtime.flat import Layout, flatten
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
    """Minimise Σ weightsᵢ·loss(zᵢ, yᵢ) + ½·l2·‖w‖² + l1·‖w‖₁, where z = Xw + b + offset.

    The parameters are one flat vector: w, then b if there is an intercept. With `model` and `init`,
    z is `model(params, x) + offset` for each row x, there is no intercept, and the penalties apply
    to all of the parameters, which start at `init`.

    A large X is shared, not copied, and never written to; leave it unchanged while in use.
    """

    def __init__(
        self,
        loss: RowLoss,
        X: Any,
        y: Any,
        *,
        l2: float = 0.0,
        l1: float = 0.0,
        weights: Any = None,
        offset: Any = None,
        intercept: bool = True,
        model: Callable[[Any, Any], Any] | None = None,
        init: Any = None,
        dtype: Any = None,
    ) -> None:
        require_number("l2", l2)
        require_number("l1", l1)
        if not isinstance(intercept, bool | np.bool_):
            raise TypeError(f"intercept must be True or False, not {intercept!r}.")
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
        if (model is None) != (init is None) or not (model is None or callable(model)):
            raise TypeError(
                "A nonlinear model needs both model=, a function(params, x), and init=."
            )
        self.loss, self.model = as_loss(loss), model
        self.l2, self.l1, self.dtype = l2, l1, dtype
        self.intercept = bool(intercept) and model is None
        self.scalar_rows = model is not None and np.ndim(X) == 1
        self._on_device: dict[np.dtype, tuple[DesignMatrix, Rows]] = {}
        with full_precision(), jax.ensure_compile_time_eval():
            self.data = Data.checked(self.loss, X, y, weights, offset, self.scalar_rows)
        with full_precision():
            self._init, self.layout = self._parameters(init)
            self._unusualness = self._survey()

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self._init)

    def value(self, p: Any) -> float:
        return self._evaluate(_value, p=p)

    def grad(self, p: Any) -> np.ndarray:
        """The gradient. The `l1` penalty adds nothing to it where a coefficient is zero."""
        return self._evaluate(_grad, p=p)

    def hessian(self, p: Any) -> np.ndarray:
        return self._evaluate(_hessian, p=p)

    def hvp(self, p: Any, v: Any) -> np.ndarray:
        """The Hessian at `p` times `v`, without forming the Hessian."""
        return self._evaluate(_hvp, p=p, v=v)

    def unravel(self, p: Any) -> Any:
        """A flat vector as `(coef, intercept)` or, for a nonlinear model, shaped like `init`."""
        p = self.vector("p", p)
        if self.model is not None:
            return self.layout.unflatten(p)
        return Parameters(p[:-1], p[-1]) if self.intercept else Parameters(p, 0.0)

    def vector(self, name: str, p: Any) -> Any:
        """`p` as a checked vector of parameters. A nonlinear model's may be shaped like `init`."""
        vector = real_array(name, p) if self.model is None else flatten(name, p, working_dtype())[0]
        if vector.shape != (self.size,):
            parts = " (the coefficients, then the intercept)" * self.intercept
            raise ValueError(
                f"{name} must be a vector of {self.size} numbers{parts}, "
                f"but has shape {vector.shape}."
            )
        return vector

    def default_start(self) -> Any:
        """`init`, or else zero with a nudge: autodiff gets many stable formulas wrong at z = 0."""
        dtype = working_dtype(self.dtype)
        nudge = 1 if self.model else 1e-100 if dtype == np.float64 else 1e-25
        return (nudge * self._init).astype(dtype)

    def l1_weights(self) -> Any:
        """Each parameter's `l1` weight, or None if there is no such penalty."""
        if not is_traced(self.l1) and self.l1 == 0:
            return None
        penalised = np.arange(self.size) < self.size - self.intercept
        return as_floats(self.l1 * penalised, working_dtype(self.dtype))

    def objective(self) -> RowObjective:
        """The smooth part, as optimizers see it, in the current precision."""
        matrix, rows = self._arrays()
        common = Pinned(self.loss.function), matrix, rows, as_floats(self.l2, matrix.centre.dtype)
        if self.model is None:
            return LinearObjective(*common)
        return ModelObjective(*common, self.row_model(), self.size)

    def row_model(self) -> RowModel:
        assert self.model is not None
        return RowModel(Pinned(self.model), self.layout, self.scalar_rows)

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
        if self.intercept:
            centre = typical_row(X, None if is_traced(weights) else weights).astype(dtype)
        if self.model and weights is not None and not self.data.is_traced() and not weights.all():
            # A model that overflows on a row of no weight would still spoil the derivatives.
            X = np.where(weights[:, None] > 0, X, X[weights.argmax()])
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
        unusual = None if small or self.model or under_transformation() else unusualness(X, matrix)
        if unusual is None or not np.isfinite(unusual.sum()):
            require_finite("X", X, self.data.columns)
        return unusual

    def _parameters(self, init: Any) -> tuple[Any, Layout]:
        """`init` as a vector, or the direction of a linear model's nudge; and their layout."""
        if self.model is not None:
            vector, layout = flatten("init", init, working_dtype())
            require_finite("init", vector)
            return vector, layout
        features = self.data.X.shape[1]
        if not features + self.intercept:
            raise ValueError(
                "X has no columns and there is no intercept, so nothing can be fitted."
            )
        uneven = np.exp(np.arange(features) / max(features, 1))  # so that no row's z cancels
        return flatten("p", np.append(0 * uneven, 1) if self.intercept else uneven, np.dtype(float))

    def _evaluate(self, function: Callable[..., jax.Array], **vectors: Any) -> Any:
        make_room()
        with full_precision():
            # Without centring, each entry's rounding error is that of the plain formula.
            objective = self.objective().without_centring()
            dtype = objective.matrix.centre.dtype
            arrays = [as_floats(self.vector(*item), dtype) for item in vectors.items()]
            l1 = self.l1_weights()
            return to_host(function(objective, np.zeros((), dtype) if l1 is None else l1, *arrays))


_value = compiled(lambda objective, l1, p: objective.at(p).value + jnp.sum(l1 * p * jnp.sign(p)))
_grad = compiled(lambda objective, l1, p: objective.at(p).grad + l1 * jnp.sign(p))
_hessian = compiled(lambda objective, _, p: objective.hessian(p))
_hvp = compiled(lambda objective, _, p, vector: objective.hvp(p, vector))
