"""A line of progress for runs that take a while."""

import sys
import time
from typing import Any, SupportsFloat

_QUIET_SECONDS = 2.0
_ERASE_LINE = "\r\x1b[K"


class ProgressLine:
    """Shows the step and value, if standard error is a terminal. Leaving its context erases it."""

    def __init__(self) -> None:
        self._began, self._is_shown = time.monotonic(), False

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: Any) -> None:
        if self._is_shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
        self._is_shown = False

    def show(self, steps: int, value: SupportsFloat) -> None:
        elapsed = time.monotonic() - self._began
        if elapsed > _QUIET_SECONDS and sys.stderr is not None and sys.stderr.isatty():
            text = f"step {steps:,}  value {float(value):.10g}  {elapsed:.0f} s  (Ctrl-C stops)"
            print(_ERASE_LINE + text, end="", file=sys.stderr, flush=True)
            self._is_shown = True
