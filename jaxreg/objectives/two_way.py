"""A row's loss or model that JAX differentiates in one direction only, made to take both, twice.

A row has few parameters, so its whole Jacobian is cheap, and a product with that goes either way.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.objectives import differences
from jaxreg.runtime.modes import modes_of
from jaxreg.runtime.precision import under_transformation
from jaxreg.runtime.tracing import Traced, trace


def two_way(name: str, function: Traced, *examples: Any) -> Traced:
    """`function(varied, data)`. Under a caller's `grad` it stays as it is, as the data may vary."""
    if not function.program.may_go_one_way or under_transformation():
        return function
    modes = modes_of(function)
    modes.require_first(name)
    jacobian: Any = (jax.jacrev if modes.reverse else jax.jacfwd)(function)
    if not modes.second:
        jacobian = _with_derivative(jacobian, functools.partial(_by_differences, jacobian))
    return trace(_with_derivative(lambda *both: function(*both), jacobian), *examples)


def _with_derivative(function: Any, derivative: Any) -> Any:
    ruled = jax.custom_jvp(function)

    @ruled.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        return ruled(*primals), jnp.tensordot(derivative(*primals), tangents[0], tangents[0].ndim)

    return ruled


def _by_differences(jacobian: Any, varied: jax.Array, data: jax.Array) -> jax.Array:
    def of_output(output: jax.Array) -> jax.Array:
        def gradient(flat: jax.Array) -> jax.Array:
            return jacobian(flat.reshape(varied.shape), data).reshape(-1, varied.size)[output]

        return differences.hessian(gradient, varied.reshape(-1))[0]

    like = jax.eval_shape(jacobian, varied, data)
    hessians = jax.lax.map(of_output, jnp.arange(like.size // varied.size))
    return hessians.reshape(like.shape + varied.shape)
