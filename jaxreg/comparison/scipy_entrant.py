"""`scipy.optimize.minimize` as an entrant, with JAX's derivatives and jaxreg's verdict."""

import contextlib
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
# The codes by which a method says that it has run out of steps or evaluations, if not just 1.
_OUT_OF_STEPS = {
    "nelder-mead": (1, 2),
    "powell": (1, 2),
    "tnc": (3,),
    "cobyla": (3, 20),
    "cobyqa": (5, 6),
    "slsqp": (9,),
    "trust-constr": (0,),
}
_NO_LIMIT = 2**30

_value_and_grad = compiled(lambda objective, params: objective.at(params)[1:3])
_hessian = compiled(lambda objective, params: objective.hessian(params))
_hvp = compiled(lambda objective, params, vector: objective.hvp(params, vector))


class _Spent(Exception):
    """Ends SciPy's run from inside, as not every method heeds `StopIteration`."""


@dataclasses.dataclass(frozen=True, init=False)
class SciPy:
    """A SciPy method, as an entrant for `compare`.

    SciPy's own tests end the run, as `STOPPED`. It is `CONVERGED` only if it passes jaxreg's test.

    Args:
        method: A method of `scipy.optimize.minimize`.
        **options: That method's options, and `tol`.

    Example:
        >>> runs = jaxreg.compare(jnp.cosh, {"scipy": jaxreg.SciPy("BFGS", gtol=0.1)}, x0=2.0)
        >>> runs["scipy"].status.label
        'stopped'
    """

    method: str
    options: dict[str, Any]

    def __init__(self, method: str, **options: Any) -> None:
        if str(method).lower() not in _METHODS:
            raise ValueError(f"method must be one of {sorted(_METHODS)}, not {method!r}.")
        vars(self).update(method=method, options=options)
        self._require_known_options()

    def run(self, task: Task, request: Request) -> Result:
        watched = _Watched(task.to_compile().smooth, task.start, request)
        end, ending, message = self._minimize(task, request, watched)
        seconds, history = watched.elapsed(), watched.history()
        if not np.isfinite(history.value[-1]):
            end, ending = task.start, Status.DIVERGED

        judge = GradientDescent(1.0) if task.nonsmooth is None else FISTA()
        at_end = task._replace(start=end.astype(task.start.dtype), start_is_given=True)
        began = time.perf_counter()
        verdict = solve(at_end, Request(judge, request.tol, max_steps=0))
        failed = verdict.status == Status.MAX_STEPS or ending == Status.DIVERGED
        result = dataclasses.replace(
            verdict,
            params=end,
            status=ending if failed and verdict.status != Status.NOT_FINITE else verdict.status,
            message=message,
            steps=len(history.value) - 1,
            passes=watched.passes,
            seconds=seconds,
            check_seconds=time.perf_counter() - began,
            history=history,
        )
        return shaped(result, task.layout.unflatten)

    def _minimize(
        self, task: Task, request: Request, watched: "_Watched"
    ) -> tuple[np.ndarray, Status, str]:
        """The last point, and how SciPy's run ended."""
        import scipy.optimize  # slow to import

        arguments = self._arguments(task, request, watched)
        try:
            with warnings.catch_warnings(action="ignore"):
                outcome = scipy.optimize.minimize(x0=task.start, callback=watched.step, **arguments)
        except _Spent:
            return watched.last, Status.MAX_STEPS, "Not converged: the budget of steps is spent."
        except (ValueError, np.linalg.LinAlgError) as error:  # some raise on meeting a NaN
            if not watched.started:
                raise
            return watched.last, Status.STALLED, f"SciPy failed: {error}"
        if np.any(outcome.x != watched.last):
            watched.record(outcome.x)
        if outcome.success:
            return outcome.x, Status.STOPPED, f"SciPy succeeded: {outcome.message}"
        spent = outcome.status in _OUT_OF_STEPS.get(self.method.lower(), (1,))
        ending = Status.MAX_STEPS if spent else Status.STALLED
        return outcome.x, ending, f"SciPy failed: {outcome.message}"

    def _require_known_options(self) -> None:
        """SciPy only warns of an unknown option, before its first evaluation."""
        import scipy.optimize  # slow to import

        def stop(*_: Any) -> None:
            raise _Spent

        functions = dict.fromkeys(("fun", "jac", "hess"), stop)
        watching = warnings.catch_warnings(record=True, action="always")
        with watching as caught, contextlib.suppress(_Spent):
            scipy.optimize.minimize(x0=np.zeros(1), **functions, **self._settings())
        for warning in caught or ():
            _, found, names = str(warning.message).partition("Unknown solver options: ")
            if found:
                raise ValueError(
                    f"SciPy's {self.method} has no option {names}; "
                    f"see scipy.optimize.show_options('minimize', {self.method!r})."
                )

    def _settings(self) -> dict[str, Any]:
        options = dict(self.options)
        return {"method": self.method.lower(), "tol": options.pop("tol", None), "options": options}

    def _arguments(self, task: Task, request: Request, watched: "_Watched") -> dict[str, Any]:
        method = self.method.lower()
        arguments: dict[str, Any] = self._settings() | {"fun": watched.value_and_grad, "jac": True}
        # `watched` keeps the budget, since some methods would count it in evaluations.
        if request.max_steps is not None or request.max_passes:
            arguments["options"].setdefault("maxfun" if method == "tnc" else "maxiter", _NO_LIMIT)
        if method in _NO_GRADIENT:
            arguments |= {"fun": lambda x: watched.value_and_grad(x)[0], "jac": None}
        if method in _HESSIAN:
            arguments["hess"] = watched.hessian
        if method in _PRODUCTS:
            arguments["hessp"] = watched.hvp
        if task.term is not None:
            raise ValueError(f"SciPy's {self.method} cannot honour a projection or penalty.")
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

    def __init__(self, objective: Objective, start: np.ndarray, request: Request) -> None:
        self._max_steps = np.inf if request.max_steps is None else request.max_steps
        self._max_passes, self._metrics = request.max_passes or np.inf, request.metrics
        self._objective, self._dtype = objective, start.dtype
        self._costs = objective.costs(len(start))
        self._entries: list[tuple[Any, ...]] = []
        self._began, self.passes = time.perf_counter(), 0.0

    def value_and_grad(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        self.passes += 1
        value, grad = _value_and_grad(self._objective, x.astype(self._dtype))
        evaluated = float(value), np.array(grad, float)
        if not self.started:
            self.step(x)  # the start costs one evaluation, as it does for every optimizer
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

    def step(self, x: np.ndarray, *_: Any) -> None:
        self.record(x)
        if len(self._entries) > self._max_steps or self.passes >= self._max_passes:
            raise _Spent

    def record(self, x: np.ndarray) -> None:
        seconds, self.last = self.elapsed(), np.array(x)
        value, grad = map(np.asarray, _value_and_grad(self._objective, x.astype(self._dtype)))
        scores = {name: metric(self.last) for name, metric in self._metrics.items()}
        params = self.last if len(x) <= MAX_LOGGED_PARAMS else None
        self._entries.append((value, np.linalg.norm(grad), self.passes, params, seconds, scores))
        self._began = time.perf_counter() - seconds

    def history(self) -> History:
        return History(*jax.tree.map(lambda *entries: np.array(entries), *self._entries))
