"""Ending loops that would not end.

An iteration such as Newton's for a square root may never meet its tolerance outside the function's
domain, which the probes must cross to find. So away from x each function gets a budget of
iterations, set by what it takes at x. A point where that runs out is outside the domain.
"""

import contextlib
import dis
import functools
import os
import sys
import sysconfig
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.runtime.tallies import Counter

Function = Callable[..., Any]

_TIMES_THOSE_AT_X = 20
_SPARE_ITERATIONS = 200
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[1]}{os.sep}",
    "<frozen",
)


def _budget(at_x: int) -> int:
    return _TIMES_THOSE_AT_X * at_x + _SPARE_ITERATIONS


class _Iterations(Counter):
    sought = "while"

    def __init__(self, budget: Any = np.inf) -> None:
        self._budget = budget

    def before_iteration(self, goes_on: Any, count: Any) -> tuple[Any, Any]:
        return goes_on & (count < self._budget), count + jnp.any(goes_on)


def within_budget(function: Function, *at_x: np.ndarray) -> Function | None:
    """`function` compiled, giving NaN where its `lax.while_loop`s overrun; None if it has none."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)(*at_x)
    if not _Iterations().finds(program.eqns):
        return None

    @jax.jit
    def run(budget: float, *vectors: Any) -> Any:
        outputs, count = _Iterations(budget).run(program, vectors, jnp.zeros(()))
        return [jnp.where(count > budget, jnp.nan, output) for output in outputs], count

    budget = functools.cache(lambda: float(_budget(run(np.inf, *at_x)[1])))
    structure: Any = jax.tree.structure(shapes)
    return lambda *vectors: structure.unflatten(run(budget(), *vectors)[0])


class PythonLoops:
    """A function that JAX cannot trace, made to raise where its `while` statements overrun."""

    def __init__(self, function: Function, *at_x: Any) -> None:
        self._function, self._budget, self._count = function, np.inf, 0
        self._has_loops = self._has_lax_loops = False
        self._watched(at_x)
        if self._has_lax_loops:  # whose iterations show only now
            self._watched(at_x)
        self._budget, self.iterates = _budget(self._count), self._count > 0

    def __call__(self, *arguments: Any) -> Any:
        return self._watched(arguments) if self._has_loops else self._function(*arguments)

    def _watched(self, arguments: Any) -> Any:
        self._count, earlier = 0, sys.gettrace()
        # Uncompiled, `lax.while_loop` is a `while` statement too.
        with jax.disable_jit() if self._has_lax_loops else contextlib.nullcontext():
            sys.settrace(self._on_call)
            try:
                return self._function(*arguments)
            finally:
                sys.settrace(earlier)

    def _on_call(self, frame: types.FrameType, *_: Any) -> Any:
        code = frame.f_code
        is_lax = code.co_name == "while_loop" and code.co_filename.startswith(jax.__path__[0])
        if not (is_lax or _is_users_loop(code)):
            return None
        self._has_loops, self._has_lax_loops = True, self._has_lax_loops or is_lax
        last = -1

        def on_line(frame: types.FrameType, *_: Any) -> Any:
            nonlocal last
            self._count += frame.f_lasti <= last
            last = frame.f_lasti
            if self._count > self._budget:
                raise OverflowError("The loop does not end here.")
            return on_line

        return on_line


@functools.lru_cache(maxsize=4096)
def _is_users_loop(code: types.CodeType) -> bool:
    """Whether code outside the installed libraries jumps back, other than for a `for`."""
    if code.co_filename.startswith(_LIBRARIES):
        return False
    instructions = list(dis.get_instructions(code))
    fors = {i.offset for i in instructions if i.opname in ("FOR_ITER", "EXTENDED_ARG")}
    return any("JUMP_BACKWARD" in i.opname and i.argval not in fors for i in instructions)
