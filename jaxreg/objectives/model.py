"""The objective of a nonlinear model, for which z = model(params, x)."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.objectives.base import Costs
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.checks import scalar_result, traced_call
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.pinning import Pinned
from jaxreg.runtime.precision import is_traced


@dataclasses.dataclass(frozen=True)
class RowModel:
    """A user's model as a function of flat parameters and one row of a matrix."""

    function: Pinned
    layout: Layout
    #: Whether X was a vector, so that the model expects each x as a scalar.
    scalar_rows: bool
    outputs: int | None

    def __call__(self, params: jax.Array, row: jax.Array) -> jax.Array:
        x = row[0] if self.scalar_rows else row

        def predict() -> Any:
            z = self.function(self.layout.unflatten(params), x)
            return z.reshape(()) if is_traced(z) and z.size == 1 else z

        if self.outputs is None:
            return scalar_result("The model", predict).astype(params.dtype)
        z = jnp.asarray(traced_call("The model", predict), params.dtype)
        if z.size != self.outputs:
            raise TypeError(f"The model must return {self.outputs} outputs, not shape {z.shape}.")
        return z.reshape(self.outputs)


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
    """The parameters are the model's, which are all penalised, and then the loss's extra ones."""

    model: RowModel

    def predict(self, block: Block, params: jax.Array) -> tuple[jax.Array, Callable[..., Any]]:
        predictors, pull_back = jax.vjp(lambda p: self._predictors(p, block.features), params)
        return predictors, lambda slopes: pull_back(slopes)[0]

    def row_gradients(self, block: Block, params: jax.Array, slopes: jax.Array) -> jax.Array:
        def paired(params: jax.Array, row: jax.Array, slopes: jax.Array) -> jax.Array:
            return jnp.vdot(self._predictors(params, row[None]), slopes)

        return jax.vmap(jax.grad(paired), (None, 0, 0))(params, block.features, slopes)

    def penalised(self) -> np.ndarray:
        return np.arange(self.model.layout.size + self.loss.extras) < self.model.layout.size

    def for_each_parameter(self, norms: jax.Array) -> jax.Array:
        of_outputs, of_extras = jnp.split(norms, [self.loss.outputs or 1])
        return jnp.hstack([jnp.full(self.model.layout.size, of_outputs.min()), of_extras])

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        return jax.jvp(lambda p: self.at(p).grad, (params,), (vector,))[1]

    def costs(self, size: int) -> Costs:
        return Costs(hvp=1, hessian=1)

    def _predictors(self, params: jax.Array, features: jax.Array) -> jax.Array:
        own, extra = params[: self.model.layout.size], params[self.model.layout.size :]
        return self.loss.predictors(jax.vmap(self.model, (None, 0))(own, features), extra)
