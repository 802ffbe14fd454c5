"""Any JAX function of a pytree, as an objective."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.runtime.checks import scalar_result
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.precision import as_floats, epsilon, is_traced
from jaxreg.runtime.tracing import Traced, shaped, trace, unjitted


class FunctionObjective(Objective):
    """`function(params, arrays)`, with every derivative from JAX."""

    function: Traced
    arrays: list[Any]

    @classmethod
    def of(
        cls, function: Callable[..., Any], layout: Layout, args: tuple[Any, ...], dtype: np.dtype
    ) -> "FunctionObjective":
        """Arrays and floats in `args` are data. Anything else, such as a size, is compiled in."""
        leaves, structure = jax.tree.flatten(args)
        arrays = [_as_data(leaf, dtype) for leaf in leaves if _is_data(leaf)]
        constants = tuple(None if _is_data(leaf) else leaf for leaf in leaves)
        flat = functools.partial(_value, unjitted(function), layout, structure, constants)
        return cls(trace(flat, shaped((layout.size,), dtype), arrays).on_device(), arrays)

    def value(self, params: jax.Array) -> jax.Array:
        return self.function(params, self.arrays)

    @a_pass
    def at(self, params: jax.Array) -> Point:
        value, grad = jax.value_and_grad(self.value)(params)
        # The terms of the function are hidden, so judge their size as if it were a sum of squares.
        terms = jnp.abs(value) + jnp.abs(grad) @ jnp.abs(params)
        return Point(
            params, value, grad, 256 * epsilon(value) * terms, jnp.sqrt(2 * jnp.abs(value))
        )

    @a_pass
    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        return jax.jvp(jax.grad(self.value), (params,), (vector,))[1]


def _value(
    function: Callable[..., Any],
    layout: Layout,
    structure: Any,
    constants: tuple[Any, ...],
    params: jax.Array,
    arrays: list[Any],
) -> jax.Array:
    data = iter(arrays)
    args = structure.unflatten([next(data) if leaf is None else leaf for leaf in constants])
    return scalar_result("f", function, layout.unflatten(params), *args).astype(params.dtype)


def _is_data(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "biufc"
    return isinstance(leaf, jax.Array | float) or hasattr(leaf, "to_numpy")


def _as_data(leaf: Any, dtype: np.dtype) -> Any:
    if isinstance(leaf, jax.Array) and (is_traced(leaf) or leaf.dtype == dtype):
        return leaf
    if isinstance(leaf, jax.Array) and not jnp.issubdtype(leaf.dtype, jnp.floating):
        return leaf
    array = np.asarray(leaf)
    return jax.device_put(as_floats(array, dtype) if array.dtype.kind == "f" else array.view())
