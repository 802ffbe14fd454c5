"""A file from which a solve that was killed goes on.

A solve is the same sequence of runs every time. The file holds the latest state of each, so on a
second attempt the finished runs end at once and the last goes on as if it had never stopped.
"""

import hashlib
import io
import os
import re
import time
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from jaxreg.matrices.partition import gathered
from jaxreg.objectives.base import Objective
from jaxreg.objectives.krylov import scattered
from jaxreg.objectives.point import Point
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.devices import spans_processes
from jaxreg.runtime.files import replacing
from jaxreg.solving.task import Task

FORMAT = 1
# Writing takes at most about this share of the time.
_WRITING_SHARE = 0.05


class Checkpoint:
    """A problem is known by its `settings`, and by its value near the start and at saved points.

    So it may move to other storage or hardware, but a change of one row is noticed.
    """

    def __init__(self, path: str | os.PathLike[str], task: Task, settings: Any) -> None:
        self._path, self._is_shared = Path(path), spans_processes(task.objective)
        self._is_writer = not self._is_shared or jax.process_index() == 0
        self._runs: list[list[Any]] = []
        self._begun, self._next_write = 0, 0.0
        probe = _at(task.objective, _nudged(task.start))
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
        leaves, structure = jax.tree.flatten(like)
        self._require(len(leaves) == len(self._runs[run]))
        pairs = zip(leaves, self._runs[run], strict=True)
        saved = [jax.random.wrap_key_data(found) if _is_key(a) else found for a, found in pairs]
        return jax.tree.unflatten(structure, saved)

    def require_same(self, objective: Objective, point: Point, start: np.ndarray) -> None:
        self._require(point.params.shape == start.shape)
        self._require(_agrees(_at(objective, point.params), point.value))

    def record(self, run: int, state: Any) -> None:
        """The run has moved on, so any later ones no longer follow from it."""
        leaves = (jax.random.key_data(a) if _is_key(a) else a for a in jax.tree.leaves(state))
        self._runs[run:] = [[gathered(a) if spans_processes(a) else a for a in leaves]]
        if time.monotonic() > self._next_write:
            self.write()

    def write(self) -> None:
        if not self._is_writer:
            return
        began = time.monotonic()
        arrays: dict[str, Any] = {
            f"{run}.{place}": leaf
            for run, leaves in enumerate(self._runs)
            for place, leaf in enumerate(leaves)
        }
        counts = np.array([len(leaves) for leaves in self._runs], int)
        with replacing(self._path) as scratch, scratch.open("wb") as file:
            np.savez(file, counts=counts, **(self._head | arrays))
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
            if saved["jaxreg_checkpoint"] == FORMAT:
                self._runs = [
                    [saved[f"{run}.{place}"] for place in range(count)]
                    for run, count in enumerate(saved["counts"])
                ]
                return {name: saved[name] for name in self._head}
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile):
            raise self._refusal("is damaged, or is no checkpoint") from None
        raise self._refusal("is a checkpoint from a newer jaxreg")

    def _require(self, same: Any) -> None:
        if not same:
            raise self._refusal(
                "is the checkpoint of a different problem: the data, the loss or an option other "
                "than tol and max_steps has changed"
            )

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"{self._path} {cause}. Delete it, or name another checkpoint.")


def _digest(task: Task, settings: Any) -> np.ndarray:
    l2 = None if task.problem is None else float(task.problem.l2)
    text = re.sub(r" at 0x\w+", "", repr((settings, l2)))
    digest = hashlib.sha256(text.encode())
    for array in jax.tree.leaves((task.start_is_given and task.start, task.nonsmooth)):
        digest.update(np.asarray(array).tobytes())
    digest.update(repr((task.start.shape, task.start.dtype.name)).encode())
    return np.array(digest.hexdigest())


def _agrees(point: Point, value: Any) -> bool:
    slack = np.nan_to_num(np.asarray(point.rounding), posinf=0)
    return bool(np.isclose(np.asarray(point.value), value, rtol=0, atol=slack, equal_nan=True))


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


_at = compiled(lambda objective, params: objective.at(params))
_nudged = compiled(lambda start: start + 1e-3 * scattered(start) * (1 + abs(start)))
