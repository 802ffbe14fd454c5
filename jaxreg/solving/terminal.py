"""A line of progress for runs that take a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import SupportsFloat

_QUIET_SECONDS = 2.0
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[Callable[[int, SupportsFloat], None]]:
    """Yield a function that shows the step and value, if standard error is a terminal."""
    began, shown = time.monotonic(), False

    def show(steps: int, value: SupportsFloat) -> None:
        nonlocal shown
        elapsed = time.monotonic() - began
        if elapsed > _QUIET_SECONDS and sys.stderr is not None and sys.stderr.isatty():
            text = f"step {steps:,}  value {float(value):.10g}  {elapsed:.0f} s  (Ctrl-C stops)"
            print(_ERASE_LINE + text, end="", file=sys.stderr, flush=True)
            shown = True

    try:
        yield show
    finally:
        if shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
