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


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """The end of a run. If it failed, `params` is the best finite point that it saw."""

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


def converged_result(
    params: np.ndarray, value: float, steps: int, passes: float, seconds: float = np.nan
) -> Result:
    """For a method whose last step is also its test."""
    return Result(
        params=params,
        value=value,
        status=Status.CONVERGED,
        message=CONVERGED_MESSAGE,
        steps=steps,
        passes=float(passes),
        seconds=seconds,
        check_passes=0.0,
        check_seconds=0.0,
    )


class Outcomes(NamedTuple):
    """The ends of many runs, with an entry for each. The parameters are flat."""

    params: np.ndarray
    value: np.ndarray
    status: np.ndarray
    message: np.ndarray

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Outcomes":
        numbers = (np.array([getattr(r, name) for r in results]) for name in cls._fields[:-1])
        return cls(*numbers, message=np.array([r.message for r in results], object))  # type: ignore[misc]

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
