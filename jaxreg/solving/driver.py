"""The driver: runs any optimizer in short bursts, usually compiled, with checks between them.

Between bursts Python regains control, which is what makes Ctrl-C, progress and timing possible.
"""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.matrices.passes import bundled, unbundled
from jaxreg.objectives.base import DENSE_SIZE, Objective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.devices import spans_processes
from jaxreg.runtime.threads import threads_for
from jaxreg.solving import loop
from jaxreg.solving.checkpoint import Checkpoint
from jaxreg.solving.convergence import Verdict, check
from jaxreg.solving.messages import describe
from jaxreg.solving.progress import RUNNING, Limits, Progress
from jaxreg.solving.result import History, Metrics, Result, Status
from jaxreg.solving.terminal import ProgressLine

_BURST_SECONDS = 0.2
# Early steps may be unlike later ones, so a burst grows by no more than this.
_MOST_GROWTH = 256
# The first burst allows for a Hessian in each step, whose columns cost less than as many calls do.
_EVALUATIONS_PER_PARAMETER = 0.1
_SHARED_BURST = 16
# Python takes about as long for so many steps as XLA does to compile the method.
_HOST_STEPS = 1000


class Saved(NamedTuple):
    """A run, as a checkpoint holds it."""

    progress: Progress
    state: Any
    optimizer: Optimizer
    history: History | None
    seconds: np.ndarray


_initial_state = compiled(loop.initial_state)


@functools.partial(compiled, static=("logging",))
def advance(*run: Any, logging: loop.Logging | None) -> tuple[Any, Any, loop.Log | None]:
    progress, state, log = loop.advance(*run, logging)  # type: ignore[call-arg]
    return bundled(progress), state, log


class Run:
    """One optimizer on one objective, from one start.

    Args:
        objective: as the host reads it.
        to_compile: gives the same, as a compiled loop reads it.
        on_host: whether Python itself runs the first steps, which may then be all.
        metrics: for the history; None if there is to be no history.
        check_first: test the start, which may be a minimum already.
        checkpoint: where to keep the run's state, and to take it from if it is there.
    """

    def __init__(
        self,
        objective: Objective,
        to_compile: Callable[[], Objective],
        optimizer: Optimizer,
        params: Any,
        limits: Limits,
        *,
        on_host: bool,
        metrics: Metrics | None,
        check_first: bool,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._objective, self._to_compile = objective, functools.cache(to_compile)
        self._is_shared = jax.process_count() > 1 and spans_processes(objective)
        self._host_steps = _HOST_STEPS * on_host
        self.optimizer, self.limits = optimizer, limits.ready_to_compile(params.dtype)
        self.verdict: Verdict | None = None
        self._metrics, self._history = metrics, list[History]()
        self._logging = None if metrics is None else loop.Logging.of(len(params), metrics)
        self._checkpoint, self._number = checkpoint, checkpoint.begin_run() if checkpoint else 0

        began, point = time.perf_counter(), objective.at(params)
        self._burst = self._steps_in_a_burst(
            1, (time.perf_counter() - began) * (1 + _EVALUATIONS_PER_PARAMETER * len(params))
        )
        if optimizer.may_project():  # as only jaxreg's own are known to need no compiling
            self._state, passes = _initial_state(self._to_compile(), optimizer, point)
        else:
            self._state, passes = loop.initial_state(objective, optimizer, point)
        self.progress = Progress.at_start(point, np.asarray(passes, params.dtype), check_first)
        self._seconds, self._check_seconds = time.perf_counter() - began, 0.0
        if checkpoint and checkpoint.has(self._number):
            self._resume(checkpoint)
        elif check_first and not (on_host or checkpoint):
            self._set_out_untested()

    def finish(self) -> "Run":
        with ProgressLine() as line, threads_for(len(self.progress.extent), self._work):
            while True:
                if loop.wants_check(self.progress):
                    self._check()
                if self.progress.status != RUNNING:
                    break
                self._advance(self._burst)
                line.show(int(self.progress.steps), self.progress.point.value)
        if self._logging and not self._history:
            self._advance(0)
        if self._checkpoint:
            self._checkpoint.record(self._number, self._saved(), is_last=True)
        return self

    def compilation(self) -> Callable[[], Any]:
        """Trace the loop. What is left to do runs none of the user's code, so any thread may."""
        run = self.optimizer, self.progress, self._state, self.limits
        return advance.lower(self._to_compile(), *run, np.int32(0), logging=self._logging).compile

    @property
    def point(self) -> Point:
        at_last = loop.ends_at_last(self.optimizer, self.progress.status)
        return self.progress.point if at_last else self.progress.best

    def result(self) -> Result:
        """The outcome, with the user's parameters as a flat vector."""
        progress, objective = self.progress, self._objective
        status, often_rose = Status(int(progress.status)), progress.rises > 0.2 * progress.steps
        return Result(
            params=objective.users_params(np.array(self.point.params)),
            value=float(self.point.value),
            status=status,
            message=describe(status, self.verdict, often_rose, objective.curves_by_differences),
            steps=int(progress.steps),
            passes=float(progress.passes),
            seconds=self._seconds,
            check_passes=float(progress.check_passes),
            check_seconds=self._check_seconds,
            history=self._whole_history(),
        )

    @property
    def _work(self) -> int:
        return self._objective.work_per_pass() or 0

    def _set_out_untested(self) -> None:
        """Steps that gain show that the start was no minimum, for less than a Hessian costs."""
        start = self.progress, self._state, self._seconds
        self.progress = self.progress._replace(due=np.False_)
        self._advance(self._burst)
        first, best = self.progress.first, self.progress.best
        if not first.value - best.value > self.limits.tol * abs(first.value) + first.rounding:
            (self.progress, self._state, self._seconds), self._history = start, []

    def _whole_history(self) -> History | None:
        return History.joined(self._history) if self._history else None

    def _saved(self) -> Saved:
        seconds = np.array([self._seconds, self._check_seconds])
        return Saved(self.progress, self._state, self.optimizer, self._whole_history(), seconds)

    def _resume(self, checkpoint: Checkpoint) -> None:
        if self._logging:
            self._advance(0)  # for the form of a history
        saved = checkpoint.restored(self._number, self._saved())
        progress, self._state, _, history, seconds = saved
        checkpoint.require_same(self._objective, progress.best.params, progress.best.value)
        self._history = [history] if history else []
        self._seconds, self._check_seconds = seconds.tolist()
        # The budget may have grown, and the tolerance shrunk.
        goes_on = progress.status in (Status.MAX_STEPS, Status.CONVERGED)
        resumed = progress._replace(status=np.int32(RUNNING), due=np.True_)
        self.progress = resumed if goes_on else progress

    def _stepped_on(self, steps: int) -> tuple[Progress, Any, loop.Log | None]:
        until = int(self.progress.steps) + steps
        run = self.optimizer, self.progress, self._state, self.limits
        if self.progress.steps < self._host_steps:
            return loop.advance(self._objective, *run, min(until, self._host_steps), self._logging)
        progress, state, log = advance(
            self._to_compile(), *run, np.int32(until), logging=self._logging
        )
        return unbundled(progress, like=self.progress), state, log

    def _advance(self, steps: int) -> None:
        steps = min(steps, self._logging.steps) if self._logging else steps
        began, before = time.perf_counter(), int(self.progress.steps)
        self.progress, self._state, log = self._stepped_on(steps)
        elapsed, taken = time.perf_counter() - began, int(self.progress.steps) - before
        if log is not None:
            self._record(log, taken, elapsed)
        self._seconds += elapsed
        if self._checkpoint and taken:
            self._checkpoint.record(self._number, self._saved())
        if taken and (taken == steps or elapsed > _BURST_SECONDS):
            self._burst = self._steps_in_a_burst(taken, elapsed)

    def _steps_in_a_burst(self, taken: int, seconds: float) -> int:
        if self._is_shared:  # processes must make the same calls, and their clocks differ
            return _SHARED_BURST
        return max(int(taken * min(_BURST_SECONDS / seconds, _MOST_GROWTH)), 1)

    def _record(self, log: loop.Log, taken: int, elapsed: float) -> None:
        assert self._metrics is not None
        first, passes = int(bool(self._history)), np.asarray(log.passes)[: taken + 1]
        spent = passes - passes[0]
        seconds = self._seconds + elapsed * spent[first:] / (spent[-1] or 1)
        log = jax.tree.map(lambda rows: np.array(np.asarray(rows)[first : taken + 1]), log)
        self._history.append(log.history(seconds, self._metrics))

    def _check(self) -> None:
        began, progress, tol = time.perf_counter(), self.progress, self.limits.tol
        verdict = check(self._objective, progress.trail, tol, len(progress.extent) <= DENSE_SIZE)
        self.verdict, self.progress = verdict, loop.planned(self._objective, progress, verdict)
        ends = verdict.status != RUNNING
        if ends and progress.steps == 0 and self.optimizer.may_project():
            ends = not loop.has_left(progress.point, self._stepped_on(1)[0].point, tol)
        if ends:
            self.progress = self.progress._replace(status=verdict.status)
        self._check_seconds += time.perf_counter() - began


def chain(earlier: Result, later: Result) -> Result:
    """`later`, with the costs and history of the run that it continued."""
    costs = ("steps", "passes", "seconds", "check_passes", "check_seconds")
    totals = {name: getattr(earlier, name) + getattr(later, name) for name in costs}
    history = later.history
    if earlier.history is not None and history is not None:
        history = history._replace(
            passes=history.passes + earlier.passes, seconds=history.seconds + earlier.seconds
        )
        history = History.joined([earlier.history, jax.tree.map(lambda a: a[1:], history)])
    return dataclasses.replace(later, history=history, **totals)
