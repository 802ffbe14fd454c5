"""What a run returns."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

CONVERGED_MESSAGE = "Converged."


class Status(enum.IntEnum):
    """How a run ended. An integer, so that it passes through `jit`."""

    CONVERGED = 0
    MAX_STEPS = 1
    STOPPED = 2
    STALLED = 3
    SEARCH_FAILED = 4
    DIVERGED = 5
    NOT_FINITE = 6
    NO_FINITE_MINIMUM = 7

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


#: After these, no other method is tried.
FINAL = Status.CONVERGED, Status.STOPPED, Status.NOT_FINITE


class History(NamedTuple):
    """One entry for the start and one after each step."""

    value: np.ndarray
    grad_norm: np.ndarray
    #: Cumulative passes over the data.
    passes: np.ndarray
    #: The iterates, with the step as the first axis; None above 1,000 parameters.
    params: Any
    #: Cumulative time in the optimizer: measured per batch of steps, and shared out by passes.
    seconds: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["History"]) -> "History":
        return jax.tree.map(lambda *columns: np.concatenate(columns), *parts)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """The end of a run. If it failed, `params` is the best finite point that it saw.

    An optimizer of your own, or optax's, may keep to constraints, so it gives its last point.
    """

    params: Any
    value: float
    status: Status
    message: str
    steps: int
    #: Passes over the data (for a plain function, gradient evaluations) by the optimizer.
    passes: float
    #: Time in the optimizer, including any compilation.
    seconds: float
    #: The same two costs for the tests of convergence, which are not the optimizer's.
    check_passes: float
    check_seconds: float
    history: History | None = dataclasses.field(default=None, repr=False)

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED


class Solved(NamedTuple):
    result: Result
    #: The rank of X, if it was wanted or came free.
    rank: int | None = None
    #: The Hessian of all the rows at the solution, with the intercept centred, if it was formed.
    hessian: np.ndarray | None = None


class Outcomes(NamedTuple):
    """The ends of many runs, with an entry for each. The parameters are flat."""

    params: np.ndarray
    value: np.ndarray
    status: np.ndarray
    #: The rank of X; −1 if it is not known.
    rank: np.ndarray
    message: np.ndarray

    @classmethod
    def of(cls, solved: Sequence[Solved]) -> "Outcomes":
        rows = [
            (r.params, r.value, r.status, -1 if rank is None else rank) for r, rank, _ in solved
        ]
        messages = np.array([each.result.message for each in solved], object)
        return cls(*map(np.array, zip(*rows, strict=True)), messages)  # type: ignore[call-arg]

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def converged(self) -> np.ndarray:
        return self.status == Status.CONVERGED


# So that a function under `jit` or `vmap` can return a whole result.
jax.tree_util.register_dataclass(
    Result,
    data_fields=[field.name for field in dataclasses.fields(Result) if field.name != "message"],
    meta_fields=["message"],
)


class ConvergenceWarning(UserWarning):
    """A fit did not reach a minimum."""
