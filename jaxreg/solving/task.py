"""What a user asks to minimise, in the one form that the driver works on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.function import Call
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.proximal import ProximalObjective, ProximalTerm
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.keying import keyed
from jaxreg.runtime.checks import require_finite
from jaxreg.runtime.compiling import make_room
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.precision import (
    as_floats,
    is_traced,
    library_of,
    under_transformation,
    working_dtype,
)
from jaxreg.solving.bounds import flat_bounds
from jaxreg.solving.linear.shifts import ignores_shifts


class Task(NamedTuple):
    smooth: Objective
    #: None if there is neither an `l1` penalty nor a bound.
    nonsmooth: Nonsmooth | None
    start: Any
    start_is_given: bool
    bounded: bool
    layout: Layout
    problem: Problem | None
    #: The user's projection or penalty.
    term: ProximalTerm | None = None

    @property
    def objective(self) -> Objective:
        return self.around(self.smooth)

    def around(self, smooth: Objective) -> Objective:
        """The whole objective, with a variant of the smooth part."""
        if self.term is not None:
            return ProximalObjective(smooth, self.term)
        return smooth if self.nonsmooth is None else CompositeObjective(smooth, self.nonsmooth)

    @property
    def is_linear(self) -> bool:
        """Whether it is a linear model, with no penalty or constraint but jaxreg's own."""
        return self.problem is not None and self.problem.model is None and self.term is None

    @property
    def is_smooth(self) -> bool:
        return self.nonsmooth is None and self.term is None

    @classmethod
    def of(
        cls,
        f: Callable[..., Any] | Call | Problem,
        x0: Any,
        args: Any,
        bounds: Any,
        pad: bool = False,
        projection: Any = None,
        penalty: Any = None,
    ) -> "Task":
        """Check the arguments of `minimize`. Call this in the precision of the work.

        `pad` is for `Problem.objective`.
        """
        make_room()
        f = f if isinstance(f, Problem | Call) else Call(f, args)
        if isinstance(f, Problem):
            if not isinstance(args, tuple) or args:
                raise TypeError("args is for functions; a Problem already holds its data.")
            problem, layout, l1 = f, f.layout, f.l1_weights()
            start = f.default_start() if x0 is None else f.vector("x0", x0)
            start = as_floats(start, working_dtype(f.dtype))
        elif not callable(f.function):
            raise TypeError(f"f must be a function or a Problem, not {type(f.function).__name__}.")
        elif x0 is None:
            raise TypeError(
                "x0 is needed to minimise a function: it gives the start and the shapes."
            )
        else:
            problem, l1 = None, None
            start, layout = flatten("x0", x0, working_dtype())
        require_finite("x0", start)
        if (
            sum(each is not None for each in (projection, penalty))
            + (l1 is not None or bounds is not None)
            > 1
        ):
            raise ValueError(
                "projection and penalty go neither together nor with l1 or bounds, as a step "
                "through one would undo the other; write a single Penalty for their sum."
            )
        nonsmooth, term = None, ProximalTerm.of(projection, penalty, layout, start.dtype)
        if term is not None:
            term.require_consistent(start)
            start = term.admitted(start)
        if l1 is not None or bounds is not None:
            lower, upper = flat_bounds(bounds, layout, start)
            nonsmooth = Nonsmooth(
                np.zeros(len(start), start.dtype) if l1 is None else l1, lower, upper
            )
            start = library_of(start, lower, upper).clip(start, lower, upper)
        smooth: Objective
        if isinstance(f, Problem):
            smooth = _objective_of(f, None if bounds is None else (lower, upper), pad)
        else:
            smooth = f.objective(layout, start.dtype)
        is_given, bounded = x0 is not None, bounds is not None
        return cls(smooth, nonsmooth, start, is_given, bounded, layout, problem, term)

    def to_compile(self) -> "Task":
        """The same task, with its data as a compiled program reads it. It must not be `centred`."""
        if self.problem is None or not self.smooth.on_host:
            return self
        return self._replace(smooth=self.problem.objective(to_compile=True))

    def keyed(self, optimizer: Optimizer) -> Optimizer:
        return keyed(optimizer, lambda: self.to_compile().objective, self.layout, self.start.dtype)

    def centred(self) -> "Task":
        """For a linear model, the same task with the intercept at the centre of the columns."""
        if not isinstance(self.smooth, LinearObjective) or self.term is not None:
            return self
        start = self.smooth.centring.centred_params(self.start)
        return self._replace(smooth=self.smooth.replace(centred=True), start=start)


def _objective_of(problem: Problem, bounds: tuple[Any, Any] | None, pad: bool) -> Objective:
    if problem.model is not None:
        return problem.objective(pad=pad)
    arrangement = problem.arrangement
    # Centring would tie a bound on an intercept to the slopes.
    bounded = bounds is not None and any(
        is_traced(bound) or np.isfinite(arrangement.table(bound)[:, arrangement.features :]).any()
        for bound in bounds
    )
    objective = problem.objective(pad=pad, centre=not bounded)
    if arrangement.outputs == 1 or under_transformation():
        return objective
    return objective.replace(
        ignores_shifts=bool(ignores_shifts(objective, problem.default_start()))
    )
