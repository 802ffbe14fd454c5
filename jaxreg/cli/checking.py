"""`jaxreg check`: derivatives of functions that are named as `file.py:function`."""

import functools
from typing import Any

import jaxreg
from jaxreg.cli import choices
from jaxreg.runtime.precision import full_precision
from jaxreg.verification.report import DerivativeReport


def check(
    function: str, x: str | list[float] | None, **derivatives: str | None
) -> DerivativeReport:
    # Each file runs once, so that a function and its derivatives see the same random data.
    run_once = functools.cache(choices.run_file)

    def named(option: str, reference: str) -> Any:
        if not choices.names_a_file(reference):
            raise ValueError(f"{option} must have the form file.py:name, not {reference!r}.")
        with full_precision():  # so that the file's JAX arrays are not rounded to float32
            return choices.from_file(reference, run_once)

    f = named("FUNCTION", function)
    if x is None and not isinstance(f, jaxreg.Problem):
        raise ValueError(f"{function} needs a point, as in --x 1,2 or --x file.py:name.")
    point = named("--x", x) if isinstance(x, str) else x or f.default_start()
    given = {name: named(f"--{name}", text) for name, text in derivatives.items() if text}
    return jaxreg.check_derivatives(f, point, **given)
