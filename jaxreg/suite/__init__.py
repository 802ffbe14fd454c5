"""Test problems for optimizers: quadratics, Moré–Garbow–Hillstrom functions and regressions."""

from jaxreg.suite.case import Case
from jaxreg.suite.classics import classics
from jaxreg.suite.quadratics import quadratic, quadratics
from jaxreg.suite.regressions import regressions

__all__ = ["Case", "classics", "quadratic", "quadratics", "regressions", "standard"]


def standard() -> list[Case]:
    """The whole suite, from its standard starts.

    Returns:
        The quadratics, the classics and the regressions.

    Example:
        >>> len(jaxreg.suite.standard())
        36
    """
    return [*quadratics(), *classics(), *regressions()]
