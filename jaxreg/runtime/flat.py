"""Pytrees of parameters as the one flat vector of real numbers that optimizers work on."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.runtime.checks import real_array
from jaxreg.runtime.precision import is_array, is_key, is_module, library_of


class _Complex(NamedTuple):
    real: Any
    imag: Any


@jax.tree_util.register_static
class _Kept:
    """A leaf that is no parameter, held in the tree's structure."""

    def __init__(self, leaf: Any) -> None:
        self.leaf = leaf

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Kept) and other.leaf is self.leaf

    def __hash__(self) -> int:
        return id(self.leaf)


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

    def unflatten(self, vector: Any, whole: bool = True) -> Any:
        """The pytree in `vector`'s last axis; leading axes stay in front of every parameter.

        Unless it is wanted `whole`, it has None for each leaf that is no parameter.
        """
        leaves, start = [], 0
        for shape in self.shapes:
            stop = start + math.prod(shape)
            leaves.append(vector[..., start:stop].reshape(vector.shape[:-1] + shape))
            start = stop
        tree = self.structure.unflatten(leaves)
        if node_types(self.structure).isdisjoint((_Kept, _Complex)):
            return tree

        def unwrapped(node: Any) -> Any:
            if isinstance(node, _Kept):
                return node.leaf if whole else None
            return node.real + 1j * node.imag if isinstance(node, _Complex) else node

        return jax.tree.map(unwrapped, tree, is_leaf=lambda n: isinstance(n, _Kept | _Complex))

    def flat(self, name: str, tree: Any, dtype: np.dtype) -> Any:
        """The inverse of `unflatten`, for what a user's function returned."""
        vector, layout = flatten(name, tree, dtype, empty=True)
        if layout.shapes != self.shapes:
            raise TypeError(
                f"{name} must be shaped like the parameters, {self.shapes}, not {layout.shapes}."
            )
        return vector


def flatten(name: str, tree: Any, dtype: np.dtype, empty: bool = False) -> tuple[Any, Layout]:
    """A user's parameters as a vector. A list of numbers counts as one array.

    Unless `empty`, there must be at least one.
    """
    wrapped = jax.tree.map(_wrapped, tree, is_leaf=lambda n: _is_list_of_numbers(n) or is_module(n))
    leaves, structure = jax.tree.flatten(wrapped)
    arrays = [real_array(name, leaf) for leaf in leaves]
    if not empty and not any(array.size for array in arrays):
        raise ValueError(f"{name} holds no parameters; it must hold numbers or arrays.")
    parts = [array.reshape(-1).astype(dtype) for array in arrays]
    vector = library_of(*parts).concatenate([np.zeros(0, dtype), *parts])
    return vector, Layout(structure, tuple(array.shape for array in arrays))


@functools.lru_cache(maxsize=256)
def node_types(structure: Any) -> frozenset[type]:
    own = structure.node_data()
    return frozenset(own[:1] if own else ()).union(*map(node_types, structure.children()))


def _wrapped(node: Any) -> Any:
    if is_module(node):  # where, by Equinox's rule, only arrays of floats are parameters
        return jax.tree.map(lambda leaf: (_wrapped if _is_inexact(leaf) else _Kept)(leaf), node)
    node = np.array(node) if isinstance(node, list) else node
    is_numeric = isinstance(node, int | float | complex) or hasattr(node, "__array__")
    if isinstance(node, bool) or not is_numeric or is_key(node):
        return _Kept(node)
    return _Complex(node.real, node.imag) if np.iscomplexobj(node) else node


def _is_inexact(leaf: Any) -> bool:
    return is_array(leaf) and jax.dtypes.issubdtype(leaf.dtype, np.inexact)


def _is_list_of_numbers(node: Any) -> bool:
    return isinstance(node, list) and all(
        isinstance(item, int | float | complex | np.number) for item in node
    )
