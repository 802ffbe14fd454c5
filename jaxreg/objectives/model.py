"""The objective of a nonlinear model, for which z = model(params, x)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.matrices.base import Block
from jaxreg.objectives.base import Costs
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.checks import scalar_result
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

    def __call__(self, params: jax.Array, row: jax.Array) -> jax.Array:
        x = row[0] if self.scalar_rows else row

        def predict() -> Any:
            z = self.function(self.layout.unflatten(params), x)
            return z.reshape(()) if is_traced(z) and z.size == 1 else z

        return scalar_result("The model", predict).astype(params.dtype)


class ModelObjective(RowObjective):
    """`l2` applies to every parameter."""

    model: Callable[[jax.Array, jax.Array], jax.Array]
    size: int

    def predict(self, block: Block, params: jax.Array) -> tuple[jax.Array, Callable[..., Any]]:
        z, pull_back = jax.vjp(lambda p: jax.vmap(self.model, (None, 0))(p, block.features), params)
        return z, lambda slopes: pull_back(slopes)[0]

    def jacobian(self, block: Block, params: jax.Array) -> jax.Array:
        return jax.vmap(jax.grad(self.model), (None, 0))(params, block.features)

    def penalty(self) -> jax.Array:
        return jnp.full(self.size, self.l2)

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        return jax.jvp(lambda p: self.at(p).grad, (params,), (vector,))[1]

    def costs(self, size: int) -> Costs:
        return Costs(hvp=1, hessian=1)
