"""What the stages of the default method share: how they report, and the record of them all."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.solving import loop
from jaxreg.solving.convergence import Verdict
from jaxreg.solving.messages import describe
from jaxreg.solving.progress import RUNNING, Limits, Trail
from jaxreg.solving.request import Request
from jaxreg.solving.result import History, Result, Status
from jaxreg.solving.task import Task
from jaxreg.solving.terminal import ProgressLine


class Stride(NamedTuple):
    """A stage yields one at its start, and one after each step."""

    trail: Trail
    #: The passes that it took, besides those of its test.
    passes: float
    status: int = RUNNING
    verdict: Verdict | None = None


class Journal:
    """Follows one stage after another, within one budget, and keeps their costs and history."""

    def __init__(self, request: Request, limits: Limits) -> None:
        self._request, self.limits = request, limits
        self.steps, self.passes, self.check_passes = 0, 0.0, 0.0
        self._began, self._line = time.perf_counter(), ProgressLine()
        self._entries: list[History] | None = [] if request.history else None
        #: Maps the parameters of a problem on some of the columns to those of the whole.
        self.widen: Callable[[Any], Any] = np.asarray

    @property
    def is_spent(self) -> bool:
        return self.steps >= self.limits.max_steps or self.passes >= self.limits.max_passes

    def follow(self, objective: Objective, stage: Iterator[Stride], most: float = np.inf) -> Stride:
        """The last stride, with the last verdict. It is `RUNNING` if the stage gave up."""
        verdict = None
        with self._line:
            for taken, stride in enumerate(stage):
                self._record(objective, stride, taken > 0)
                verdict, status = stride.verdict or verdict, stride.status
                if status == RUNNING and taken and loop.stops(objective, stride.trail, self.limits):
                    status = Status.STOPPED
                if status != RUNNING or taken >= most or self.is_spent:
                    break
        return Stride(stride.trail, 0, status, verdict)

    def resume(self, task: Task) -> Any:
        """The user's parameters in the checkpoint, if it has any. Their costs carry over."""
        checkpoint = self._request.checkpoint
        saved = checkpoint and checkpoint.restored_point(task)
        if not saved:
            return None
        self.steps, self.passes = int(saved["steps"]), float(saved["passes"])
        self._began -= float(saved["seconds"])
        if self._entries is not None and "history.value" in saved:
            columns = (saved.get(f"history.{name}") for name in History._fields[:-1])
            self._entries = [History(*columns)]  # type: ignore[arg-type]
        return saved["params"]

    def result(self, objective: Objective, last: Stride) -> Result:
        status = Status.MAX_STEPS if last.status == RUNNING else Status(last.status)
        if self._request.checkpoint:
            self._request.checkpoint.write()
        return Result(
            params=objective.users_params(last.trail.point.params),
            value=float(last.trail.point.value),
            status=status,
            message=describe(status, last.verdict, False, objective.curves_by_differences),
            steps=self.steps,
            passes=self.passes,
            seconds=time.perf_counter() - self._began,
            check_passes=self.check_passes,
            check_seconds=0.0,
            history=self._history(),
        )

    def _record(self, objective: Objective, stride: Stride, is_step: bool) -> None:
        point, seconds = stride.trail.point, time.perf_counter() - self._began
        self.steps += is_step
        self.passes += stride.passes
        self.check_passes += float(stride.verdict.newton.passes) if stride.verdict else 0
        self._line.show(self.steps, point.value)
        if self._entries is not None and (is_step or not self._entries):
            entry = loop.Log.entry(objective, point, self.passes, with_params=True)
            log = loop.Log(*(np.array([part]) for part in entry))
            self._entries.append(log.history(np.array([seconds]), self._request.metrics))
            self._began = time.perf_counter() - seconds  # scoring is off the clock
        if self._request.checkpoint and is_step:
            params = self.widen(objective.users_params(point.params))
            costs = {"steps": self.steps, "passes": self.passes, "seconds": seconds}
            state = {"params": params, "value": point.value, "history": self._history()}
            self._request.checkpoint.record(0, state | costs)

    def _history(self) -> History | None:
        return None if self._entries is None else History.joined(self._entries)
