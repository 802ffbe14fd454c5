"""Assertions for users' own test suites."""

from typing import Any

from jaxreg.runtime.options import passing_options_to
from jaxreg.verification.calling import Function
from jaxreg.verification.check import check_derivatives
from jaxreg.verification.report import DerivativeReport

__all__ = ["assert_derivatives"]


@passing_options_to(check_derivatives)
def assert_derivatives(
    f: Any, x: Any, args: tuple[Any, ...] = (), **derivatives: Function | None
) -> DerivativeReport:
    """Run `check_derivatives`, and raise an `AssertionError` with its report unless it passes.

    Args:
        f: The function.
        x: The point.
        args: Further arguments of `f` and its derivatives.
        **derivatives: `grad`, `hessian`, `hvp` or `jacobian`.

    Returns:
        The report.

    Example:
        >>> report = jaxreg.testing.assert_derivatives(jnp.sin, 1.0, grad=jnp.cos)
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = check_derivatives(f, x, args, **derivatives)
    if not report.ok:
        raise AssertionError(str(report))
    return report
