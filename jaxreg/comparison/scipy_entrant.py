"""`scipy.optimize.minimize` as an entrant, with JAX's derivatives and jaxreg's verdict."""

import dataclasses
import time
import warnings
from typing import Any

import jax
import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.optimizers.descent import GradientDescent
from jaxreg.optimizers.momentum import FISTA
from jaxreg.runtime.compiling import compiled
from jaxreg.solving.loop import MAX_LOGGED_PARAMS
from jaxreg.solving.methods import shaped, solve
from jaxreg.solving.request import Request
from jaxreg.solving.result import History, Result, Status
from jaxreg.solving.task import Task

_NO_GRADIENT = {"nelder-mead", "powell", "cobyla", "cobyqa"}
_HESSIAN = {"dogleg", "trust-exact", "trust-constr"}
_PRODUCTS = {"newton-cg", "trust-ncg", "trust-krylov"}
_BOUNDS = _NO_GRADIENT | {"l-bfgs-b", "tnc", "slsqp", "trust-constr"}
_METHODS = _HESSIAN | _PRODUCTS | _BOUNDS | {"cg", "bfgs"}

_value_and_grad = compiled(lambda objective, params: objective.at(params)[1:3])
_hessian = compiled(lambda objective, params: objective.hessian(params))
_hvp = compiled(lambda objective, params, vector: objective.hvp(params, vector))


@dataclasses.dataclass(frozen=True, init=False)
class SciPy:
    """`SciPy("L-BFGS-B", gtol=1e-9)`: a SciPy method and its options, for `compare`.

    SciPy's own tests end the run, as `STOPPED`. It is `CONVERGED` only if it passes jaxreg's test.
    """

    method: str
    options: dict[str, Any]

    def __init__(self, method: str, **options: Any) -> None:
        if str(method).lower() not in _METHODS:
            raise ValueError(f"method must be one of {sorted(_METHODS)}, not {method!r}.")
        vars(self).update(method=method, options=options)

    def run(self, task: Task, request: Request) -> Result:
        import scipy.optimize  # slow to import

        watched = _Watched(task.smooth, task.start)
        arguments = self._arguments(task, request, watched)
        with warnings.catch_warnings(action="ignore"):
            try:
                outcome = scipy.optimize.minimize(
                    x0=task.start, callback=watched.record, **arguments
                )
            except (ValueError, np.linalg.LinAlgError) as error:  # some raise on meeting a NaN
                if not watched.started:
                    raise
                outcome = scipy.optimize.OptimizeResult(
                    x=watched.last, success=False, message=error
                )
        if np.any(outcome.x != watched.last):
            watched.record(outcome.x)
        seconds, history = watched.elapsed(), watched.history()

        end = outcome.x if np.isfinite(outcome.x).all() else task.start
        judge = GradientDescent(1.0) if task.nonsmooth is None else FISTA()
        at_end = task._replace(start=end.astype(task.start.dtype), start_is_given=True)
        began = time.perf_counter()
        verdict = solve(at_end, Request(judge, request.tol, max_steps=0))[0]
        steps, status = len(history.value) - 1, verdict.status
        if status == Status.MAX_STEPS:
            spent = (
                "iterations" in str(outcome.message).lower()
                or "evaluations" in str(outcome.message).lower()
            )
            status = (
                Status.STOPPED if outcome.success else Status.MAX_STEPS if spent else Status.STALLED
            )
        result = dataclasses.replace(
            verdict,
            params=end,
            status=status,
            message=f"SciPy {'succeeded' if outcome.success else 'failed'}: {outcome.message}",
            steps=steps,
            passes=watched.passes,
            seconds=seconds,
            check_seconds=time.perf_counter() - began,
            history=history,
        )
        return shaped(result, task.layout.unflatten)

    def _arguments(self, task: Task, request: Request, watched: "_Watched") -> dict[str, Any]:
        method = self.method.lower()
        budget = "maxfun" if method == "tnc" else "maxiter"
        options = self.options | ({} if request.max_steps is None else {budget: request.max_steps})
        arguments = {
            "method": method,
            "options": options,
            "fun": watched.value_and_grad,
            "jac": True,
        }
        if method in _NO_GRADIENT:
            arguments |= {"fun": lambda x: watched.value_and_grad(x)[0], "jac": None}
        if method in _HESSIAN:
            arguments["hess"] = watched.hessian
        if method in _PRODUCTS:
            arguments["hessp"] = watched.hvp
        if task.nonsmooth is not None:
            l1, lower, upper = task.nonsmooth
            if np.any(l1) or method not in _BOUNDS:
                raise ValueError(
                    f"SciPy's {self.method} cannot honour {'l1' if np.any(l1) else 'bounds'}."
                )
            arguments["bounds"] = list(zip(lower, upper, strict=True))
        return arguments


class _Watched:
    """An objective for SciPy that counts passes, and scores iterates with the clock stopped."""

    def __init__(self, objective: Objective, start: np.ndarray) -> None:
        self._objective, self._dtype = objective, start.dtype
        self._costs = objective.costs(len(start))
        self._entries: list[tuple[Any, ...]] = []
        self._began, self.passes = time.perf_counter(), 0.0

    def value_and_grad(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        self.passes += 1
        value, grad = _value_and_grad(self._objective, x.astype(self._dtype))
        evaluated = float(value), np.array(grad, float)
        if not self.started:
            self.record(x)  # the start costs one evaluation, as it does for every optimizer
        return evaluated

    def hessian(self, x: np.ndarray) -> np.ndarray:
        self.passes += self._costs.hessian
        return np.array(_hessian(self._objective, x.astype(self._dtype)), float)

    def hvp(self, x: np.ndarray, vector: np.ndarray) -> np.ndarray:
        self.passes += self._costs.hvp
        return np.array(
            _hvp(self._objective, x.astype(self._dtype), vector.astype(self._dtype)), float
        )

    @property
    def started(self) -> bool:
        return bool(self._entries)

    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def record(self, x: np.ndarray, *_: Any) -> None:
        seconds, self.last = self.elapsed(), np.array(x)
        value, grad = map(np.asarray, _value_and_grad(self._objective, x.astype(self._dtype)))
        params = self.last if len(x) <= MAX_LOGGED_PARAMS else None
        self._entries.append((value, np.linalg.norm(grad), self.passes, params, seconds))
        self._began = time.perf_counter() - seconds

    def history(self) -> History:
        return History(*jax.tree.map(lambda *entries: np.array(entries), *self._entries))
