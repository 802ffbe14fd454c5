"""Users' functions as safe keys for JAX's compilation cache.

JAX keys compiled code on a function's identity. That is wrong twice for a library: after the user
changes a variable that the function reads, the stale program is reused; and a lambda written again
compiles again. A pinned function is keyed on its code and on the values it captures instead.
"""

import copy
import dis
import functools
import hashlib
import sys
import sysconfig
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np

from jaxreg.runtime.precision import is_traced

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN_VALUES = (bool, int, float, complex, str, bytes, type(None), np.generic)
_REMEMBERED_KEYS = 512
_tokens: dict[Hashable, object] = {}


class Pinned:
    """A function that equals another when both would trace to the same program."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._token = _remember(_key_of(function), object())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self.isolated(*args, **kwargs)
        # A function that counts its own calls has just changed its key, but not its meaning.
        _remember(_key_of(self.function), self._token)
        return result

    @functools.cached_property
    def isolated(self) -> Callable[..., Any]:
        """The function, with its own copies of the NumPy arrays that it captures."""
        # JAX remembers, per NumPy array, the width it was first used in. Sharing the user's arrays
        # would round our float64 work, or crash their float32 work.
        return _Walk(copy_arrays=True).visit(self.function)

    def __hash__(self) -> int:
        return id(self._token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pinned) and other._token is self._token


def _remember(key: Hashable, token: object) -> object:
    if key is None:
        return token
    token = _tokens[key] = _tokens.pop(key, token)
    if len(_tokens) > _REMEMBERED_KEYS:
        del _tokens[next(iter(_tokens))]
    return token


def _key_of(function: Callable[..., Any]) -> Hashable:
    walk = _Walk(copy_arrays=False)
    walk.visit(function)
    # A function that captures a tracer is good for one trace only, and must not keep it alive.
    traced = any(isinstance(part, _Same) and is_traced(part.value) for part in walk.key)
    return None if traced else tuple(walk.key)


class _Same:
    """Compares by identity, and keeps its object alive so that the identity is not reused."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


class _Walk:
    """Visits all that a function captures, to key it and, on request, to copy its NumPy arrays.

    `visit` returns the value itself unless something inside it was copied.
    """

    def __init__(self, copy_arrays: bool) -> None:
        self.key: list[Hashable] = []
        self._copy_arrays = copy_arrays
        self._seen: dict[int, tuple[int, Any, Any]] = {}

    def visit(self, value: Any) -> Any:
        if isinstance(value, _PLAIN_VALUES):
            self.key.append(repr(value))
            return value
        if id(value) in self._seen:
            position, _, replacement = self._seen[id(value)]
            self.key.append(position)
            return replacement
        position = len(self._seen)
        self._seen[id(value)] = (position, value, value)
        replacement = self._visit_new(value)
        self._seen[id(value)] = (position, value, replacement)
        return replacement

    def _visit_new(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            content = hashlib.sha256(np.ravel(value).view(np.uint8).data).digest()
            self.key.append((value.shape, value.dtype, content))
            return value.copy() if self._copy_arrays else value
        if isinstance(value, types.FunctionType):
            return self._visit_function(value)
        if isinstance(value, types.MethodType):
            parts = self._visit_all([value.__func__, value.__self__])
            return types.MethodType(*parts) if parts else value
        if isinstance(value, functools.partial):
            parts = self._visit_all([value.func, value.args, value.keywords])
            return functools.partial(parts[0], *parts[1], **parts[2]) if parts else value
        if isinstance(value, dict):
            self.key.append(tuple(value))
            parts = self._visit_all(list(value.values()))
            return {**value, **dict(zip(value, parts, strict=True))} if parts else value
        if isinstance(value, list | tuple):
            self.key.append(type(value))
            parts = self._visit_all(list(value))
            return getattr(value, "_make", type(value))(parts) if parts else value
        if _holds_user_state(value):
            return self._visit_attributes(value)
        self.key.append(_Same(value))
        return value

    def _visit_all(self, values: list[Any]) -> list[Any] | None:
        """The replacements of `values`, or None if none was replaced."""
        self.key.append(len(values))
        visited = [self.visit(value) for value in values]
        unchanged = all(new is old for new, old in zip(visited, values, strict=True))
        return None if unchanged else visited

    def _visit_attributes(self, value: Any) -> Any:
        if isinstance(value, type | types.ModuleType):
            # These cannot be copied. Key on the settings and functions that they hold.
            self.key.append(_Same(value))
            keyed = (*_PLAIN_VALUES, np.ndarray, types.FunctionType)
            self._visit_all([held for held in vars(value).values() if isinstance(held, keyed)])
            return value
        self.visit(type(value))
        attributes = self.visit(vars(value))
        if attributes is vars(value):
            return value
        replacement = copy.copy(value)
        vars(replacement).update(attributes)
        return replacement

    def _visit_function(self, function: types.FunctionType) -> Any:
        code = function.__code__
        self.key.append(code)
        reads_globals = _global_names(code) if _is_users(function.__globals__) else ()
        names = [name for name in reads_globals if name in function.__globals__]
        cells = function.__closure__ or ()
        parts = self._visit_all(
            [
                {name: function.__globals__[name] for name in names},
                [_contents(cell) for cell in cells],
                function.__defaults__,
                function.__kwdefaults__,
            ]
        )
        if parts is None:
            return function
        read, captured, defaults, keyword_defaults = parts
        closure = tuple(
            cell if new is _contents(cell) else types.CellType(new)
            for cell, new in zip(cells, captured, strict=True)
        )
        replaced = {
            name: new for name, new in read.items() if new is not function.__globals__[name]
        }
        namespace = function.__globals__ | replaced if replaced else function.__globals__
        replacement = types.FunctionType(code, namespace, function.__name__, defaults, closure)
        replacement.__kwdefaults__ = keyword_defaults
        return replacement


def _is_users(namespace: Any) -> bool:
    """Whether a module's variables may be edited between calls, as a library's are not."""
    installed = str(namespace.get("__file__")).startswith(_LIBRARY_FOLDERS)
    built_in = getattr(namespace.get("__spec__"), "origin", None) == "built-in"
    return not (installed or built_in or str(namespace.get("__name__")).startswith("jaxreg."))


def _holds_user_state(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return _is_users(vars(value))
    if isinstance(value, jax.custom_jvp | jax.custom_vjp | types.SimpleNamespace):
        return True
    if isinstance(value, jax.Array) or not hasattr(value, "__dict__"):
        return False
    module = (value if isinstance(value, type) else type(value)).__module__
    return module not in sys.modules or _is_users(vars(sys.modules[module]))


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


@functools.lru_cache(maxsize=_REMEMBERED_KEYS)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    def names(code: types.CodeType) -> Iterator[str]:
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                yield instruction.argval
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from names(constant)

    return tuple(dict.fromkeys(names(code)))
