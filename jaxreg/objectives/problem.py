"""`Problem`: a loss and data, as a function of one flat vector of parameters."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.losses.facts import RowLoss, as_loss
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.data import Data, checked_weights
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.model import ModelObjective, OnlyCounted, RowModel
from jaxreg.objectives.rows import RowFunction, Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.objectives.sampling import draw_sample, sample_size, unusualness
from jaxreg.objectives.storage import Storage
from jaxreg.runtime.checks import is_sparse, real_array, require_finite, require_number
from jaxreg.runtime.compiling import compiled, make_room
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.pinning import Pinned
from jaxreg.runtime.precision import (
    as_floats,
    eagerly,
    full_precision,
    is_traced,
    library_of,
    to_host,
    under_transformation,
    working_dtype,
)


class Parameters(NamedTuple):
    coef: Any
    intercept: Any


class ParametersWithExtra(NamedTuple):
    coef: Any
    intercept: Any
    extra: Any


class Problem:
    """Minimise Σ weightsᵢ·loss(zᵢ, yᵢ) + ½·l2·‖w‖² + l1·‖w‖₁, where z = Xw + b + offset.

    The parameters are one flat vector: w, then b if there is an intercept, then `extra`.

    With `outputs=k`, z has k entries, each with its own w and b. With `extra`, a pytree of starting
    values, the loss is `loss(z, y, extra)` and `extra` is fitted too, with no penalty. With `model`
    and `init`, z is `model(params, x) + offset` for each row x, there is no intercept, and the
    penalties apply to all of the model's parameters, which start at `init`.

    X is an array, on the host or on devices; a sparse matrix; the path of an npy file or of
    Parquet; or what `shard` or `stream` gives. A large X is shared, not copied, and never written
    to; leave it unchanged while in use.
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
        outputs: int | None = None,
        extra: Any = None,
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
        if model is not None and is_sparse(X):
            raise TypeError("A nonlinear model reads whole rows, so X must be dense, not sparse.")
        self.loss, self.l2, self.l1, self.dtype = as_loss(loss), l2, l1, dtype
        self.intercept = bool(intercept) and model is None
        scalar_rows = model is not None and np.ndim(X) == 1
        with full_precision(), eagerly():
            self.data = Data.checked(self.loss, X, y, weights, offset, outputs, scalar_rows)
        with full_precision():
            self._extra_start, extra_layout = self._checked_extra(extra)
            self.row_loss = RowFunction(Pinned(self.loss.function), self.data.outputs, extra_layout)
            self.model: RowModel | None = None
            if model is not None:
                self._init, layout = flatten("init", init, working_dtype())
                require_finite("init", self._init)
                self.model = RowModel(Pinned(model), layout, scalar_rows, self.data.outputs)
            if not self.size:
                raise ValueError(
                    "X has no columns and there is no intercept, so nothing can be fitted."
                )
            self._use(self.data)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return (
            self.model.layout.size + self.row_loss.extras if self.model else self.arrangement.size
        )

    @property
    def arrangement(self) -> Arrangement:
        """How a linear model's parameters are ordered."""
        features, outputs = self.data.X.shape[1], self.data.outputs or 1
        return Arrangement(features, self.intercept, outputs, self.row_loss.extras)

    @property
    def layout(self) -> Layout:
        """The shape of a result's parameters: flat, or `init`'s, or that of `(init, extra)`."""
        if self.model is None:
            return Layout(jax.tree.structure(0), ((self.size,),))
        own, extra = self.model.layout, self.row_loss.extra
        if extra is None:
            return own
        pair = jax.tree_util.treedef_tuple([own.structure, extra.structure])
        return Layout(pair, own.shapes + extra.shapes)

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
        """A flat vector as `(coef, intercept)`, or for a nonlinear model shaped like `init`.

        With `extra`, it is `(coef, intercept, extra)` or `(params, extra)`.
        """
        p = self.vector("p", p)
        if self.model is not None:
            return self.layout.unflatten(p)
        table, features = self.arrangement.table(p), self.arrangement.features
        parts = table[:, :features], table[:, features:].sum(axis=1)
        if self.data.outputs is None:
            parts = parts[0][0], parts[1][0]
        if self.row_loss.extra is None:
            return Parameters(*parts)
        return ParametersWithExtra(*parts, self.row_loss.extra.unflatten(self.arrangement.extra(p)))

    def coef_and_intercept(self, p: np.ndarray) -> tuple[np.ndarray, Any]:
        """As in a `Fit`, where a nonlinear model's coefficients are its flat parameters."""
        return (p[: self.model.layout.size], 0.0) if self.model else self.unravel(p)[:2]

    def vector(self, name: str, p: Any) -> Any:
        """`p` as a checked vector of parameters. A nonlinear model's may be shaped like `init`."""
        vector = real_array(name, p) if self.model is None else flatten(name, p, working_dtype())[0]
        if vector.shape != (self.size,):
            extra = ", then extra" * bool(self.row_loss.extras)
            parts = f" (the coefficients, then the intercept{extra})" * self.intercept
            raise ValueError(
                f"{name} must be a vector of {self.size} numbers{parts}, "
                f"but has shape {vector.shape}."
            )
        return vector

    def default_start(self) -> Any:
        """`init`, or else zero with a nudge: autodiff gets many stable formulas wrong at z = 0."""
        dtype, extra = working_dtype(self.dtype), self._extra_start
        if self.model is not None:
            return library_of(self._init, extra).concatenate([self._init, extra]).astype(dtype)
        shape = self.arrangement.outputs, self.arrangement.columns
        uneven = np.exp(np.arange(shape[0] * shape[1]) / max(self.size, 1))  # so no row's z cancels
        table = uneven.reshape(shape) * (1e-100 if dtype == np.float64 else 1e-25)
        if self.intercept:
            table[:, :-1] = 0
        return self.arrangement.joined(table, extra).astype(dtype)

    def l1_weights(self) -> Any:
        """Each parameter's `l1` weight, or None if there is no such penalty."""
        if not is_traced(self.l1) and self.l1 == 0:
            return None
        penalised = self.model.layout.size if self.model else self.arrangement.coefficients
        return as_floats(self.l1 * (np.arange(self.size) < penalised), working_dtype(self.dtype))

    def objective(self, *, pad: bool = False, centre: bool = True) -> RowObjective:
        """The smooth part, as optimizers see it, in the current precision.

        With `pad`, a small X gains rows of no weight, to share its programs with other tables.
        """
        dtype, length = working_dtype(self.dtype), self._storage.padded_rows() if pad else None
        rows = self._rows.get((dtype, length)) or self._storage.rows(self.data, dtype, length)
        if not self.data.is_traced():
            self._rows[dtype, length] = rows
        matrix = self._storage.matrix(dtype, length, centre)
        if self.model and self.data.weights is not None and not self.data.is_traced():
            matrix = OnlyCounted.of(matrix, rows, self.data.X[self.data.weights.argmax()])
        common = self.row_loss, matrix, rows, as_floats(self.l2, dtype)
        return ModelObjective(*common, self.model) if self.model else LinearObjective(*common)

    @property
    def is_worth_sampling(self) -> bool:
        return self._unusualness is not None

    def sample(self, objective: LinearObjective) -> LinearObjective | None:
        """`objective` on a representative sample of the rows, if there are enough to gain by it."""
        size = sample_size(self.data.X, self.arrangement.columns)
        if size is None or self._unusualness is None:
            return None
        if size not in self._samples:
            start = self.default_start()
            self._samples[size] = draw_sample(objective, self.data, start, self._unusualness, size)
        return objective.replace(**self._samples[size])

    def varied(self, *, y: Any = None, weights: Any = None, **penalties: float) -> Self:
        """The problem with other targets, weights, `l2` or `l1`. It shares this one's X."""
        for name, penalty in penalties.items():
            require_number(name, penalty)
        other = copy.copy(self)
        vars(other).update(penalties)
        if weights is not None:
            other.data = other.data._replace(weights=checked_weights(weights, self.data.rows))
        if y is not None:
            other.data = other.data._replace(y=y)
        if other.data is not self.data:
            other._rows, other._samples = {}, {}
        return other

    def on(self, data: Data) -> Self:
        """The problem on other data, with the same kind of target."""
        other = copy.copy(self)
        other._use(data)
        return other

    def on_host(self) -> Self:
        """The same problem, for work in NumPy on its targets and weights."""
        other = copy.copy(self)
        other.data = self.data.on_host()
        return other

    def on_columns(self, chosen: np.ndarray) -> Self:
        names = self.data.columns and tuple(self.data.columns[j] for j in chosen)
        return self.on(self.data._replace(X=self.data.X[:, chosen], columns=names))

    @full_precision()
    def _use(self, data: Data) -> None:
        """Check that X is finite. For a large X, the same pass prepares for sampling its rows."""
        self.data, X = data, data.X
        self._storage = Storage(data, self.intercept, self.row_loss)
        self._rows: dict[tuple[np.dtype, int | None], Rows] = {}
        self._samples: dict[int, dict[str, Any]] = {}
        self._unusualness, finite = None, False
        iterative = not (
            self.model or self.loss.quadratic or is_sparse(X) or under_transformation()
        )
        if iterative and sample_size(X, self.arrangement.columns):
            matrix = self._storage.matrix(working_dtype(self.dtype), None, centre=True)
            self._unusualness, finite = unusualness(X, matrix)
        if not finite:
            require_finite("X", X, data.columns)

    def _checked_extra(self, extra: Any) -> tuple[Any, Layout | None]:
        declared, y = self.loss.extra, self.data.y
        if callable(declared) and is_traced(y) and extra is None:
            raise TypeError("Under jit, vmap or grad, y cannot suggest a start; pass extra=.")
        if callable(declared):
            declared = None if is_traced(y) else declared(self.data.counted_targets())
        if extra is None and declared is None:
            return np.zeros(0), None
        start, layout = flatten(
            "extra", declared if extra is None else extra, working_dtype(), True
        )
        require_finite("extra", start)
        if declared is not None:
            layout = flatten("extra", declared, working_dtype(), empty=True)[1]
            if layout.size != len(start):
                raise ValueError(f"extra must be shaped like {declared} for the {self.loss} loss.")
        return start, layout

    def _evaluate(self, function: Callable[..., jax.Array], **vectors: Any) -> Any:
        make_room()
        with full_precision():
            # Without centring, each entry's rounding error is that of the plain formula.
            objective = self.objective(pad=True, centre=False)
            dtype = objective.matrix.centre.dtype
            arrays = [as_floats(self.vector(*item), dtype) for item in vectors.items()]
            l1 = self.l1_weights()
            return to_host(function(objective, np.zeros((), dtype) if l1 is None else l1, *arrays))


_value = compiled(lambda objective, l1, p: objective.at(p).value + jnp.sum(l1 * p * jnp.sign(p)))
_grad = compiled(lambda objective, l1, p: objective.at(p).grad + l1 * jnp.sign(p))
_hessian = compiled(lambda objective, _, p: objective.hessian(p))
_hvp = compiled(lambda objective, _, p, vector: objective.hvp(p, vector))
