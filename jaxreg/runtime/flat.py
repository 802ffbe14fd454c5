"""Pytrees of parameters as the one flat vector that optimizers work on."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.runtime.checks import real_array
from jaxreg.runtime.precision import is_traced


class Layout(NamedTuple):
    """The shape of a pytree. Unlike `ravel_pytree`'s closure it is hashable, and keeps NumPy."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    def unflatten(self, vector: Any) -> Any:
        """The pytree in `vector`'s last axis; leading axes stay in front of every leaf."""
        leaves, start = [], 0
        for shape in self.shapes:
            stop = start + math.prod(shape)
            leaves.append(vector[..., start:stop].reshape(vector.shape[:-1] + shape))
            start = stop
        return self.structure.unflatten(leaves)


def flatten(name: str, tree: Any, dtype: np.dtype) -> tuple[Any, Layout]:
    """A user's parameters as a vector. A list of numbers counts as one array."""
    leaves, structure = jax.tree.flatten(tree, is_leaf=_is_list_of_numbers)
    arrays = [real_array(name, leaf) for leaf in leaves]
    if not any(array.size for array in arrays):
        raise ValueError(f"{name} holds no parameters.")
    library = jnp if any(map(is_traced, arrays)) else np
    vector = library.concatenate([array.reshape(-1).astype(dtype) for array in arrays])
    return vector, Layout(structure, tuple(array.shape for array in arrays))


def _is_list_of_numbers(node: Any) -> bool:
    return isinstance(node, list) and all(
        isinstance(item, int | float | np.number) for item in node
    )
