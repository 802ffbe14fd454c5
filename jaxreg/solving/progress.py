"""The driver's record of a run, and the limits that it runs under."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.runtime.arrays import library
from jaxreg.runtime.checks import require_number
from jaxreg.runtime.precision import library_of
from jaxreg.runtime.struct import Struct
from jaxreg.solving.result import Status

#: The status of a run that has not ended.
RUNNING = -1


class Stop(Struct):
    """The textbook's three tests: end once ‖∇f‖ < grad, or ‖Δf‖ < value, or ‖Δx‖ < step.

    They depend on units and prove nothing, so a run that they end is `STOPPED`, unless it also
    passes the test for convergence.

    Args:
        grad: The threshold for the gradient's norm.
        value: That for the change of value in one step.
        step: That for the norm of one step.

    Example:
        >>> stop = jaxreg.Stop(grad=0.1)
        >>> jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.GradientDescent(0.5), stop=stop).status
        <Status.STOPPED: 2>
    """

    grad: float | None = None
    value: float | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        for name, threshold in vars(self).items():
            if threshold is not None:
                require_number(f"Stop({name}=)", threshold)

    def thresholds(self) -> list[Any]:
        return [0.0 if threshold is None else threshold for threshold in vars(self).values()]


class Limits(NamedTuple):
    tol: Any
    max_steps: Any
    #: `Stop.thresholds`, if there is a stop rule.
    stop: Any = None
    max_passes: Any = np.inf

    def ready_to_compile(self, dtype: np.dtype) -> "Limits":
        xp = library_of(*jax.tree.leaves(self))
        return Limits(
            xp.maximum(xp.asarray(self.tol, dtype), np.finfo(dtype).eps),
            xp.asarray(xp.minimum(self.max_steps, 2**30), np.int32),
            None if self.stop is None else xp.asarray(self.stop, dtype),
            xp.asarray(self.max_passes, dtype),
        )


class Trail(NamedTuple):
    """What the test for convergence may know of the way to a point."""

    point: Point
    previous: Point
    first: Point
    #: The largest size that each parameter has had.
    extent: Any

    @classmethod
    def at(cls, point: Point) -> "Trail":
        return cls(point, point, point, abs(point.params))

    def after(self, point: Point) -> "Trail":
        return Trail(
            point, self.point, self.first, library().maximum(self.extent, abs(point.params))
        )


class Progress(NamedTuple):
    """All that the driver knows of a run. It has the same form for every optimizer."""

    point: Point
    previous: Point
    best: Point
    first: Point
    #: The largest size that each parameter has had.
    extent: Any
    status: Any
    steps: Any
    #: Consecutive steps that went nowhere, and all steps that went uphill.
    idle: Any
    rises: Any
    passes: Any
    check_passes: Any
    #: Whether the test for convergence should run before the next step.
    due: Any
    #: The test is due when the gradient, in these units, falls to the target; or else at this step.
    scale: Any
    gradient_target: Any
    next_check: Any

    @classmethod
    def at_start(cls, point: Point, passes: Any, due: Any) -> "Progress":
        xp = library()
        zero, none = xp.zeros_like(point.value)[()], np.int32(0)
        return cls(
            point=point,
            previous=point,
            best=point,
            first=point,
            extent=abs(point.params),
            status=xp.where(point.is_finite(), np.int32(RUNNING), np.int32(Status.NOT_FINITE)),
            steps=none,
            idle=none,
            rises=none,
            passes=zero + passes,
            check_passes=zero,
            due=xp.asarray(due),
            scale=xp.ones_like(point.params),
            gradient_target=zero + np.inf,
            # Long enough that the test's Hessian is a small share of the work.
            next_check=np.int32(np.clip(8 * len(point.params), 64, 4096)),
        )

    @property
    def trail(self) -> Trail:
        return Trail(self.point, self.previous, self.first, self.extent)

    def gradient_size(self, objective: Objective, point: Point) -> Any:
        return library().max(abs(objective.steepest_slope(point)) / self.scale)
