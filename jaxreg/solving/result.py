"""What a run returns."""

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

CONVERGED_MESSAGE = "Converged."


class Status(enum.IntEnum):
    """How a run ended. An integer, so that it passes through `jit`.

    Example:
        >>> jaxreg.minimize(jnp.cosh, 1.0, max_steps=1).status
        <Status.MAX_STEPS: 1>
    """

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
    #: By name, the scores that `compare` was asked for.
    metrics: dict[str, np.ndarray] = {}  # noqa: RUF012 (it is never written to)

    @classmethod
    def joined(cls, parts: Sequence["History"]) -> "History":
        return jax.tree.map(lambda *columns: np.concatenate(columns), *parts)


class Metrics(dict[str, Callable[[np.ndarray], float]]):
    """By name, functions of the flat parameters."""

    def scores(self, iterates: Any) -> dict[str, np.ndarray]:
        return {name: np.array([*map(metric, iterates)], float) for name, metric in self.items()}

    def after(self, convert: Callable[[np.ndarray], np.ndarray]) -> "Metrics":
        return Metrics({name: lambda p, f=f: f(convert(p)) for name, f in self.items()})


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """The end of a run. If it failed, `params` is the best finite point that it saw.

    An optimizer of your own, or optax's, may keep to constraints, so it gives its last point.

    Example:
        >>> result = jaxreg.minimize(lambda x: jnp.exp(x) - 2 * x, 0.0)
        >>> result.status.label, round(result.params, 6), round(result.value, 6)
        ('converged', 0.693147, 0.613706)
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
    #: With `has_aux`, the function's second result at `params`.
    aux: Any = dataclasses.field(default=None, repr=False)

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
    """A fit did not reach a minimum.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=jaxreg.ConvergenceWarning):
        ...     fit = jaxreg.fit(jaxreg.losses.logistic, [[0.0], [1.0]], [0, 1])
        >>> fit.status.label
        'no finite minimum'
    """
