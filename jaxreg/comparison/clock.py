"""Keeping compilation off the clock.

No warm-up can foresee all that makes a later step or stage compile. So each timed run is watched,
and one that compiled is run again.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax

from jaxreg.solving.result import Result

_COMPILING = ("jaxpr_to_mlir_module_duration", "backend_compile_duration")
# The second run may find that its programs were dropped to make room.
_ATTEMPTS = 4


@contextmanager
def compilations() -> Iterator[list[str]]:
    """A list that gains an entry whenever this thread compiles a program, or loads one."""
    events: list[str] = []
    thread = threading.get_ident()

    def listen(event: str, duration_secs: float, **details: Any) -> None:
        if event.endswith(_COMPILING) and threading.get_ident() == thread:
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def without_compiling(name: str, run: Callable[[], Result]) -> tuple[Result, float]:
    """A run in which nothing compiled, and the seconds that those before it lost to compiling."""
    spoiled: list[float] = []
    for _ in range(_ATTEMPTS):
        with compilations() as compiled:
            result = run()
        if not compiled:
            return result, sum(max(seconds - result.seconds, 0) for seconds in spoiled)
        spoiled.append(result.seconds)
    raise ValueError(
        f"{name!r} compiles anew in every run, so it cannot be timed. The optimizer or the "
        "function reads something that keeps changing, such as NumPy's random numbers."
    )
