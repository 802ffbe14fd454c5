"""`jaxreg check`: derivatives of functions that are named as `file.py:function`."""

import sys
from pathlib import Path
from typing import Any

import jaxreg
from jaxreg.cli import choices
from jaxreg.runtime.precision import full_precision
from jaxreg.verification.report import DerivativeReport


def check(
    function: str, x: str | list[float] | None, **derivatives: str | None
) -> DerivativeReport:
    files = _Files()
    f = files.get("FUNCTION", function)
    if x is None and not isinstance(f, jaxreg.Problem):
        raise ValueError(f"{function} needs a point, as in --x 1,2 or --x file.py:name.")
    point = files.get("--x", x) if isinstance(x, str) else x or f.default_start()
    given = {name: files.get(f"--{name}", text) for name, text in derivatives.items() if text}
    return jaxreg.check_derivatives(f, point, **given)


class _Files:
    """Runs each file once, so that a function and its derivatives see the same random data."""

    def __init__(self) -> None:
        self._modules: dict[Path, Any] = {}

    def get(self, option: str, reference: str) -> Any:
        if not choices.names_a_file(reference):
            raise ValueError(f"{option} must have the form file.py:name, not {reference!r}.")
        text, _, name = reference.rpartition(":")
        path = Path(text).resolve()
        if hasattr(self._modules.get(path), name):
            return getattr(self._modules[path], name)
        with full_precision():  # so that the file's JAX arrays are not rounded to float32
            found = choices.from_file(reference)
        self._modules[path] = sys.modules[f"user_{Path(text).stem}"]
        return found
