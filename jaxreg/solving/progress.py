"""The driver's record of a run, and the limits that it runs under."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.runtime.checks import require_number
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.precision import library_of
from jaxreg.runtime.struct import Struct
from jaxreg.solving.result import Status

#: The status of a run that has not ended.
RUNNING = -1


class Stop(Struct):
    """The textbook's three tests: end once ‖∇f‖ < grad, or |Δf| < value, or ‖Δx‖ < step.

    They depend on units and prove nothing, so a run that they end is `STOPPED`, unless it also
    passes the test for convergence.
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
    #: The shape of the user's parameters, for `Optimizer.for_layout`. Compiled code never sees it.
    layout: Layout | None = None

    def ready_to_compile(self, dtype: np.dtype) -> "Limits":
        library = library_of(*jax.tree.leaves(self))
        return Limits(
            library.maximum(library.asarray(self.tol, dtype), np.finfo(dtype).eps),
            library.asarray(library.minimum(self.max_steps, 2**30), np.int32),
            None if self.stop is None else library.asarray(self.stop, dtype),
        )


class Progress(NamedTuple):
    """All that the driver knows of a run. It has the same form for every optimizer."""

    point: Point
    previous: Point
    best: Point
    first: Point
    #: The largest size that each parameter has had.
    extent: jax.Array
    status: jax.Array
    steps: jax.Array
    #: Consecutive steps that went nowhere, and all steps that went uphill.
    idle: jax.Array
    rises: jax.Array
    passes: jax.Array
    check_passes: jax.Array
    #: Whether the test for convergence should run before the next step.
    due: jax.Array
    #: The test is due when the gradient, in these units, falls to the target; or else at this step.
    scale: jax.Array
    gradient_target: jax.Array
    next_check: jax.Array

    @classmethod
    def at_start(cls, point: Point, passes: Any, due: Any) -> "Progress":
        zero, none = jnp.zeros_like(point.value), jnp.int32(0)
        return cls(
            point=point,
            previous=point,
            best=point,
            first=point,
            extent=jnp.abs(point.params),
            status=jnp.where(point.is_finite(), jnp.int32(RUNNING), jnp.int32(Status.NOT_FINITE)),
            steps=none,
            idle=none,
            rises=none,
            passes=zero + passes,
            check_passes=zero,
            due=jnp.asarray(due),
            scale=jnp.ones_like(point.params),
            gradient_target=zero + jnp.inf,
            next_check=jnp.int32(32),
        )

    def gradient_size(self, objective: Objective, point: Point) -> jax.Array:
        return jnp.max(jnp.abs(objective.steepest_slope(point)) / self.scale)
