"""A file from which a solve that was killed goes on.

A solve is the same sequence of runs every time. The file holds the latest state of each, so on a
second attempt the finished runs end at once and the last goes on as if it had never stopped.
The default method for linear models is one run, which goes on from its parameters.
"""

import collections
import hashlib
import io
import os
import re
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from jaxreg.matrices.partition import gathered
from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.runtime.arrays import scattered
from jaxreg.runtime.devices import spans_processes
from jaxreg.runtime.files import DAMAGE, replacing
from jaxreg.runtime.precision import is_key
from jaxreg.solving.task import Task
from jaxreg.wording import words

FORMAT = 2
# Writing takes at most about this share of the time.
_WRITING_SHARE = 0.05
# Version 1 numbered a run's arrays. These were its parameters, value, steps and passes.
_NUMBERED = {"params": "0", "value": "1", "steps": "22", "passes": "25"}


class Checkpoint:
    """A problem is known by its `settings`, and by its value near the start and at saved points.

    So it may move to other storage or hardware, but a change of one row is noticed.
    """

    def __init__(self, path: str | os.PathLike[str], task: Task, settings: Any) -> None:
        self._path, self._is_shared = Path(path), spans_processes(task.objective)
        self._is_writer = not self._is_shared or jax.process_index() == 0
        self._runs: list[dict[str, Any]] = []
        self._begun, self._next_write = 0, 0.0
        probe = task.objective.at(task.start + 1e-3 * scattered(task.start) * (1 + abs(task.start)))
        self._head: dict[str, Any] = {
            "jaxreg_checkpoint": np.array(FORMAT),
            "settings": _digest(task, settings),
            "value": np.asarray(probe.value),
        }
        if content := self._content():
            head = self._load(content)
            self._require(head["settings"] == self._head["settings"])
            self._require(_agrees(probe, head["value"]))
        else:
            self.write()

    def begin_run(self) -> int:
        """The number of the next run."""
        self._begun += 1
        return self._begun - 1

    def has(self, run: int) -> bool:
        return run < len(self._runs)

    def restored(self, run: int, like: Any) -> Any:
        """The run's state, as a tree of the same form as `like`."""
        saved, wanted = self._runs[run], _named(like)
        self._require(len(saved) == len(wanted))
        if "0" in saved:
            saved = dict(zip(wanted, saved.values(), strict=True))
        self._require(saved.keys() == wanted.keys())
        leaves = [
            jax.random.wrap_key_data(saved[name]) if is_key(leaf) else saved[name]
            for name, leaf in wanted.items()
        ]
        return jax.tree.unflatten(jax.tree.structure(like), leaves)

    def restored_point(self, task: Task) -> dict[str, Any] | None:
        """For a linear model's default method: `params` and costs, if it has taken a step."""
        if not self._runs:
            return None
        saved = self._runs[-1]
        if "0" in saved:
            return _point_of_version_1(self._runs, task)
        self.require_same(task.objective, saved["params"], saved["value"])
        return saved

    def require_same(self, objective: Objective, params: Any, value: Any) -> None:
        self._require(_agrees(objective.at(params), value))

    def record(self, run: int, state: Any, is_last: bool = False) -> None:
        """Unless that is its last state, the run has moved on, and later ones no longer follow."""
        leaves = {k: jax.random.key_data(a) if is_key(a) else a for k, a in _named(state).items()}
        self._runs[run : run + 1 if is_last else None] = [
            {k: gathered(a) if spans_processes(a) else a for k, a in leaves.items()}
        ]
        if is_last or time.monotonic() > self._next_write:
            self.write()

    def write(self) -> None:
        if not self._is_writer:
            return
        began = time.monotonic()
        arrays: dict[str, Any] = {
            f"{run}.{name}": leaf
            for run, leaves in enumerate(self._runs)
            for name, leaf in leaves.items()
        }
        with replacing(self._path) as scratch, scratch.open("wb") as file:
            np.savez(file, **(self._head | arrays))
            file.flush()
            os.fsync(file.fileno())
        self._next_write = began + (time.monotonic() - began) / _WRITING_SHARE

    def _content(self) -> bytes:
        if self._is_writer and not self._path.parent.is_dir():
            raise ValueError(f"checkpoint: {self._path.parent} is not a folder.")
        content = self._path.read_bytes() if self._is_writer and self._path.exists() else b""
        size = int(broadcast_one_to_all(np.array(len(content)))) if self._is_shared else 0
        if not size:
            return content
        sent = np.frombuffer(content.ljust(size), np.uint8)
        return np.asarray(broadcast_one_to_all(sent), np.uint8).tobytes()

    def _load(self, content: bytes) -> dict[str, np.ndarray]:
        try:
            saved = np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False)
            if int(saved["jaxreg_checkpoint"]) <= FORMAT:
                runs: dict[int, dict[str, Any]] = collections.defaultdict(dict)
                for run, _, name in (key.partition(".") for key in saved if "." in key):
                    runs[int(run)][name] = saved[f"{run}.{name}"]
                self._runs = [runs[run] for run in range(len(runs))]
                return {name: saved[name] for name in self._head}
        except DAMAGE:
            raise self._refusal("is damaged, or is no checkpoint") from None
        raise self._refusal("is a checkpoint from a newer jaxreg")

    def _require(self, same: Any) -> None:
        if not same:
            raise self._refusal(
                "is the checkpoint of a different problem: the data, the loss or an option other "
                f"than the tolerance and {words().option('max_steps')} has changed, such as "
                "whether a history is kept"
            )

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"{self._path} {cause}. Delete it, or name another checkpoint.")


def _named(tree: Any) -> dict[str, Any]:
    """Each leaf under its path, such as `progress.point.params`."""
    paths = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in paths}


def _point_of_version_1(runs: list[dict[str, Any]], task: Task) -> dict[str, Any] | None:
    """Its intercept was at the columns' centre. None if it was working on some of the columns."""
    assert task.problem is not None
    saved = {name: runs[-1][place] for name, place in _NUMBERED.items()}
    if saved["params"].shape != task.start.shape:
        return None
    centred: Any = task.problem.objective(to_compile=True)
    for params in centred.centring.users_params(saved["params"]), saved["params"]:
        if _agrees(task.objective.at(params), saved["value"]):
            costs = {
                name: sum(run[_NUMBERED[name]] for run in runs) for name in ("steps", "passes")
            }
            return {"params": params, "seconds": 0.0, **costs}
    return None


def _digest(task: Task, settings: Any) -> np.ndarray:
    l2 = None if task.problem is None else float(task.problem.l2)
    text = re.sub(r" at 0x\w+", "", repr((settings, l2)))
    digest = hashlib.sha256(text.encode())
    for array in jax.tree.leaves((task.start_is_given and task.start, task.nonsmooth)):
        digest.update(np.asarray(array).tobytes())
    if task.problem is not None and np.any(task.problem.penalty_factors.l2 != 1):
        digest.update(np.asarray(task.problem.penalty_factors.l2).tobytes())
    digest.update(repr((task.start.shape, task.start.dtype.name)).encode())
    return np.array(digest.hexdigest())


def _agrees(point: Point, value: Any) -> bool:
    slack = np.nan_to_num(np.asarray(point.rounding), posinf=0)
    return bool(np.isclose(np.asarray(point.value), value, rtol=0, atol=slack, equal_nan=True))
