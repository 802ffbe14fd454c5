"""The driver: runs any optimizer in short compiled bursts, with checks between them.

Between bursts Python regains control, which is what makes Ctrl-C, progress and timing possible.
"""

import dataclasses
import time
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.matrices.passes import fetched
from jaxreg.objectives.base import DENSE_SIZE, Objective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.devices import on_cpu, spans_processes
from jaxreg.runtime.threads import threads_for
from jaxreg.solving import loop
from jaxreg.solving.checkpoint import Checkpoint
from jaxreg.solving.convergence import Verdict, check
from jaxreg.solving.messages import describe
from jaxreg.solving.progress import RUNNING, Limits, Progress
from jaxreg.solving.result import History, Result, Status
from jaxreg.solving.terminal import ProgressLine

_BURST_SECONDS = 0.2
_BURST_MULTIPLICATIONS = 10**8
_ACCELERATION = 200


class Saved(NamedTuple):
    """A run, as a checkpoint holds it."""

    progress: Progress
    state: Any
    optimizer: Optimizer
    history: History | None
    seconds: np.ndarray


class Run:
    """One optimizer on one objective, from one start.

    Args:
        objective: as the compiled loop reads it.
        tested: the same, as the host reads it for the test for convergence.
        check_first: test the start, which may be a minimum already.
        checkpoint: where to keep the run's state, and to take it from if it is there.
    """

    def __init__(
        self,
        objective: Objective,
        tested: Objective,
        optimizer: Optimizer,
        params: Any,
        limits: Limits,
        *,
        history: bool,
        check_first: bool,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.objective, self._tested, self.optimizer = objective, tested, optimizer
        self.limits = limits.ready_to_compile(params.dtype)
        self.verdict: Verdict | None = None
        self._history: list[History] | None = [] if history else None
        self._burst = _first_burst(objective)
        self._checkpoint, self._number = checkpoint, checkpoint.begin_run() if checkpoint else 0
        self._check_seconds = 0.0
        self.steps = 0

        began = time.perf_counter()
        arguments = objective, optimizer, params, np.bool_(check_first)
        if checkpoint and checkpoint.has(self._number):
            self._resume(checkpoint, jax.eval_shape(loop.start, *arguments))
        else:
            progress, self._state = loop.start(*arguments)
            self.progress = fetched(progress)
            self.status = int(self.progress.status)
            self._seconds = time.perf_counter() - began

    def finish(self) -> "Run":
        with ProgressLine() as line:
            while True:
                self._advance()
                line.show(self.steps, self.progress.point.value)
                if loop.wants_check(self.progress):
                    self._check()
                if self.status != RUNNING:
                    break
        if self._checkpoint:
            self._checkpoint.write()
        return self

    @property
    def point(self) -> Point:
        at_last = loop.ends_at_last(self.optimizer, self.status)
        return self.progress.point if at_last else self.progress.best

    def result(self) -> Result:
        """The outcome, with the user's parameters as a flat vector."""
        status = Status.MAX_STEPS if self.status == RUNNING else Status(self.status)
        return Result(
            params=self.objective.users_params(np.array(self.point.params)),
            value=float(self.point.value),
            status=status,
            message=describe(status, self.verdict, self.progress.rises > 0.2 * self.steps),
            steps=self.steps,
            passes=float(self.progress.passes),
            seconds=self._seconds,
            check_passes=float(self.progress.check_passes),
            check_seconds=self._check_seconds,
            history=self._whole_history(),
        )

    def _whole_history(self) -> History | None:
        return None if self._history is None else History.joined(self._history)

    def _saved(self) -> Saved:
        seconds = np.array([self._seconds, self._check_seconds])
        return Saved(self.progress, self._state, self.optimizer, self._whole_history(), seconds)

    def _resume(self, checkpoint: Checkpoint, shapes: Any) -> None:
        logged = 0 if len(shapes[0].extent) <= loop.MAX_LOGGED_PARAMS else None
        history = None if self._history is None else History(*[0] * 5)._replace(params=logged)  # type: ignore[arg-type]
        like = Saved(shapes[0], shapes[1], self.optimizer, history, np.zeros(2))
        progress, self._state, _, history, seconds = checkpoint.restored(self._number, like)
        checkpoint.require_same(self._tested, progress.best.params, progress.best.value)
        self._history = history and [history]
        self._seconds, self._check_seconds = seconds.tolist()
        # The budget may have grown.
        self.status = RUNNING if progress.status == Status.MAX_STEPS else int(progress.status)
        self.progress = progress._replace(status=np.int32(self.status))
        self.steps = int(progress.steps)

    def _advance(self) -> None:
        record = self._history is not None
        burst = min(self._burst, loop.LOG_STEPS if record else 2**24)
        began = time.perf_counter()
        progress, self._state, log = loop.advance(
            self.objective,
            self.optimizer,
            self.progress,
            self._state,
            self.limits,
            np.int32(self.steps + burst),
            record,
        )
        taken = int(progress.steps) - self.steps
        elapsed = time.perf_counter() - began
        self.progress = fetched(progress)
        self.steps += taken
        self.status = int(self.progress.status)
        if log is not None:
            self._record(log, taken, elapsed)
        self._seconds += elapsed
        if self._checkpoint and (taken or not self._checkpoint.has(self._number)):
            self._checkpoint.record(self._number, self._saved())
        # Processes must make the same calls, and their clocks differ.
        if (taken == burst or elapsed > _BURST_SECONDS) and not spans_processes(self.objective):
            self._burst = max(int(taken * min(_BURST_SECONDS / elapsed, 64)), 1)

    def _record(self, log: loop.Log, taken: int, elapsed: float) -> None:
        assert self._history is not None
        log = jax.tree.map(lambda rows: np.array(np.asarray(rows)[: taken + 1]), log)
        spent = log.passes - log.passes[0]
        part = History(*log, seconds=self._seconds + elapsed * spent / (spent[-1] or 1))  # type: ignore[misc]
        repeated = int(bool(self._history))
        self._history.append(jax.tree.map(lambda rows: rows[repeated:], part))

    def _check(self) -> None:
        began = time.perf_counter()
        progress, limits = self.progress, self.limits
        with threads_for(len(progress.extent), self._tested.work_per_pass() or 0):
            verdict = check(
                self._tested, progress.trail, limits.tol, len(progress.extent) <= DENSE_SIZE
            )
        self.verdict, self.progress = verdict, loop.planned(self._tested, progress, verdict)
        ends = verdict.status != RUNNING
        if ends and self.steps == 0 and self.optimizer.may_project():
            run = self.objective, self.optimizer, self.progress, self._state, limits
            ends = not loop.leaves_start(*run, self._history is not None)
        if ends:
            self.status = int(verdict.status)
        self._check_seconds += time.perf_counter() - began


def _first_burst(objective: Objective) -> int:
    multiplications = _BURST_MULTIPLICATIONS * (1 if on_cpu() else _ACCELERATION)
    return int(np.clip(multiplications // (objective.work_per_pass() or 2**62), 1, 10_000))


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
