"""One problem of a suite."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxreg.objectives.problem import Problem

# Published minima have six digits; computed ones have all.
_PUBLISHED_ACCURACY, _COMPUTED_ACCURACY, _NEAR_ZERO = 1e-5, 1e-8, 1e-10


class Case(NamedTuple):
    """A problem for `compare_suite`: a name, and what `minimize` takes.

    Example:
        >>> case = jaxreg.suite.Case("cosh", jnp.cosh, x0=1.0, minima=(1.0,))
        >>> jaxreg.compare_suite([case], {"default": None}).rows()[0]["solved"]
        1
    """

    name: str
    f: Callable[..., Any] | Problem
    x0: Any = None
    args: tuple[Any, ...] = ()
    #: The known values of its minima, local ones included.
    minima: tuple[float, ...] = ()

    def target(self, computed_minimum: Callable[[], float]) -> float:
        """The value at or below which the case counts as solved."""
        minimum = max(self.minima) if self.minima else computed_minimum()
        accuracy = _PUBLISHED_ACCURACY if self.minima else _COMPUTED_ACCURACY
        return minimum + max(accuracy * abs(minimum), _NEAR_ZERO)
