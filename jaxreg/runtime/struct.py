"""Frozen dataclasses that are pytrees, so that new numbers never cause a recompile."""

import dataclasses
from collections.abc import Hashable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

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

    _names: ClassVar[frozenset[str]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        cls.__setattr__ = _refuse_assignment  # type: ignore[method-assign, assignment]
        names = [field.name for field in fields]
        cls._names = frozenset([*names, "_key"])
        annotated_static = {field.name for field in fields if field.type in _STATIC_ANNOTATIONS}

        def flatten(struct: Struct) -> tuple[list[Any], Any]:
            leaves, static = [], []
            for name in names:
                value = vars(struct)[name]
                if name in annotated_static or _is_compiled_in(value):
                    static.append((name, value))
                    value = None
                leaves.append(value)
            return leaves, _Static(static, vars(struct).get("_key"))

        def unflatten(static: Any, leaves: Any) -> Struct:
            # Bypasses __post_init__: JAX rebuilds trees around tracers and placeholders.
            struct = object.__new__(cls)
            vars(struct).update(zip(names, leaves, strict=True))
            vars(struct).update(static.fields, _key=static.key)
            return struct

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with other fields, and without anything that was derived from the old ones."""
        struct = object.__new__(type(self))
        vars(struct).update({k: v for k, v in vars(self).items() if k in self._names}, **changes)
        return struct

    def ready_to_compile(self, dtype: np.dtype) -> Self:
        """A copy with its numbers as arrays of `dtype`."""

        def convert(leaf: Any) -> Any:
            holds_integers = isinstance(leaf, np.ndarray | jax.Array) and leaf.dtype.kind != "f"
            return leaf if holds_integers else as_floats(leaf, dtype)

        return jax.tree.map(convert, self)

    def code(self) -> tuple[Any, ...]:
        """The classes and functions, its parts' too, that are compiled in when it is used."""
        parts = [value.code() for value in vars(self).values() if isinstance(value, Struct)]
        functions = [v for v in vars(self).values() if callable(v) and _is_compiled_in(v)]
        return type(self), *functions, *parts

    def known_by(self, key: Hashable) -> Self:
        """A copy that JAX's cache knows by `key`, in place of the identity of its functions."""
        parts = {k: v.known_by(key) for k, v in vars(self).items() if isinstance(v, Struct)}
        return self.replace(**parts, _key=key)


class _Static:
    """The fields that are compiled in."""

    def __init__(self, fields: list[tuple[str, Any]], key: Hashable) -> None:
        self.fields, self.key = fields, key
        self._compared = key, *(f for f in fields if key is None or not callable(f[1]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and other._compared == self._compared

    def __hash__(self) -> int:
        return hash(self._compared)


def _refuse_assignment(struct: Struct, name: str, _: Any) -> None:
    raise dataclasses.FrozenInstanceError(
        f"{type(struct).__name__} is frozen, so {name} cannot be assigned. Declare a setting as an "
        f"annotated field, such as `{name}: float`, with no __init__. What changes is state."
    )


def _is_compiled_in(value: Any) -> bool:
    return isinstance(value, str) or (callable(value) and not isinstance(value, Struct))
