"""`Problem`: a loss and data, as a function of one flat vector of parameters."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.frames.alignment import require_same_order
from jaxreg.losses.facts import RowLoss, as_loss
from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.features import require_finite_rows
from jaxreg.matrices.storage import Storage
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.data import Data, checked_weights
from jaxreg.objectives.first_look import FirstLook
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.model import ModelObjective, OnlyCounted, RowModel
from jaxreg.objectives.penalties import PenaltyFactors, checked_penalty_weights, deviations
from jaxreg.objectives.rows import RowFunction, Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.objectives.sampling import sample_size
from jaxreg.runtime.arrays import library
from jaxreg.runtime.checks import real_array, require_finite, require_number
from jaxreg.runtime.compiling import make_room
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.options import checking_options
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
from jaxreg.wording import words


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

    Args:
        loss: `loss(z, y)` for one row, written with `jax.numpy`.
        X: an array, on the host or on devices; a sparse matrix; the path of an npy file or of
            Parquet; or what `shard` or `stream` gives. A large X is shared, not copied, and never
            written to; leave it unchanged while in use.
        y: the targets. For a dict of arrays, the loss gets a dict of the row's values.
        l2: the ridge penalty.
        l1: the lasso penalty.
        penalty_weights: a factor on each column's penalties, as an array or a dict by name.
            0 frees a column.
        standardize: whether to penalise the coefficients that the columns would have if their
            standard deviations were 1. The parameters stay in your units.
        weights: a factor on each row's loss.
        offset: added to each row's z.
        intercept: whether there is a b. It has no penalty.
        outputs: gives z this many entries, each with its own w and b.
        extra: a pytree of starting values for `loss(z, y, extra)`, fitted with no penalty.
        model: makes z `model(params, x) + offset` for each row x. There is then no intercept, and
            the penalties apply to the model's parameters.
        init: the model's parameters at the start.
        dtype: `np.float32` to work in it; by default float64.

    Example:
        >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5], l2=2)
        >>> jaxreg.minimize(problem).params.round(6)
        array([1., 2.])
    """

    @checking_options
    def __init__(
        self,
        loss: RowLoss,
        X: Any,
        y: Any,
        *,
        l2: float = 0.0,
        l1: float = 0.0,
        penalty_weights: Any = None,
        standardize: bool = False,
        weights: Any = None,
        offset: Any = None,
        intercept: bool = True,
        outputs: int | None = None,
        extra: Any = None,
        model: Callable[[Any, Any], Any] | None = None,
        init: Any = None,
        dtype: Any = None,
    ) -> None:
        require_number(words().option("l2"), l2)
        require_number(words().option("l1"), l1)
        for name, switch in ("intercept", intercept), ("standardize", standardize):
            if not isinstance(switch, bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {switch!r}.")
        if standardize and model is not None:
            raise ValueError("standardize is for linear models; give penalty_weights instead.")
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
        if (model is None) != (init is None) or not (model is None or callable(model)):
            raise TypeError(
                "A nonlinear model needs both model=, a function(params, x), and init=."
            )
        self.loss, self.l2, self.l1, self.dtype = as_loss(loss), l2, l1, dtype
        self.intercept = bool(intercept) and model is None
        scalar_rows = model is not None and np.ndim(X) == 1
        require_same_order({"X": X, "y": y, "weights": weights, "offset": offset})
        with full_precision(), eagerly():
            self.data = Data.checked(
                self.loss, X, y, weights, offset, outputs, scalar_rows, model is not None
            )
        with full_precision():
            self._extra_start, extra_layout = self._checked_extra(extra)
            self.row_loss = RowFunction(
                self.loss.function, self.data.outputs, extra_layout, self.data.fields
            )
            self.model: RowModel | None = None
            if model is not None:
                self._init, layout = flatten("init", init, working_dtype())
                require_finite("init", self._init)
                self.model = RowModel(model, layout, scalar_rows, self.data.outputs)
            if not self.size:
                raise ValueError(
                    "X has no columns and there is no intercept, so nothing can be fitted."
                )
            names = self.model.layout.names("params") if self.model else self.data.columns
            count = self.model.layout.size if self.model else self.data.X.shape[1]
            penalty_weights = checked_penalty_weights(penalty_weights, count, names)
            self.penalty_factors = PenaltyFactors.of(penalty_weights)
            self._use(self.data)
            if standardize:
                self.penalty_factors = PenaltyFactors.of(penalty_weights, self._deviations())
            if self.data.y.ndim > 1:
                self.objective()  # which finds out whether the loss suits several values a row

    @property
    def size(self) -> int:
        """The number of parameters."""
        return (
            self.model.layout.size + self.row_loss.extras if self.model else self.arrangement.size
        )

    @functools.cached_property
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
        """The objective, with its penalties.

        Args:
            p: the flat parameters.

        Returns:
            A number.

        Example:
            >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5])
            >>> problem.value([2, 0])
            1.5
        """
        return self._evaluate(_value, p=p)

    def grad(self, p: Any) -> np.ndarray:
        """The gradient. The `l1` penalty adds nothing to it where a coefficient is zero.

        Args:
            p: the flat parameters.

        Returns:
            A vector like `p`.

        Example:
            >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5])
            >>> problem.grad([2, 0])
            array([-3., -3.])
        """
        return self._evaluate(_grad, p=p)

    def hessian(self, p: Any) -> np.ndarray:
        """The second derivatives: for a linear model, XᵀRX and the `l2` penalty's.

        Args:
            p: the flat parameters.

        Returns:
            A symmetric matrix.

        Example:
            >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5])
            >>> problem.hessian([2, 0]).tolist()
            [[5.0, 3.0], [3.0, 3.0]]
        """
        return self._evaluate(lambda objective, _, p: objective.hessian(p), p=p)

    def hvp(self, p: Any, v: Any) -> np.ndarray:
        """The Hessian at `p` times `v`, without forming the Hessian.

        Args:
            p: the flat parameters.
            v: a vector like `p`.

        Returns:
            A vector like `p`.

        Example:
            >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5])
            >>> problem.hvp([2, 0], [1, 0])
            array([5., 3.])
        """
        return self._evaluate(lambda objective, _, p, v: objective.hvp(p, v), p=p, v=v)

    def unravel(self, p: Any) -> Any:
        """A flat vector in its parts.

        Args:
            p: the flat parameters.

        Returns:
            `(coef, intercept)`, or for a nonlinear model a pytree like `init`. With `extra`,
            `(coef, intercept, extra)` or `(params, extra)`.

        Example:
            >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5])
            >>> problem.unravel([2, 0]).coef
            array([2])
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
        weights = self.l1 * self._for_each_parameter(self.penalty_factors.l1)
        return as_floats(weights, working_dtype(self.dtype))

    def free_columns(self) -> np.ndarray:
        """Which of X's columns no penalty touches."""
        return (self.penalty_factors.l1 == 0) | (self.l2 == 0 and self.l1 == 0)

    def objective(
        self, *, to_compile: bool = False, pad: bool = False, centre: bool = True
    ) -> RowObjective:
        """The smooth part, for optimizers, in the current precision, with the loss as it is now.

        Unless it is wanted `to_compile`, NumPy reads a linear model's X if it can. With `pad`, a
        nonlinear model's small X gains rows of no weight, to share its programs with other tables.
        """
        dtype, data, model = working_dtype(self.dtype), self.data, self.model
        to_compile = to_compile or model is not None or under_transformation()
        length = self._storage.padded_rows() if pad and model else None
        matrix = self._storage.matrix(dtype, centre, to_compile, length)
        key = dtype, matrix.on_host, length
        rows = self._rows.get(key) or self._rows_beside(matrix)
        if not data.is_traced():
            self._rows[key] = rows
        loss, l2 = self.row_loss.traced(dtype, rows.targets), as_floats(self.l2, dtype)[()]
        factors = as_floats(self._for_each_parameter(self.penalty_factors.l2), dtype)
        if model is None:
            return LinearObjective(loss, matrix, rows, l2, factors)
        if data.weights is not None and not data.is_traced():
            matrix = OnlyCounted.of(matrix, rows, data.X[data.weights.argmax()])
        traced = model.traced(dtype, data.X.shape[1]).on_device()
        return ModelObjective(loss, matrix, rows, l2, factors, traced, model.layout.size)

    def varied(self, *, y: Any = None, weights: Any = None, **penalties: float) -> Self:
        """The problem with other targets, weights, `l2` or `l1`. It shares this one's X."""
        for name, penalty in penalties.items():
            require_number(words().option(name), penalty)
        other = copy.copy(self)
        vars(other).update(penalties)
        if weights is not None:
            other.data = other.data._replace(weights=checked_weights(weights, self.data.rows))
        if y is not None:
            other.data = other.data._replace(y=y)
        if other.data is not self.data:
            other._rows = {}
        return other

    def on(self, data: Data, factors: PenaltyFactors) -> Self:
        """The problem on other data that is known to be sound, with the same kind of target."""
        other = copy.copy(self)
        other.penalty_factors = factors
        other._use(data, is_checked=True)
        return other

    def on_host(self) -> Self:
        """The same problem, for work in NumPy on its targets and weights."""
        other = copy.copy(self)
        other.data = self.data.on_host()
        return other

    def on_columns(self, chosen: np.ndarray) -> Self:
        names = self.data.columns and tuple(self.data.columns[j] for j in chosen)
        data = self.data._replace(X=self.data.X[:, chosen], columns=names)
        return self.on(data, self.penalty_factors.on_columns(chosen))

    @full_precision()
    def _use(self, data: Data, is_checked: bool = False) -> None:
        """Check that X is finite. For a large X, the same pass prepares for the fit."""
        self.data = data
        vars(self).pop("arrangement", None)
        self._storage = Storage(data.X, data.weights, self.intercept, self.row_loss.row_work)
        self._rows: dict[tuple[Any, ...], Rows] = {}
        self.first_look = self._look_at_rows()
        if not (is_checked or self.first_look.shows_finite):
            require_finite_rows("X", data.X, data.columns)

    def _look_at_rows(self) -> FirstLook:
        if self.model or under_transformation():
            return FirstLook()
        data, storage = self.data, self._storage
        size = sample_size(data.rows, self.arrangement.columns, storage.most_sampled_entries)
        if size is None:
            return FirstLook()
        objective = self.objective()
        assert isinstance(objective, LinearObjective)
        return FirstLook.of(objective, self.default_start(), storage, data.y, size)

    def _deviations(self) -> Any:
        """A matrix with no intercept is not centred, and its sums of squares would cancel."""
        data, dtype = self.data, working_dtype(self.dtype)
        storage = self._storage if self.intercept else Storage(data.X, data.weights, True, 1)
        matrix = storage.matrix(dtype, centre=True, to_compile=under_transformation())
        return deviations(matrix, storage.weights_beside(matrix, data.weights, dtype))

    def _for_each_parameter(self, factors: Any) -> Any:
        """Every output has the same factors, and the intercepts and `extra` have none."""
        xp = library_of(factors)
        factors = factors if self.model else xp.tile(factors, self.arrangement.outputs)
        return xp.concatenate([factors, np.zeros(self.size - len(factors), factors.dtype)])

    def _rows_beside(self, matrix: DesignMatrix) -> Rows:
        (_, y, weights, offset, *_), loss, dtype = self.data, self.row_loss, matrix.centre.dtype
        with eagerly():  # what is kept must not belong to a caller's trace
            targets = self._storage.beside(matrix, y, loss.target_dtype(y, dtype))
            offset = self._storage.beside(matrix, offset, dtype)
            if offset is not None and not loss.is_scalar:
                pad = jnp.pad if isinstance(offset, jax.Array) else np.pad
                offset = pad(offset.reshape(len(offset), -1), ((0, 0), (0, loss.extras)))
            return Rows(targets, self._storage.weights_beside(matrix, weights, dtype), offset)

    def _checked_extra(self, extra: Any) -> tuple[Any, Layout | None]:
        declared, y = self.loss.extra, self.data.y
        if callable(declared) and is_traced(y) and extra is None:
            raise TypeError("Under jit, vmap or grad, y cannot suggest a start; pass extra=.")
        if callable(declared) and is_traced(y):
            declared = None
        elif callable(declared):
            y, fields = self.data.counted_targets(), self.data.fields
            declared = declared(y if fields is None else fields.named(y, may_index=True))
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

    def _evaluate(self, function: Callable[..., Any], **vectors: Any) -> Any:
        make_room()
        with full_precision():
            # Without centring, each entry's rounding error is that of the plain formula.
            objective = self.objective(pad=True, centre=False)
            arrays = [as_floats(self.vector(*item), objective.l2.dtype) for item in vectors.items()]
            l1 = self.l1_weights()
            return to_host(function(objective, 0 if l1 is None else l1, *arrays))


def _value(objective: RowObjective, l1: Any, p: Any) -> Any:
    return objective.at(p).value + (l1 * p * library().sign(p)).sum()


def _grad(objective: RowObjective, l1: Any, p: Any) -> Any:
    return objective.at(p).grad + l1 * library().sign(p)
