"""The objective of a nonlinear model, for which z = model(params, x)."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.base import Costs
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.objectives.two_way import two_way
from jaxreg.runtime.checks import scalar_result, traced_call
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.precision import is_traced
from jaxreg.runtime.tracing import Traced, shaped, trace, unjitted


class RowModel(NamedTuple):
    """A user's model, and how flat parameters and one row of a matrix become its arguments."""

    function: Callable[..., Any]
    layout: Layout
    #: Whether X was a vector, so that the model expects each x as a scalar.
    scalar_rows: bool
    outputs: int | None

    @property
    def of_row(self) -> Callable[..., jax.Array]:
        """A function of the flat parameters and one row."""
        return functools.partial(_row_output, self._replace(function=unjitted(self.function)))

    def traced(self, dtype: np.dtype, features: int) -> Traced:
        """`of_row`, as it is now."""
        examples = shaped((self.layout.size,), dtype), shaped((features,), dtype)
        return two_way("the model", trace(self.of_row, *examples), *examples)


def _row_output(model: RowModel, params: jax.Array, row: jax.Array) -> jax.Array:
    def predict() -> Any:
        z = model.function(model.layout.unflatten(params), row[0] if model.scalar_rows else row)
        return z.reshape(()) if is_traced(z) and z.size == 1 else z

    if model.outputs is None:
        return scalar_result("The model", predict).astype(params.dtype)
    z = jnp.asarray(traced_call("The model", predict), params.dtype)
    if z.size != model.outputs:
        raise TypeError(f"The model must return {model.outputs} outputs, not shape {z.shape}.")
    return z.reshape(model.outputs)


class OnlyCounted(DesignMatrix):
    """A matrix with `filler` in place of its rows of no weight.

    A model that overflowed on one of those would still spoil the derivatives.
    """

    inner: DesignMatrix
    weights: Any
    filler: Any

    @classmethod
    def of(cls, matrix: DesignMatrix, rows: Rows, filler: np.ndarray) -> "OnlyCounted":
        filler = filler.astype(matrix.centre.dtype)
        return cls(matrix.centre, matrix.intercept, matrix, rows.weights, filler)

    @property
    def rows(self) -> int:
        return self.inner.rows

    def take(self, indices: jax.Array) -> jax.Array:
        return self._filled(self.inner.take(indices), jnp.asarray(self.weights)[indices])

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        def visit_filled(block: Block, per_row: tuple[Any, jax.Array]) -> tuple[Any, Any]:
            return visit(block.mapped(lambda X: self._filled(X, per_row[1])), per_row[0])

        return self.inner.scan(visit_filled, (per_row, self.weights), combine)

    def _filled(self, features: jax.Array, weights: jax.Array) -> jax.Array:
        return jnp.where(weights[:, None] > 0, features, self.filler)


class ModelObjective(RowObjective):
    """The parameters are the model's, and then the loss's extra ones."""

    model: Traced
    #: The number of the model's own parameters.
    size: int

    @property
    def curves_by_differences(self) -> bool:
        return super().curves_by_differences or self.model.program.has_backward_rules

    def predict(self, block: Block, params: jax.Array) -> tuple[jax.Array, Callable[..., Any]]:
        predictors, pull_back = jax.vjp(lambda p: self._predictors(p, block.features), params)
        return predictors, lambda slopes: pull_back(slopes)[0]

    def row_gradients(self, block: Block, params: jax.Array, slopes: jax.Array) -> jax.Array:
        def paired(params: jax.Array, row: jax.Array, slopes: jax.Array) -> jax.Array:
            return jnp.vdot(self._predictors(params, row[None]), slopes)

        return jax.vmap(jax.grad(paired), (None, 0, 0))(params, block.features, slopes)

    def for_each_parameter(self, norms: jax.Array) -> jax.Array:
        of_outputs, of_extras = jnp.split(norms, [self.loss.outputs or 1])
        return jnp.hstack([jnp.full(self.size, of_outputs.min()), of_extras])

    @a_pass
    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        return jax.jvp(lambda p: self.at(p).grad, (params,), (vector,))[1]

    def costs(self, size: int) -> Costs:
        return Costs(hvp=1, hessian=1)

    def _predictors(self, params: jax.Array, features: jax.Array) -> jax.Array:
        own, extra = params[: self.size], params[self.size :]
        return self.loss.predictors(jax.vmap(self.model, (None, 0))(own, features), extra)
