"""The terms that every entrant of a comparison runs under."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxreg.comparison.scipy_entrant import SciPy
from jaxreg.objectives.base import Objective
from jaxreg.objectives.counting import MarkedStep, counting
from jaxreg.objectives.function import Call
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.flat import flatten
from jaxreg.runtime.precision import full_precision, to_host
from jaxreg.solving.methods import solve
from jaxreg.solving.request import Request
from jaxreg.solving.result import Metrics, Result
from jaxreg.solving.task import Task

Entrant = Optimizer | SciPy | None

_REFERENCE_TOL = 1e-12
# If rounding bars that tolerance, every method would be tried to the end of its budget.
_REFERENCE_STEPS = 1000


class Contest:
    """One problem, start, tolerance and budget."""

    def __init__(
        self,
        f: Callable[..., Any] | Problem,
        x0: Any,
        args: tuple[Any, ...],
        has_aux: bool,
        terms: dict[str, Any],
        request: Request,
        metrics: Mapping[str, Callable[[Any], Any]],
    ) -> None:
        """`terms` has the bounds, the projection and the penalty."""
        if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
            raise TypeError("metrics must map names to functions of the parameters.")
        with full_precision():
            self.task = Task.of(
                Call(f, args, True) if has_aux and callable(f) else f, x0, args, **terms
            )
        scorers = {
            str(name): functools.partial(self._score, name, f) for name, f in metrics.items()
        }
        self.request = dataclasses.replace(request, metrics=Metrics(scorers))

    def run(self, entrant: Entrant, **changes: Any) -> Result:
        """A run with its history. Its parameters are shaped as the user's."""
        request = dataclasses.replace(self.request, **changes)
        with full_precision():
            if isinstance(entrant, SciPy):
                result = entrant.run(self.task, request)
            else:
                result = solve(self.task, dataclasses.replace(request, optimizer=entrant))
        if request.max_passes is None or result.passes <= request.max_passes:
            return result
        # A step's cost is known only once it is taken, so the run is made again without its last.
        assert result.history is not None
        affordable = int(np.sum(result.history.passes[1:] <= request.max_passes))
        return self.run(entrant, **changes | {"max_steps": affordable, "max_passes": None})

    def only_scores(self, optimizer: Optimizer) -> bool:
        """Whether each of its steps ends in a full evaluation that is not its own cost."""
        found = []

        def trace(objective: Objective, optimizer: Optimizer, start: jax.Array) -> None:
            point = objective.at(start)
            state = counting(objective, optimizer.init, point)[0]
            found.append(MarkedStep(objective, optimizer.step, point, state).only_scores())

        with full_precision():
            task = self.task.to_compile()
            jax.eval_shape(trace, task.objective, task.keyed(optimizer), task.start.copy())
        return found[0]

    def reference(self, runs: list[Result]) -> Result:
        """Go on from the lowest point that any run found, until rounding is all that is left."""
        best = min(runs, key=lambda run: run.value if np.isfinite(run.value) else np.inf)
        for request in Request(tol=_REFERENCE_TOL, max_steps=_REFERENCE_STEPS), Request():
            task = self.task._replace(start=self.flat(best.params), start_is_given=True)
            with full_precision():
                best = solve(task, request)
            if best.converged:
                break
        return best

    def flat(self, params: Any) -> np.ndarray:
        return self.task.layout.flat("params", params, self.task.start.dtype)

    def iterates(self, run: Result) -> np.ndarray:
        """A row of flat parameters for each entry of the history."""
        assert run.history is not None
        flat, layout = flatten("params", run.history.params, self.task.start.dtype)
        leaves = np.split(flat, np.cumsum([math.prod(shape) for shape in layout.shapes])[:-1])
        return np.hstack([leaf.reshape(len(run.history.value), -1) for leaf in leaves])

    def _score(self, name: str, metric: Callable[[Any], Any], params: np.ndarray) -> float:
        if not np.isfinite(params).all():  # as at the end of a run that diverged
            return np.nan
        score = np.asarray(metric(to_host(self.task.layout.unflatten(params))))
        if score.shape or score.dtype.kind not in "biuf":
            raise TypeError(f"The metric {name!r} must return one real number, not {score!r}.")
        return float(score)

    def values(self, points: np.ndarray) -> np.ndarray:
        """The objective at each row of `points`."""
        with full_precision():
            return np.asarray(
                _values(self.task.to_compile().objective, points.astype(self.task.start.dtype))
            )


@compiled
def _values(objective: Objective, points: jax.Array) -> jax.Array:
    return jax.lax.map(lambda params: objective.at(params).value, points)
