"""How a user wants a task minimised."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.arrays import library
from jaxreg.runtime.checks import require_count, require_number
from jaxreg.runtime.precision import epsilon, is_traced, under_transformation
from jaxreg.solving.checkpoint import Checkpoint
from jaxreg.solving.driver import Run
from jaxreg.solving.progress import Limits, Stop
from jaxreg.solving.result import Metrics, Result
from jaxreg.solving.task import Task
from jaxreg.wording import words

_DEFAULT_TOL = {np.dtype(np.float64): 1e-7, np.dtype(np.float32): 1e-4}


@dataclasses.dataclass(frozen=True)
class Request:
    optimizer: Optimizer | None = None
    tol: float | None = None
    max_steps: int | None = None
    stop: Stop | None = None
    history: bool = False
    checkpoint: Checkpoint | None = None
    max_passes: float | None = None
    #: To score each entry of the history by.
    metrics: Metrics = dataclasses.field(default_factory=Metrics)

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, Optimizer | None):
            raise TypeError(
                "optimizer must be an Optimizer, such as jaxreg.Newton() or "
                f"jaxreg.Optax(optax.adam, learning_rate=0.1), not {self.optimizer!r:.80}."
                + " Call the class first."
                * isinstance(self.optimizer, type)
            )
        if not isinstance(self.stop, Stop | None):
            raise TypeError(f"stop must be a Stop, such as Stop(grad=1e-6), not {self.stop!r}.")
        if self.tol is not None:
            require_number("tol", self.tol, below=1)
        if self.max_steps is not None:
            require_count(words().option("max_steps"), self.max_steps)
        if self.max_passes is not None:
            require_number(words().option("max_passes"), self.max_passes, positive=True)

    @property
    def is_plain(self) -> bool:
        """Whether only the answer is wanted, so that any way to it will do."""
        return self.optimizer is None and self.stop is None and not self.history

    def kept_in(self, path: Any, *task: Any, **terms: Any) -> "Request":
        """The request with a checkpoint at `path`, if there is one. `task` is for `Task.of`."""
        if path is None:
            return self
        if under_transformation():
            raise ValueError("A checkpoint cannot be written under jit, vmap or grad.")
        settings = self.optimizer, self.stop, self.history
        return dataclasses.replace(
            self, checkpoint=Checkpoint(path, Task.of(*task, **terms), settings)
        )

    def after(self, result: Result | None) -> "Request":
        """The request with what `result` has left of the budget."""
        if result is None:
            return self
        steps = self.max_steps and max(self.max_steps - result.steps, 0)
        passes = self.max_passes and max(self.max_passes - result.passes, 1)
        return dataclasses.replace(self, max_steps=steps, max_passes=passes)

    def is_spent_by(self, result: Result) -> bool:
        return result.steps == self.max_steps or result.passes >= (self.max_passes or np.inf)

    def limits(self, task: Task, optimizer: Optimizer | None) -> Limits:
        """For no `optimizer`, each stage of the default method has a budget of its own."""
        if optimizer is not None and not (task.is_smooth or optimizer.proximal):
            terms = "l1 or bounds" if task.term is None else "a projection or penalty"
            raise ValueError(
                f"{type(optimizer).__name__} cannot honour {terms}; use {{}}, {{}} or {{}}.".format(
                    *map(words().optimizer, ("ProximalNewton", "FISTA", None))
                )
            )
        tol = _DEFAULT_TOL[task.start.dtype] if self.tol is None else self.tol
        budget = 2**30 if optimizer is None or self.max_passes else optimizer.default_max_steps
        return Limits(
            tol if is_traced(tol) else max(float(tol), epsilon(task.start)),
            budget if self.max_steps is None else self.max_steps,
            None if self.stop is None else library().asarray(self.stop.thresholds()),
            self.max_passes or np.inf,
        )

    def run(self, task: Task, optimizer: Optimizer, on_host: bool = False) -> Run:
        """The steps are compiled, unless the first are to run `on_host`."""
        return self.begin(task, optimizer, on_host).finish()

    def begin(self, task: Task, optimizer: Optimizer, on_host: bool = False) -> Run:
        limits = self.limits(task, optimizer)
        return Run(
            task.objective,
            lambda: task.to_compile().objective,
            task.keyed(optimizer),
            task.start,
            limits,
            on_host=on_host,
            metrics=self.metrics if self.history else None,
            check_first=task.start_is_given,
            checkpoint=self.checkpoint,
        )
