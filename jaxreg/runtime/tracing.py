"""Users' functions as safe arguments of compiled programs.

JAX keys compiled code on a function's identity. That is wrong twice for a library: after the user
changes something that the function reads, the stale program is reused; and a lambda written again
compiles again. So a function is traced on every call, and known by the operations that it performs.
The arrays that it captured become arguments, which no program copies or keeps alive.
"""

import contextlib
import functools
import hashlib
import weakref
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxreg.runtime.precision import is_key
from jaxreg.runtime.steady import steady_key
from jaxreg.runtime.struct import Struct

_REMEMBERED = 256
# These may hide any amount of work, so a guess must do.
_OPEN_ENDED, _ROUNDS = {"while", "scan", "pure_callback"}, 64
# And each of these stands for many operations.
_SERIES, _TERMS = {"lgamma", "digamma", "igamma", "igammac", "regularized_incomplete_beta"}, 64
_FIXED_SOURCES = tuple(
    str(Path(jax.__path__[0], "_src", part)) for part in ("numpy", "nn", "scipy", "lax/other.py")
)
_steady: dict[Hashable, "Traced"] = {}


@jax.tree_util.register_static
class Program:
    """A function's operations, whose first arguments are the arrays that it captured."""

    def __init__(self, closed: ClosedJaxpr, results: Any, varied: slice) -> None:
        self.closed, self.results = closed, results
        description = _Description()
        key: list[Hashable] = [results, description.of(closed)]
        primitives, derivative = description.primitives, cast(Any, closed)
        #: Roughly the operations in one call.
        self.work = description.work * (_ROUNDS if primitives & _OPEN_ENDED else 1)
        #: Such a rule gives the first derivative alone.
        self.has_backward_rules = "custom_vjp_call" in primitives
        self.may_go_one_way = self.has_backward_rules or "while" in primitives
        # A custom rule is Python's too, and runs only when differentiated.
        for _ in range(1 if self.has_backward_rules else 2):
            derivative = _differentiated(derivative, varied) if description.has_rules else None
            if derivative is None:
                break
            description = _Description()
            key.append(description.of(derivative))
            primitives = primitives | description.primitives
        self.calls_back = "pure_callback" in primitives
        self._key = tuple(key)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Program) and other._key == self._key)


class Traced(Struct):
    """A function as it was when traced. It takes arguments of the shapes and types it saw then."""

    program: Program
    captured: tuple[Any, ...]

    on_host = False

    def __call__(self, *args: Any) -> Any:
        closed = self.program.closed
        flat = *self.captured, *jax.tree.leaves(args)
        return self.program.results.unflatten(
            jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *flat)
        )

    def given(self, *first: Any) -> "Traced":
        """The function of its other arguments."""
        return self.replace(captured=(*self.captured, *jax.tree.leaves(first)))

    def on_device(self) -> "Traced":
        """For a function that many compiled calls will take, each of which would move its data."""
        return self.replace(captured=jax.device_put(self.captured)) if self.captured else self


def trace(function: Callable[..., Any], *examples: Any, varied: int = 0) -> Traced:
    """`function` for arguments like `examples`: pytrees of arrays or of `shaped` values.

    It may be differentiated with respect to the one in place `varied`.
    """
    leaves, structure = jax.tree.flatten(examples)
    if (key := steady_key(function)) is not None:
        types = tuple(a if isinstance(a, jax.ShapeDtypeStruct) else jax.typeof(a) for a in leaves)
        key = key, structure, types, jax.config.jax_enable_x64
        if key in _steady:
            return _steady[key]
    closed, results = _in_this_precision(function, examples)
    captured = tuple(c.view(np.ndarray) if isinstance(c, np.ndarray) else c for c in closed.consts)
    if captured:
        opened = functools.partial(jax.core.eval_jaxpr, closed.jaxpr)
        closed = _in_this_precision(opened, (closed.consts, *leaves))[0]
    first, end = (len(captured) + len(jax.tree.leaves(examples[: varied + k])) for k in (0, 1))
    traced = Traced(Program(closed, jax.tree.structure(results), slice(first, end)), captured)
    if key is not None and not any(isinstance(c, jax.core.Tracer) for c in captured):
        if len(_steady) >= _REMEMBERED:
            _steady.clear()
        _steady[key] = traced
    return traced


@functools.lru_cache(maxsize=_REMEMBERED)
def shaped(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype)


def unjitted(function: Any) -> Any:
    """`jax.jit` would hide what a function reads, behind a cache of its own."""
    is_jitted = isinstance(function, jax.stages.Wrapped) and hasattr(function, "__wrapped__")
    return unjitted(function.__wrapped__) if is_jitted else function


def behaviour(function: Callable[..., Any], *examples: Any) -> Hashable:
    """A key for all that `function` does, the content of its captured arrays included."""
    return _Description().of(_in_this_precision(function, examples)[0])


def use_in_this_precision(function: Callable[..., Any], *examples: Any) -> None:
    """Before calling `function` untraced: see that its captured arrays are not rounded."""
    with contextlib.suppress(Exception):  # it may be NumPy's code, which needs no such care
        _in_this_precision(function, examples)


def _in_this_precision(function: Callable[..., Any], examples: Any) -> tuple[ClosedJaxpr, Any]:
    """JAX remembers a NumPy array in the width it was first used in, whatever the mode is now.

    That would round our float64 work after the user's float32 work, or crash theirs after ours.
    """
    for _ in range(2):
        # JAX would reuse its trace of a function that it has seen, so it gets a new one.
        closed, results = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*examples)
        arrays = [array for array in closed.consts if isinstance(array, np.ndarray)]
        _forget_conversions(arrays)
        if all(array.itemsize == 8 or array.dtype == bool for array in arrays):
            break
    return closed, results


def _forget_conversions(arrays: Iterable[np.ndarray]) -> None:
    # JAX drops such a memory when the converted array dies, and offers no other way to ask for it.
    for array in arrays:
        if type(array) is not np.ndarray:
            for reference in weakref.getweakrefs(array):
                if reference.__callback__ is not None:
                    reference.__callback__(reference)


def _differentiated(closed: ClosedJaxpr, varied: slice) -> ClosedJaxpr | None:
    """The gradient in the `varied` arguments, or else a tangent. None if neither exists."""

    def derivative(in_reverse: bool, *args: Any) -> Any:
        def total(*chosen: Any) -> Any:
            flat = *args[: varied.start], *chosen, *args[varied.stop :]
            results = jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *flat)
            return sum((jnp.sum(r) for r in results if jnp.issubdtype(r.dtype, jnp.floating)), 0.0)

        if in_reverse:
            return jax.grad(lambda chosen: total(*chosen))(args[varied])
        return jax.jvp(total, args[varied], args[varied])[1]

    examples = [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in closed.in_avals]
    for in_reverse in True, False:
        with contextlib.suppress(Exception):  # each library has its own way to refuse
            return _in_this_precision(functools.partial(derivative, in_reverse), examples)[0]
    return None


class _Description:
    """Writes a program as nested tuples, which are equal if the operations are."""

    def __init__(self) -> None:
        #: Whether the program has custom rules of differentiation, which this leaves out.
        self.has_rules = False
        self.primitives = set[str]()
        self.work = 0

    def of(self, value: Any) -> Hashable:
        if isinstance(value, ClosedJaxpr):
            return self._of_jaxpr(value.jaxpr), *map(_content, value.consts)
        if isinstance(value, Jaxpr):
            return self._of_jaxpr(value)
        if isinstance(value, tuple | list):
            return tuple(map(self.of, value))
        if isinstance(value, np.ndarray | np.generic | jax.Array | float):
            return _content(value)
        return value if _is_hashable(value) else object()

    def _of_jaxpr(self, jaxpr: Jaxpr) -> Hashable:
        numbers: dict[Any, Any] = {
            v: number for number, v in enumerate([*jaxpr.constvars, *jaxpr.invars])
        }
        lines: list[Hashable] = [variable.aval for variable in numbers]

        def operands(atoms: Any) -> Hashable:
            return tuple(_content(a.val) if isinstance(a, Literal) else numbers[a] for a in atoms)

        for equation in jaxpr.eqns:
            settings = equation.params
            self.primitives.add(equation.primitive.name)
            numbers_given = sum(getattr(result.aval, "size", 0) for result in equation.outvars)
            self.work += numbers_given * (_TERMS if equation.primitive.name in _SERIES else 1)
            if equation.primitive.name in ("custom_jvp_call", "custom_vjp_call"):
                known = _fixed_rule(settings)
                self.has_rules |= known is None
                settings = {"call_jaxpr": settings["call_jaxpr"], "rule": known}
            elif equation.primitive.name == "buffer_callback":  # how jaxreg itself reads X
                settings = {}
            lines.append(
                (equation.primitive, operands(equation.invars), self.of([*settings.items()]))
            )
            numbers.update((v, (len(lines), i)) for i, v in enumerate(equation.outvars))
        return *lines, operands(jaxpr.outvars)


def _fixed_rule(settings: dict[str, Any]) -> str | None:
    """Where a custom rule is written, if among JAX's own functions, whose rules never change."""
    source = getattr(settings.get("jvp_jaxpr_fun"), "debug_info", None)
    is_fixed = source and (source.func_filename or "").startswith(_FIXED_SOURCES)
    return source.func_src_info if source and is_fixed else None


def _content(value: Any) -> Hashable:
    if isinstance(value, jax.core.Tracer):
        return object()  # good for one trace only
    if is_key(value):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    content = hashlib.sha256(np.ravel(array).view(np.uint8).data).digest()
    return array.shape, array.dtype, content


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
