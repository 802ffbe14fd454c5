"""The one driver: runs any optimizer in short compiled bursts, with checks between them.

Between bursts Python regains control, which is what makes Ctrl-C, progress and timing possible.
"""

import dataclasses
import time
from typing import Any

import jax
import numpy as np

from jaxreg.objectives.base import DENSE_SIZE, Objective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.devices import on_cpu, spans_processes
from jaxreg.solving import loop
from jaxreg.solving.checkpoint import Checkpoint
from jaxreg.solving.convergence import Verdict
from jaxreg.solving.messages import describe
from jaxreg.solving.plateaus import is_flat_minimum
from jaxreg.solving.progress import RUNNING, Limits
from jaxreg.solving.result import History, Result, Status
from jaxreg.solving.terminal import progress_line

_BURST_SECONDS = 0.2
_BURST_MULTIPLICATIONS = 10**8
_ACCELERATION = 200


class Run:
    """One optimizer on one objective, from one start.

    Args:
        check_first: test the start, which may be a minimum already.
        sample: an objective whose curvature may stand in for the full one's in the test.
        resolution: the parameters' statistical errors, if known, to time the test well.
        dense: whether the test forms the Hessian; by default, when it is small.
        checkpoint: where to keep the run's state, and to take it from if it is there.
    """

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        params: Any,
        limits: Limits,
        *,
        history: bool = False,
        check_first: bool = False,
        sample: Objective | None = None,
        resolution: Any = None,
        dense: bool | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.objective, self.optimizer = objective, optimizer.for_layout(limits.layout)
        self.limits = limits.ready_to_compile(params.dtype)
        self.verdict: Verdict | None = None
        self._sample, self._resolution = sample, resolution
        self._dense = len(params) <= DENSE_SIZE if dense is None else dense
        self._history: list[History] | None = [] if history else None
        self._burst = _first_burst(objective)
        self._checkpoint, self._number = checkpoint, checkpoint.begin_run() if checkpoint else 0
        self._check_seconds = 0.0
        self._plateau = False
        self.steps = 0

        began = time.perf_counter()
        arguments = objective, self.optimizer, params, np.bool_(check_first)
        if checkpoint and checkpoint.has(self._number):
            self._resume(checkpoint, jax.eval_shape(loop.start, *arguments), params)
        else:
            self.progress, self._state = loop.start(*arguments)
            self.status = int(self.progress.status)
            self._seconds = time.perf_counter() - began

    def finish(self, max_checks: float = np.inf) -> "Run":
        """Go on to the end, or until the test for convergence has run `max_checks` times."""
        checks = 0
        with progress_line() as show:
            while checks < max_checks:
                self._advance()
                show(self.steps, self.progress.point.value)
                hopeless = self.status in (Status.DIVERGED, Status.NOT_FINITE)
                if not hopeless and (self.status != RUNNING or self.progress.due):
                    self._check()
                    checks += 1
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
            message=describe(status, self.progress, self.verdict, self._plateau),
            steps=self.steps,
            passes=float(self.progress.passes),
            seconds=self._seconds,
            check_passes=float(self.progress.check_passes),
            check_seconds=self._check_seconds,
            history=self._whole_history(),
        )

    def _whole_history(self) -> History | None:
        if self._history is None:
            return None
        return jax.tree.map(lambda *parts: np.concatenate(parts), *self._history)

    def _resume(self, checkpoint: Checkpoint, shapes: Any, start: Any) -> None:
        logged = 0 if len(start) <= loop.MAX_LOGGED_PARAMS else None
        history = None if self._history is None else History(*[0] * 5)._replace(params=logged)  # type: ignore[arg-type]
        like = *shapes, self.optimizer, history, np.zeros(2)
        progress, self._state, self.optimizer, history, seconds = checkpoint.restored(
            self._number, like
        )
        checkpoint.require_same(self.objective, progress.best, start)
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
        self.progress, self._state, log = loop.advance(
            self.objective,
            self.optimizer,
            self.progress,
            self._state,
            self.limits,
            np.int32(self.steps + burst),
            self._resolution,
            record,
        )
        taken = int(self.progress.steps) - self.steps
        elapsed = time.perf_counter() - began
        self.steps += taken
        self.status = int(self.progress.status)
        if log is not None:
            self._record(log, taken, elapsed)
        self._seconds += elapsed
        if self._checkpoint and (taken or not self._checkpoint.has(self._number)):
            seconds = np.array([self._seconds, self._check_seconds])
            state = self.progress, self._state, self.optimizer, self._whole_history(), seconds
            self._checkpoint.record(self._number, state)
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
        passed = self._judge(self._sample)
        assert self.verdict is not None
        if not self.verdict.trusted:
            passed = self._judge(None)
        if passed and self.steps == 0 and self.optimizer.may_project():
            run = self.objective, self.optimizer, self.progress, self._state, self.limits
            passed = not loop.leaves_start(*run, self._history is not None)
        if passed and np.any(np.asarray(self.verdict.flat)):
            point = self.progress.point
            self._plateau = not is_flat_minimum(self.objective, point, self.verdict.flat)
        if passed:
            self.status = Status.STALLED if self._plateau else Status.CONVERGED
        elif self.verdict.curvature is not None:
            self.optimizer = self.optimizer.informed(self.verdict.curvature)
        self._check_seconds += time.perf_counter() - began

    def _judge(self, sample: Objective | None) -> bool:
        self.progress, self.verdict, passed = loop.judge(
            self.objective, sample, self.progress, self.limits.tol, self._dense
        )
        return bool(passed)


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
        history = jax.tree.map(lambda a, b: np.concatenate([a, b[1:]]), earlier.history, history)
    return dataclasses.replace(later, history=history, **totals)
