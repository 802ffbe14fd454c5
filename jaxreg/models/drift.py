"""Noticing that a user's function no longer does what it did when a model was fitted."""

import contextlib
from collections.abc import Callable, Hashable
from typing import Any

from jaxreg.runtime.precision import full_precision
from jaxreg.runtime.steady import steady_key
from jaxreg.runtime.tracing import behaviour

BINDING_ADVICE = (
    "If a function reads a variable that changes, as in a loop, bind it: `lambda z, y, k=k: …`."
)

#: A function, and what gives example arguments for it.
Use = tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]


class Fingerprints(dict[str, Hashable]):
    """Of functions, by their names in messages. They hold only in this process."""

    def take(self, uses: dict[str, Use]) -> None:
        self.update((name, _fingerprint(*use)) for name, use in uses.items())

    def require_same(self, name: str, use: Use) -> None:
        if name in self and self[name] != _fingerprint(*use):
            raise ValueError(
                f"A variable that the {name} reads has changed since the fit; restore it, or fit "
                f"again. {BINDING_ADVICE}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Fingerprints, ()


def _fingerprint(function: Callable[..., Any], examples: Callable[[], tuple[Any, ...]]) -> Hashable:
    if (key := steady_key(function)) is not None:
        return key
    with contextlib.suppress(Exception), full_precision():  # NumPy's code cannot be traced
        return behaviour(function, *examples())
    return None
