"""An optimizer as an argument of the compiled loop, which must never be stale."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Line, Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.checks import traced_call
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.steady import steady_key
from jaxreg.runtime.tracing import behaviour, shaped


def keyed(
    optimizer: Optimizer, objective: Callable[[], Objective], layout: Layout, dtype: np.dtype
) -> Optimizer:
    """`optimizer`, with its numbers as arrays, and known by what its step now does."""
    optimizer = optimizer.ready_to_compile(dtype).for_layout(layout)
    key = steady_key(optimizer.code())
    if key is None:
        key = behaviour(_first_step, optimizer, objective(), shaped((layout.size,), dtype))
    return optimizer.known_by(key)


def _first_step(optimizer: Optimizer, objective: Objective, params: jax.Array) -> Any:
    stand_in: Any = _StandIn(objective)
    point = stand_in.at(params)
    state = traced_call("The optimizer's init", optimizer.init, stand_in, point)
    return jax.tree.leaves(
        traced_call("The optimizer's step", optimizer.step, stand_in, point, state)
    )


class _StandIn:
    """An objective whose points take no time to trace: only the optimizer's part matters here."""

    def __init__(self, objective: Objective) -> None:
        self._objective, self.line = objective, functools.partial(Line, self.at)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._objective, name)

    def at(self, params: jax.Array) -> Point:
        return Point(params, params.sum(), -params, params.max(), params.min())

    def uncounted(self) -> "_StandIn":
        return self

    def minibatch(self, indices: jax.Array) -> "_StandIn":
        return self
