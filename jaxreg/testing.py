"""Assertions for users' own test suites."""

from typing import Any

from jaxreg.verification.calling import Function
from jaxreg.verification.check import check_derivatives
from jaxreg.verification.report import DerivativeReport


def assert_derivatives(
    f: Any,
    x: Any,
    *,
    grad: Function | None = None,
    hessian: Function | None = None,
    hvp: Function | None = None,
) -> DerivativeReport:
    """`check_derivatives`, raising an `AssertionError` that holds the report unless it passes."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = check_derivatives(f, x, grad=grad, hessian=hessian, hvp=hvp)
    if not report.ok:
        raise AssertionError(str(report))
    return report
