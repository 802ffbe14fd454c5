"""One row's loss as a function of its predictor: z, followed by any extra parameters.

With one output and nothing extra the predictor is a scalar, and otherwise a vector. Either way,
JAX's derivatives with respect to it are all that the solvers need of a loss.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.partition import gathered
from jaxreg.objectives.degree import is_quadratic
from jaxreg.objectives.fields import Fields
from jaxreg.objectives.two_way import two_way
from jaxreg.runtime.arrays import library
from jaxreg.runtime.checks import scalar_result
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.kernels import each_row
from jaxreg.runtime.precision import under_transformation
from jaxreg.runtime.struct import Struct
from jaxreg.runtime.tracing import Traced, shaped, trace, unjitted

#: A row's curvature has the square of its predictor's entries. Past this many it is not formed.
MOST_CURVED_WIDTH = 32


class Rows(NamedTuple):
    """What each row holds besides its features."""

    targets: Any
    weights: Any = None
    #: Shaped like the predictors.
    offsets: Any = None

    def weigh(self, per_row: Any) -> Any:
        return per_row if self.weights is None else _weighed(self._weights_like(per_row), per_row)

    def unweigh(self, per_row: Any) -> Any:
        if self.weights is None:
            return per_row
        weights = self._weights_like(per_row)
        return per_row / (weights + (weights == 0))

    def shift(self, predictors: Any) -> Any:
        return predictors if self.offsets is None else predictors + self.offsets

    def total_weight(self) -> Any:
        return len(self.targets) if self.weights is None else self.weights.sum()

    def weights_on_host(self) -> np.ndarray:
        return np.ones(len(self.targets)) if self.weights is None else gathered(self.weights)

    def is_counted(self) -> Any:
        return library().ones(len(self.targets), bool) if self.weights is None else self.weights > 0

    def counted(self) -> Any:
        """The number of rows that have any weight."""
        return len(self.targets) if self.weights is None else library().count_nonzero(self.weights)

    def _weights_like(self, per_row: Any) -> Any:
        return self.weights[(slice(None),) + (None,) * (per_row.ndim - 1)]


def _weighed(weights: Any, values: Any) -> Any:
    """A row of zero weight gives zero even if its loss overflows."""
    return library().where(weights == 0, 0, weights * values)


class RowFunction(NamedTuple):
    """A user's loss, and how a predictor becomes its arguments."""

    function: Callable[..., Any]
    #: The length of z; None if z is a scalar.
    outputs: int | None = None
    extra: Layout | None = None
    #: None unless y is a dict.
    fields: Fields | None = None

    def target(self, y: Any) -> Any:
        """The stored targets of one row or many, as the user's functions take them."""
        return y if self.fields is None else self.fields.named(y, may_index=not self.is_scalar)

    def target_dtype(self, y: Any, dtype: np.dtype) -> np.dtype:
        """Whole numbers stay whole where they may be classes, for a loss that indexes by them."""
        return np.dtype(np.int64) if not self.is_scalar and y.dtype.kind in "iu" else dtype

    @property
    def extras(self) -> int:
        return 0 if self.extra is None else self.extra.size

    @property
    def is_scalar(self) -> bool:
        return self.outputs is None and self.extra is None

    @property
    def width(self) -> int:
        """The number of entries in a predictor."""
        return (self.outputs or 1) + self.extras

    @property
    def row_work(self) -> int:
        """How many numbers a pass holds for each row: its curvature, or else several vectors."""
        return self.width * (self.width if self.width <= MOST_CURVED_WIDTH else 8)

    def traced(self, dtype: np.dtype, targets: Any) -> "TracedLoss":
        """The loss as it is now, for targets like these."""
        predictor = shaped(() if self.is_scalar else (self.width,), dtype)
        of_row = functools.partial(_row_loss, self._replace(function=unjitted(self.function)))
        examples = predictor, shaped(targets.shape[1:], targets.dtype)
        function = two_way("the loss", trace(of_row, *examples), *examples)
        return TracedLoss(function, self.outputs, self.extras, self.is_scalar)


def _row_loss(loss: RowFunction, predictor: jax.Array, y: jax.Array) -> jax.Array:
    z, extra = predictor, []
    if not loss.is_scalar:
        z = predictor[0] if loss.outputs is None else predictor[: loss.outputs]
        extra = [loss.extra.unflatten(predictor[loss.outputs or 1 :])] if loss.extra else []

    _require_arguments(loss.function, 2 + len(extra))

    def summed() -> Any:
        value = loss.function(z, loss.target(y), *extra)
        is_one_target = loss.fields is not None or not y.ndim
        if is_one_target or getattr(value, "shape", ()) != ((loss.outputs or len(y)),):
            return value
        if loss.outputs is None:
            raise ValueError(
                f"y has {len(y)} values for each row, and the loss returns one for each; "
                f"for several targets, pass outputs={len(y)}."
            )
        if _takes_one_z(loss, z, y, extra):
            raise ValueError(
                "The loss reads all of a row's values with a single z, so outputs would count each "
                f"row {loss.outputs} times; leave it out."
            )
        return value.sum()  # a loss for one target serves for several, one each

    return scalar_result("The loss", summed).astype(predictor.dtype)


def _require_arguments(function: Callable[..., Any], count: int) -> None:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except (NameError, ValueError):  # an annotation names nothing, or there is no signature
        return
    except TypeError as error:
        raise TypeError(
            "The loss is called for one row, as loss(z, y), or as loss(z, y, extra) if you pass "
            f"extra=; this one cannot be ({error})."
        ) from None


def _takes_one_z(loss: RowFunction, z: jax.Array, y: jax.Array, extra: list[Any]) -> bool:
    try:
        return not jnp.ndim(loss.function(z[0], y, *extra))
    except (IndexError, TypeError, ValueError):
        return False


class Terms(NamedTuple):
    """For each row, times its weight. A curvature is a square matrix, even of a scalar."""

    losses: Any
    slopes: Any
    curvatures: Any = None


def bent(curvatures: Any, changes: Any) -> Any:
    """Each row's curvature, a number or a matrix, times its change of predictor."""
    if changes.ndim == 1:
        return curvatures.reshape(-1) * changes
    return library().einsum("nij,nj->ni", curvatures, changes)


class TracedLoss(Struct):
    """A row's loss and its derivatives, for all the rows of a block."""

    function: Traced
    outputs: int | None
    extras: int
    is_scalar: bool

    @property
    def width(self) -> int:
        return (self.outputs or 1) + self.extras

    @property
    def is_quadratic(self) -> bool:
        return is_quadratic(self.function.program, len(self.function.captured))

    def predictors(self, z: Any, extra: Any) -> Any:
        if self.is_scalar:
            return z.reshape(len(z))
        xp, z = library(), z.reshape(len(z), -1)
        return xp.hstack([z, xp.broadcast_to(extra, (len(z), len(extra)))]) if self.extras else z

    def terms(self, predictors: Any, rows: Rows, curved: bool = False) -> Terms:
        """Unless `curved`, curvatures come only if they spare the host another program."""
        if curved or not (under_transformation() or self.width > MOST_CURVED_WIDTH):
            return Terms(*self._each_row(_second_order, self.width**2, predictors, rows))
        return Terms(*self._each_row(_first_order, 0, predictors, rows))

    def bends(self, predictors: Any, rows: Rows, changes: Any) -> Any:
        """Each row's curvature times its change of predictor."""
        if under_transformation() or self.width > MOST_CURVED_WIDTH:
            return self._each_row(_bend, self.width, predictors, rows, changes)[0]
        return bent(self.terms(predictors, rows).curvatures, changes)

    def _each_row(self, derive: Any, entries: int, predictors: Any, rows: Rows, *more: Any) -> Any:
        weights = predictors.dtype.type(1) if rows.weights is None else rows.weights
        if rows.weights is None and under_transformation():
            weights = None
        arrays = predictors, rows.targets, weights, *more
        return each_row(derive, self.function, *arrays, entries=entries + 2 * self.width + 3)


def _first_order(loss: Traced, predictor: jax.Array, y: jax.Array, weight: Any) -> tuple[Any, ...]:
    found = jax.value_and_grad(loss)(predictor, y)
    return found if weight is None else tuple(_weighed(weight, part) for part in found)


def _second_order(loss: Traced, predictor: jax.Array, y: jax.Array, weight: Any) -> tuple[Any, ...]:
    def along(change: jax.Array) -> tuple[Any, jax.Array]:
        first, bent = jax.jvp(lambda z: _first_order(loss, z, y, weight), (predictor,), (change,))
        return first, bent[1]

    if not predictor.ndim:
        first, curvature = along(jnp.ones_like(predictor))
        return *first, curvature.reshape(1, 1)
    axes = jnp.eye(len(predictor), dtype=predictor.dtype)
    first, curvature = jax.vmap(along, out_axes=(None, 0))(axes)
    return *first, curvature


def _bend(loss: Traced, predictor: jax.Array, y: jax.Array, weight: Any, change: Any) -> Any:
    return (jax.jvp(lambda z: _first_order(loss, z, y, weight)[1], (predictor,), (change,))[1],)
