"""`jax.jit`, with a limit on how many compiled programs stay alive.

On a CPU each program holds hundreds of memory mappings, and Linux allows a process 65,530. Past
that, XLA crashes: a few hundred different problems are enough.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxreg.runtime.callbacks import calls_back, with_wide_callbacks
from jaxreg.runtime.precision import has_own_width, under_transformation

MAX_PROGRAMS = 150

_functions: list[Any] = []
_programs = 0
_is_nested = contextvars.ContextVar("is_nested", default=False)


def compiled(
    function: Callable[..., Any], static: tuple[str, ...] = (), options: Any = None
) -> Any:
    """`options` are XLA's. A function that has them cannot be called inside another program."""

    @functools.wraps(function)
    def counted(*args: Any, **kwargs: Any) -> Any:
        global _programs
        is_outermost = not _is_nested.get()
        _programs += is_outermost  # runs only while tracing, so once for each program
        token = _is_nested.set(True)
        try:
            if is_outermost and calls_back(args) and has_own_width():
                return with_wide_callbacks(lambda: function(*args, **kwargs))
            return function(*args, **kwargs)
        finally:
            _is_nested.reset(token)

    _functions.append(jax.jit(counted, static_argnames=static, compiler_options=options))
    return _functions[-1]


def make_room() -> None:
    """Drop jaxreg's programs, and nobody else's, if there are many. Call between pieces of work."""
    global _programs
    if _programs > MAX_PROGRAMS and not under_transformation():
        _programs = 0
        for function in _functions:
            function.clear_cache()
