"""Float64 for jaxreg's own work, with the caller's JAX settings left alone."""

import functools
import os
import sys
from collections.abc import Iterator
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


class _Process:
    has_worked = False
    is_forked = False


def _note_fork() -> None:
    _Process.is_forked = _Process.has_worked


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@contextmanager
def full_precision(keep_mesh: bool = False) -> Iterator[None]:
    """Enable float64 and rule out tf32. Under a transformation, keep the caller's width.

    A mesh that the caller has set would clash with that of sharded rows, so it is put aside.
    NumPy keeps quiet about infinities and NaN, as JAX does: the solvers look for them.
    """
    if _Process.is_forked:  # JAX's threads are not copied to a child, which would wait for ever
        raise RuntimeError(
            "jaxreg cannot work in a process that was forked after JAX had started; start it with "
            'multiprocessing.get_context("spawn").'
        )
    _Process.has_worked = True
    traced = under_transformation()
    leaves_mesh = traced or keep_mesh or jax.sharding.get_abstract_mesh().empty
    mesh = nullcontext() if leaves_mesh else jax.set_mesh(None)
    width = nullcontext() if traced or jax.config.jax_enable_x64 else jax.enable_x64(True)
    with mesh, width, jax.default_matmul_precision(_products()), np.errstate(all="ignore"):
        yield


def has_own_width() -> bool:
    """Whether float64 is enabled for this thread alone."""
    return jax.config.jax_enable_x64 and not jax.enable_x64.get_global()


@functools.cache
def _products() -> str | None:
    # A CPU has no tf32, and asking it for a precision switches off its fast products.
    return None if jax.default_backend() == "cpu" else "highest"


def working_dtype(requested: Any = None) -> np.dtype:
    """The widest float that is both wanted and, in the current mode, available."""
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64 if requested is None else requested))


def epsilon(array: Any) -> float:
    """The relative spacing of the floats in `array`."""
    return 2.0**-52 if array.dtype == np.float64 else 2.0**-23


def library_of(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is traced, or else NumPy, which compiles nothing."""
    return jnp if any(map(is_traced, arrays)) else np


def as_floats(value: Any, dtype: np.dtype) -> Any:
    """A strongly typed array, so that 1, 1.0 and np.float32(1) share one compiled program."""
    if is_traced(value):
        return jnp.asarray(value, dtype)
    # Always a new object: JAX remembers, per NumPy array, the width it was first used in.
    return np.array(value, dtype)


def is_key(value: Any) -> bool:
    return isinstance(value, jax.Array | jax.ShapeDtypeStruct) and jax.dtypes.issubdtype(
        value.dtype, jax.dtypes.prng_key
    )


def is_array(value: Any) -> bool:
    """Whether it is NumPy's or JAX's, and holds numbers."""
    return isinstance(value, np.ndarray | np.generic | jax.Array) and not is_key(value)


def is_module(value: Any) -> bool:
    """Whether it is one of Equinox's, which jaxreg has no need to import."""
    return isinstance(value, getattr(sys.modules.get("equinox"), "Module", ()))


def to_host(tree: Any) -> Any:
    """NumPy arrays and Python scalars: a float64 JAX array degrades once it leaves jaxreg."""

    def as_numpy(leaf: Any) -> Any:
        return np.array(leaf) if is_array(leaf) and not is_traced(leaf) else leaf

    def convert(node: Any) -> Any:
        if is_module(node):  # in which a Python number would be no parameter
            return jax.tree.map(as_numpy, node)
        array = as_numpy(node)
        return array.item() if isinstance(array, np.ndarray) and not array.ndim else array

    return jax.tree.map(convert, tree, is_leaf=is_module)
