"""Any JAX function of a pytree as an objective: its value, or half a sum of squares."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.passes import a_pass
from jaxreg.objectives import differences
from jaxreg.objectives.base import Objective, require_hessian_fits
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import Product
from jaxreg.objectives.point import Point
from jaxreg.runtime.checks import scalar_result, traced_call
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.modes import along_axes, modes_of
from jaxreg.runtime.precision import as_floats, epsilon, is_array, is_traced
from jaxreg.runtime.tracing import Traced, shaped, trace, unjitted


class Call(NamedTuple):
    """A user's `function(x, *args)`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    has_aux: bool = False
    gives_residuals: bool = False

    def objective(self, layout: Layout, dtype: np.dtype) -> "FunctionObjective":
        kind, read = (
            (ResidualObjective, _residuals) if self.gives_residuals else (FunctionObjective, _value)
        )
        function = self._traced(read, layout, dtype)
        modes_of(function).require_first("residuals" if self.gives_residuals else "f")
        return kind(function)

    def aux(self, layout: Layout, params: Any) -> Any:
        """The second of the function's results."""
        return _aux_at(self._traced(_aux, layout, params.dtype), params)

    def _traced(self, read: Callable[..., Any], layout: Layout, dtype: np.dtype) -> Traced:
        """Arrays and floats in `args` are data. Anything else, such as a size, is compiled in."""
        leaves, structure = jax.tree.flatten(
            self.args if isinstance(self.args, tuple) else (self.args,)
        )
        arrays = [_as_data(leaf, dtype) for leaf in leaves if _is_data(leaf)]
        constants = tuple(None if _is_data(leaf) else leaf for leaf in leaves)
        call = functools.partial(_call, unjitted(self.function), layout, structure, constants)
        flat = functools.partial(read, call, self.has_aux)
        return (
            trace(flat, arrays, shaped((layout.size,), dtype), varied=1).on_device().given(arrays)
        )


class FunctionObjective(Objective):
    """Derivatives come from JAX, in whichever direction it can take them."""

    function: Traced

    @property
    def curves_by_differences(self) -> bool:
        return not modes_of(self.function).second

    @a_pass
    def at(self, params: jax.Array) -> Point:
        value, grad = self._value_and_grad(params)
        # The terms of the function are hidden, so judge their size as if it were a sum of squares.
        terms = jnp.abs(value) + jnp.abs(grad) @ jnp.abs(params)
        return Point(
            params, value, grad, 256 * epsilon(value) * terms, jnp.sqrt(2 * jnp.abs(value))
        )

    def hvp(self, params: Any, vector: Any) -> Any:
        return self.hessian_product(params)(vector)

    def hessian_product(self, params: Any) -> Product:
        if self.curves_by_differences:
            return functools.partial(differences.product, self._grad, params, self._grad(params))
        return functools.partial(self._exact_product, params)

    def hessian(self, params: Any) -> Any:
        require_hessian_fits(len(params))
        if self.curves_by_differences:
            return differences.hessian(self._grad, params)[0]
        return super().hessian(params)

    def curvature(self, params: Any) -> Curvature:
        if not self.curves_by_differences:
            return super().curvature(params)
        require_hessian_fits(len(params))
        hessian, error = differences.hessian(self._grad, params)
        return Curvature.of_matrix(hessian, error=error)

    def _value(self, params: jax.Array) -> jax.Array:
        return self.function(params)

    def _value_and_grad(self, params: jax.Array) -> tuple[jax.Array, jax.Array]:
        if modes_of(self.function).reverse:
            return jax.value_and_grad(self._value)(params)
        grad = along_axes(lambda axis: jax.jvp(self._value, (params,), (axis,))[1], params)
        return self._value(params), grad

    def _grad(self, params: Any) -> Any:
        return self.at(params).grad

    @a_pass
    def _exact_product(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        return jax.jvp(lambda p: self._value_and_grad(p)[1], (params,), (vector,))[1]


class ResidualObjective(FunctionObjective):
    """½‖r‖², where the function gives the vector r."""

    @a_pass
    def gauss_newton_root(self, params: jax.Array) -> jax.Array:
        require_hessian_fits(len(params))
        if modes_of(self.function).forward:
            jacobian = along_axes(lambda v: jax.jvp(self.function, (params,), (v,))[1], params).T
        else:
            residuals, pull_back = jax.vjp(self.function, params)
            jacobian = along_axes(lambda row: pull_back(row)[0], residuals, at_once=False)
        return jnp.pad(jacobian, ((0, max(len(params) - len(jacobian), 0)), (0, 0)))

    def _value(self, params: jax.Array) -> jax.Array:
        return 0.5 * jnp.sum(self.function(params) ** 2)


def _call(
    function: Callable[..., Any],
    layout: Layout,
    structure: Any,
    constants: tuple[Any, ...],
    arrays: list[Any],
    params: jax.Array,
) -> Any:
    data = iter(arrays)
    args = structure.unflatten([next(data) if leaf is None else leaf for leaf in constants])
    return function(layout.unflatten(params), *args)


def _results(call: Callable[..., Any], has_aux: bool, *arguments: Any) -> Any:
    results = call(*arguments)
    if has_aux and not (isinstance(results, tuple | list) and len(results) == 2):
        raise TypeError("With has_aux=True, the function must return a pair: (value, aux).")
    return results if has_aux else (results, None)


def _value(call: Callable[..., Any], has_aux: bool, arrays: Any, params: jax.Array) -> jax.Array:
    value = scalar_result("f", lambda: _results(call, has_aux, arrays, params)[0])
    return value.astype(params.dtype)


def _residuals(call: Callable[..., Any], has_aux: bool, arrays: Any, params: jax.Array) -> Any:
    tree = traced_call("residuals", _results, call, has_aux, arrays, params)[0]
    parts = [jnp.asarray(leaf) for leaf in jax.tree.leaves(tree)]
    if not sum(part.size for part in parts):
        raise ValueError("residuals returns no numbers.")
    return flatten("residuals", tuple(parts), params.dtype)[0]


def _aux(call: Callable[..., Any], has_aux: bool, *arguments: Any) -> Any:
    return call(*arguments)[1]


_aux_at = a_pass(lambda function, params: function(params))


def _is_data(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "biufc"
    return isinstance(leaf, jax.Array | float | complex) or hasattr(leaf, "to_numpy")


def _as_data(leaf: Any, dtype: np.dtype) -> Any:
    if isinstance(leaf, jax.Array) and (is_traced(leaf) or leaf.dtype == dtype):
        return leaf
    if isinstance(leaf, jax.Array) and not (is_array(leaf) and leaf.dtype.kind in "fV"):
        return leaf
    array = np.asarray(leaf)
    return jax.device_put(as_floats(array, dtype) if array.dtype.kind == "f" else array.view())
