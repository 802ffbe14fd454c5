"""Frozen dataclasses that are pytrees, so that new numbers never cause a recompile."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax
import numpy as np

from jaxreg.runtime.pinning import Pinned
from jaxreg.runtime.precision import as_floats

# Annotations may arrive as strings, under `from __future__ import annotations`.
_STATIC_ANNOTATIONS = (
    *(int, bool, int | None, bool | None),
    *("int", "bool", "int | None", "bool | None"),
)


def renamed(*, alias: str, default: Any) -> Any:
    """Tells type checkers of a field that a custom `__init__` takes under another name."""
    return dataclasses.field()


@dataclass_transform(frozen_default=True, field_specifiers=(renamed,))
class Struct:
    """Subclassing makes a frozen dataclass whose numbers and arrays are pytree leaves.

    Functions, strings and fields annotated `int` or `bool` are compiled in instead, so they can set
    shapes and choose branches.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        names = [field.name for field in fields]
        annotated_static = {field.name for field in fields if field.type in _STATIC_ANNOTATIONS}

        def flatten(struct: Struct) -> tuple[list[Any], Any]:
            leaves, static = [], []
            for name in names:
                value = vars(struct)[name]
                if name in annotated_static or _is_compiled_in(value):
                    static.append((name, value))
                    value = None
                leaves.append(value)
            return leaves, tuple(static)

        def unflatten(static: Any, leaves: Any) -> Struct:
            # Bypasses __post_init__: JAX rebuilds trees around tracers and placeholders.
            struct = object.__new__(cls)
            vars(struct).update(zip(names, leaves, strict=True))
            vars(struct).update(static)
            return struct

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        struct = object.__new__(type(self))
        vars(struct).update(vars(self), **changes)
        return struct

    def ready_to_compile(self, dtype: np.dtype) -> Self:
        """A copy with its numbers as arrays of `dtype` and its functions pinned."""
        pinned = {
            name: Pinned(value)
            for name, value in vars(self).items()
            if callable(value) and _is_compiled_in(value)
        }

        def convert(leaf: Any) -> Any:
            if isinstance(leaf, Struct):
                return leaf.ready_to_compile(dtype)
            holds_integers = isinstance(leaf, np.ndarray | jax.Array) and leaf.dtype.kind != "f"
            return leaf if holds_integers else as_floats(leaf, dtype)

        own = self.replace(**pinned)
        return jax.tree.map(convert, own, is_leaf=lambda x: isinstance(x, Struct) and x is not own)


def _is_compiled_in(value: Any) -> bool:
    return isinstance(value, str) or (callable(value) and not isinstance(value, Struct))
