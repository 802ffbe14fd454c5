"""Functions that read the data, made callable from the host wherever the data is."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.partition import gathered
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.precision import under_transformation


def fetched(results: Any) -> Any:
    """A compiled program's results, as NumPy's arrays and scalars."""
    return jax.tree.map(
        lambda a: (np.asarray(a) if a.is_fully_replicated else gathered(a))[()], results
    )


def bundled(tree: Any) -> dict[str, Any]:
    """The leaves of each type as one vector, since JAX takes time over every result."""
    leaves = list(map(jnp.ravel, jax.tree.leaves(tree)))
    names = {leaf.dtype.name for leaf in leaves}
    return {name: jnp.concatenate([a for a in leaves if a.dtype.name == name]) for name in names}


def unbundled(bundles: dict[str, Any], like: Any) -> Any:
    """What was `bundled`, on the host. It had the shapes and types of `like`."""
    rest = fetched(bundles)

    def next_leaf(leaf: Any) -> Any:
        name = leaf.dtype.name
        found, rest[name] = rest[name][: leaf.size], rest[name][leaf.size :]
        return found.reshape(leaf.shape)[()]

    return jax.tree.map(next_leaf, like)


def a_pass(function: Callable[..., Any], stays: bool = False) -> Callable[..., Any]:
    """`function(subject, …)`, with NumPy results. It is compiled unless `subject.on_host`.

    While JAX is tracing, the results are JAX's.
    """
    program = compiled(function)

    @functools.wraps(function)
    def run(subject: Any, *args: Any) -> Any:
        if subject.on_host:
            return function(subject, *args)
        results = program(subject, *args)
        return results if stays or under_transformation() else fetched(results)

    return run


#: `a_pass` for results with an entry for each row, which stay beside X for a later pass.
a_pass_in_place = functools.partial(a_pass, stays=True)
