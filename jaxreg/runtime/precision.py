"""Float64 for jaxreg's own work, with the caller's JAX settings left alone."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np

with jax.core.eval_context():
    _UNTRANSFORMED = jax.extend.core.get_opaque_trace_state()


def under_transformation() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or another JAX transformation."""
    return jax.extend.core.get_opaque_trace_state() != _UNTRANSFORMED


def eagerly() -> AbstractContextManager[Any]:
    """A context in which concrete arrays give concrete results, even under a transformation."""
    return jax.ensure_compile_time_eval() if under_transformation() else nullcontext()


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


@contextmanager
def full_precision(keep_mesh: bool = False) -> Iterator[None]:
    """Enable float64 and rule out tf32. Under a transformation, keep the caller's width.

    A mesh that the caller has set would clash with that of sharded rows, so it is put aside.
    """
    traced = under_transformation()
    width = jax.config.read("jax_enable_x64") if traced else True
    leaves_mesh = traced or keep_mesh or jax.sharding.get_abstract_mesh().empty
    # A CPU has no tf32, and asking it for a precision switches off its fast products.
    products = None if jax.default_backend() == "cpu" else "highest"
    mesh = nullcontext() if leaves_mesh else jax.set_mesh(None)
    with mesh, jax.enable_x64(width), jax.default_matmul_precision(products):
        yield


def working_dtype(requested: Any = None) -> np.dtype:
    """The widest float that is both wanted and, in the current mode, available."""
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64 if requested is None else requested))


def epsilon(array: Any) -> float:
    """The relative spacing of the floats in `array`."""
    return float(jnp.finfo(array.dtype).eps)


def library_of(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is traced, or else NumPy, which compiles nothing."""
    return jnp if any(map(is_traced, arrays)) else np


def as_floats(value: Any, dtype: np.dtype) -> Any:
    """A strongly typed array, so that 1, 1.0 and np.float32(1) share one compiled program."""
    if is_traced(value):
        return jnp.asarray(value, dtype)
    # Always a new object: JAX remembers, per NumPy array, the width it was first used in.
    return np.array(value, dtype)


def call_on_host(function: Callable[..., Any], *args: Any) -> Any:
    """Call a JAX function in full precision, from NumPy arrays to NumPy arrays."""
    with full_precision():
        return to_host(
            function(*jax.tree.map(lambda array: jnp.asarray(np.asarray(array).view()), args))
        )


def to_host(tree: Any) -> Any:
    """NumPy arrays and Python scalars: a float64 JAX array degrades once it leaves jaxreg."""

    def convert(leaf: Any) -> Any:
        if is_traced(leaf):
            return leaf
        array = np.array(leaf)
        return array.item() if array.ndim == 0 else array

    return jax.tree.map(convert, tree)
