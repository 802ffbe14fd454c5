"""What a user asks to minimise, in the one form that the driver works on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.function import FunctionObjective
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.checks import real_array, require_finite
from jaxreg.runtime.compiling import make_room
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.precision import as_floats, is_traced, working_dtype


class Task(NamedTuple):
    smooth: Objective
    #: None if there is neither an `l1` penalty nor a bound.
    nonsmooth: Nonsmooth | None
    start: Any
    start_is_given: bool
    layout: Layout
    problem: Problem | None

    @property
    def objective(self) -> Objective:
        if self.nonsmooth is None:
            return self.smooth
        return CompositeObjective(self.smooth, self.nonsmooth)

    @property
    def is_linear(self) -> bool:
        return self.problem is not None and self.problem.model is None

    def centred(self) -> "Task":
        """For a linear model, the same task with the intercept at the centre of the columns."""
        if not isinstance(self.smooth, LinearObjective):
            return self
        start = self.smooth.centred_params(self.start)
        return self._replace(smooth=self.smooth.replace(centred=True), start=start)

    @classmethod
    def of(cls, f: Callable[..., Any] | Problem, x0: Any, args: Any, bounds: Any) -> "Task":
        """Check the arguments of `minimize`. Call this in the precision of the work."""
        make_room()
        smooth: Objective
        if isinstance(f, Problem):
            if not isinstance(args, tuple) or args:
                raise TypeError("args is for functions; a Problem already holds its data.")
            problem, smooth, layout, l1 = f, f.objective(), f.layout, f.l1_weights()
            start = f.default_start() if x0 is None else f.vector("x0", x0)
            start = as_floats(start, working_dtype(f.dtype))
        elif not callable(f):
            raise TypeError(f"f must be a function or a Problem, not {type(f).__name__}.")
        elif x0 is None:
            raise TypeError(
                "x0 is needed to minimise a function: it gives the start and the shapes."
            )
        else:
            problem, l1 = None, None
            start, layout = flatten("x0", x0, working_dtype())
            smooth = FunctionObjective.of(
                f, layout, args if isinstance(args, tuple) else (args,), start.dtype
            )
        require_finite("x0", start)
        if l1 is None and bounds is None:
            return cls(smooth, None, start, x0 is not None, layout, problem)

        lower, upper = _flat_bounds(bounds, layout, start)
        nonsmooth = Nonsmooth(np.zeros(len(start), start.dtype) if l1 is None else l1, lower, upper)
        if (
            isinstance(smooth, LinearObjective)
            and smooth.matrix.intercept
            and _bounds_last(nonsmooth)
        ):
            smooth = smooth.without_centring()  # centring would tie the bound to the slopes
        library = jnp if any(map(is_traced, (start, lower, upper))) else np
        return cls(
            smooth, nonsmooth, library.clip(start, lower, upper), x0 is not None, layout, problem
        )


def _bounds_last(nonsmooth: Nonsmooth) -> bool:
    return any(is_traced(bound) or np.isfinite(bound[-1]) for bound in nonsmooth[1:])


def _flat_bounds(bounds: Any, layout: Layout, start: Any) -> tuple[Any, Any]:
    bounds = (None, None) if bounds is None else bounds
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise ValueError("bounds must be (lower, upper): each None, a number, or shaped like x0.")
    lower, upper = (
        _flat_bound(f"The {side} bound", bound, open_end, layout, start)
        for side, bound, open_end in zip(("lower", "upper"), bounds, (-np.inf, np.inf), strict=True)
    )
    if not (is_traced(lower) or is_traced(upper)):
        usable = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
        if not usable.all():
            at = np.argmin(usable)
            raise ValueError(
                f"bounds leave parameter {at} no room: lower {lower[at]}, upper {upper[at]}."
            )
    return lower, upper


def _flat_bound(name: str, bound: Any, open_end: float, layout: Layout, start: Any) -> Any:
    def spread(part: Any, shape: tuple[int, ...]) -> Any:
        if isinstance(part, list | tuple):
            part = [open_end if item is None else item for item in part]
        array = real_array(name, open_end if part is None else part)
        return (jnp if is_traced(array) else np).broadcast_to(array, shape)

    whole = bound is None or np.isscalar(bound) or isinstance(bound, np.ndarray | jax.Array)
    try:
        if whole and (len(layout.shapes) > 1 or np.ndim(bound) <= 1):
            parts = [spread(bound, start.shape)]
        else:
            parts = list(map(spread, layout.structure.flatten_up_to(bound), layout.shapes))
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} in bounds must be None, a number, or shaped like the {len(start)} parameters."
        ) from None
    return flatten(name, tuple(parts), start.dtype)[0]
