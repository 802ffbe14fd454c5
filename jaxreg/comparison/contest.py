"""The terms that every entrant of a comparison runs under."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.comparison.scipy_entrant import SciPy
from jaxreg.objectives.base import DENSE_SIZE, Objective
from jaxreg.objectives.counting import TracedStep, counting
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.newton import Newton
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.methods import solve
from jaxreg.solving.request import Request
from jaxreg.solving.result import Result
from jaxreg.solving.task import Task

Entrant = Optimizer | SciPy | None

_REFERENCE_TOL = 1e-12


class Contest:
    """One problem, start, tolerance and budget."""

    def __init__(
        self,
        f: Callable[..., Any] | Problem,
        *,
        x0: Any = None,
        args: tuple[Any, ...] = (),
        bounds: Any = None,
        **options: Any,
    ) -> None:
        self.request = Request(**{**options, "history": True})
        with full_precision():
            self.task = Task.of(f, x0, args, bounds)

    def run(self, entrant: Entrant, **changes: Any) -> Result:
        """A run with its history. Its parameters are shaped as the user's."""
        with full_precision():
            if isinstance(entrant, SciPy):
                return entrant.run(self.task, dataclasses.replace(self.request, **changes))
            return solve(self.task, dataclasses.replace(self.request, optimizer=entrant, **changes))

    def only_scores(self, optimizer: Optimizer) -> bool:
        """Whether each of its steps ends in a full evaluation that is not its own cost."""
        found = []

        def trace(objective: Objective, optimizer: Optimizer, start: jax.Array) -> None:
            point = objective.at(start)
            state = counting(objective, optimizer.init, point)[0]
            found.append(TracedStep(objective, optimizer.step, point, state).only_scores())

        with full_precision():
            task = self.task.to_compile()
            jax.eval_shape(trace, task.objective, task.keyed(optimizer), task.start.copy())
        return found[0]

    def reference(self, runs: list[Result]) -> Result:
        """Go on from the lowest point that any run found, until rounding is all that is left."""
        best = min(runs, key=lambda run: run.value if np.isfinite(run.value) else np.inf)
        size, smooth = len(self.task.start), self.task.nonsmooth is None
        # With the history on, an entrant's compiled Newton serves here too.
        newton = Newton() if size <= DENSE_SIZE and smooth and not self.task.is_linear else None
        for request in Request(newton, _REFERENCE_TOL, history=True), Request():
            task = self.task._replace(start=self.flat(best.params), start_is_given=True)
            with full_precision():
                best = solve(task, request)
            if best.converged:
                break
        return dataclasses.replace(best, history=None)

    def flat(self, params: Any, leading: tuple[int, ...] = ()) -> np.ndarray:
        """Parameters in the user's shape, as vectors."""
        leaves = [np.reshape(leaf, (*leading, -1)) for leaf in jax.tree.leaves(params)]
        return np.concatenate(leaves, axis=-1).astype(self.task.start.dtype)

    def values(self, points: np.ndarray) -> np.ndarray:
        """The objective at each row of `points`."""
        with full_precision():
            return np.asarray(
                _values(self.task.to_compile().objective, points.astype(self.task.start.dtype))
            )


@compiled
def _values(objective: Objective, points: jax.Array) -> jax.Array:
    return jax.lax.map(lambda params: objective.at(params).value, points)
