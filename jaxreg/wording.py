"""How a message names what the user can change. The command has other names than Python does."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import SupportsIndex


class Wording:
    """Python's names."""

    target, matrix = "y", "X"
    whole_table = "to_frame()"
    make_category = "give it a categorical type"

    def option(self, name: str, value: object = None) -> str:
        """An argument of `fit`, with a value to give it or without."""
        return name if value is None else f"{name}={value!r}"

    def keyword(self, name: str) -> str:
        """An argument, where its bare name would read as a plain word."""
        return f"{name}="

    def loss(self, name: str) -> str:
        """A built-in loss."""
        return f"losses.{name}"

    def optimizer(self, name: str | None) -> str:
        """A built-in optimizer, by its class; or the default."""
        return "optimizer=None" if name is None else f"{name}()"

    def own_function(self, argument: str, name: str) -> str:
        """How to hand a function to a saved model."""
        return f"load(path, {argument}={name})"

    def row(self, number: SupportsIndex, column: str = "", explained: bool = False) -> str:
        """A row of the data, counted from 0, and any text about its `column`."""
        return f"row {number}{column}" + " (counting from 0)" * explained


_current = contextvars.ContextVar("wording", default=Wording())  # noqa: B039 (it has no state)
words = _current.get


@contextlib.contextmanager
def worded_by(wording: Wording) -> Iterator[None]:
    token = _current.set(wording)
    try:
        yield
    finally:
        _current.reset(token)
