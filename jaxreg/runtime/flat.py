"""Pytrees of parameters as the one flat vector that optimizers work on."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.runtime.checks import real_array
from jaxreg.runtime.precision import library_of


class Layout(NamedTuple):
    """The shape of a pytree. Unlike `ravel_pytree`'s closure it is hashable, and keeps NumPy."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def names(self, root: str) -> list[str]:
        """A name for each entry, such as `rate` or `gaps[1]`; `root` if it has no other."""
        numbered = self.structure.unflatten(range(len(self.shapes)))
        paths = [path for path, _ in jax.tree.leaves_with_path(numbered)]
        labels = [jax.tree_util.keystr(path, simple=True, separator=".") for path in paths]
        return [
            (label if label[:1].isalpha() else f"{root}.{label}".rstrip("."))
            + (str(list(index)) if index else "")
            for label, shape in zip(labels, self.shapes, strict=True)
            for index in np.ndindex(shape)
        ]

    def unflatten(self, vector: Any) -> Any:
        """The pytree in `vector`'s last axis; leading axes stay in front of every leaf."""
        leaves, start = [], 0
        for shape in self.shapes:
            stop = start + math.prod(shape)
            leaves.append(vector[..., start:stop].reshape(vector.shape[:-1] + shape))
            start = stop
        return self.structure.unflatten(leaves)


def flatten(name: str, tree: Any, dtype: np.dtype, empty: bool = False) -> tuple[Any, Layout]:
    """A user's parameters as a vector. A list of numbers counts as one array.

    Unless `empty`, there must be at least one.
    """
    leaves, structure = jax.tree.flatten(tree, is_leaf=_is_list_of_numbers)
    arrays = [real_array(name, leaf) for leaf in leaves]
    if not empty and not any(array.size for array in arrays):
        raise ValueError(f"{name} holds no parameters.")
    parts = [array.reshape(-1).astype(dtype) for array in arrays]
    vector = library_of(*parts).concatenate([np.zeros(0, dtype), *parts])
    return vector, Layout(structure, tuple(array.shape for array in arrays))


def _is_list_of_numbers(node: Any) -> bool:
    return isinstance(node, list) and all(
        isinstance(item, int | float | np.number) for item in node
    )
