"""Proving that a function reads nothing that can change, so that it need not be traced again.

The proof is deliberately narrow: libraries of pure functions, and immutable plain values. Whatever
it does not recognise is simply traced on every call.
"""

import builtins
import dis
import functools
import sys
import types
from collections.abc import Hashable, Iterator
from typing import Any

import jax
import numpy as np

from jaxreg.runtime.flat import node_types

_PURE_LIBRARIES = {"jax", "jaxreg", "math", "optax"}
_PURE_BUILTINS = {
    *(abs, all, any, bool, dict, enumerate, float, int, isinstance, len, list, map, max, min),
    *(pow, range, reversed, round, slice, sorted, str, sum, tuple, zip),
}
_PLAIN_VALUES = {bool, int, float, complex, str, bytes, type(None), np.float64, np.float32}
_PLAIN_NODES = {dict, list, tuple, type(None)}
_DEEPEST = 12


class _MayChangeError(Exception):
    pass


def steady_key(value: Any) -> Hashable | None:
    """A key that two values share only if they always behave alike; None if that is unproven."""
    try:
        return _key(value, _DEEPEST)
    except (_MayChangeError, ValueError):  # the second is for a variable not yet assigned
        return None


def _key(value: Any, depth: int) -> Hashable:
    kind: Any = type(value)
    if kind in _PLAIN_VALUES:
        return repr(value)  # which tells 1 from 1.0, and 0.0 from -0.0
    # Any other node of a pytree may have methods or fields that read something.
    is_plain_tree = kind is jax.tree_util.PyTreeDef and node_types(value) <= _PLAIN_NODES
    if is_plain_tree or _is_in_a_library(value):
        return value
    if not depth:  # as for a function that calls itself
        raise _MayChangeError
    if kind is functools.partial and not vars(value):
        parts = value.func, *value.args, *value.keywords.items()
        return kind, len(value.args), *(_key(part, depth - 1) for part in parts)
    if isinstance(value, tuple) and (kind is tuple or _is_in_a_library(kind)):
        return kind, *(_key(part, depth - 1) for part in value)
    if kind is types.FunctionType and not vars(value):
        return value.__code__, *(_key(part, depth - 1) for part in _read_by(value))
    raise _MayChangeError


def _is_in_a_library(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return value.__name__.partition(".")[0] in _PURE_LIBRARIES
    if not callable(value):
        return False
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (isinstance(module, str) and isinstance(name, str)):
        return False
    if module == "builtins":
        return isinstance(value, types.BuiltinFunctionType | type) and value in _PURE_BUILTINS
    is_pure = module.partition(".")[0] in _PURE_LIBRARIES
    return is_pure and getattr(sys.modules.get(module), name, None) is value


def _read_by(function: types.FunctionType) -> Iterator[Any]:
    for name in _global_names(function.__code__):
        yield function.__globals__.get(name, getattr(builtins, name, None))
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    yield function.__defaults__
    yield from (function.__kwdefaults__ or {}).items()


@functools.lru_cache(maxsize=512)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    names = []
    instructions = list(dis.get_instructions(code))
    for place, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            is_relative = instructions[place - 2].argval != 0
            if is_relative or instruction.argval.partition(".")[0] not in _PURE_LIBRARIES:
                raise _MayChangeError
        if instruction.opname in ("LOAD_NAME", "STORE_GLOBAL"):
            raise _MayChangeError
        if instruction.opname == "LOAD_GLOBAL":
            names.append(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += _global_names(constant)
    return tuple(dict.fromkeys(names))
