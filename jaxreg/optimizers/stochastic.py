"""Methods that see a minibatch of rows at a time. One step of the driver is one epoch.

A minibatch's loss is scaled up to estimate the whole sum, so rates mean what they do for all rows.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.arrays import library
from jaxreg.runtime.checks import require_count, require_number

_DEFAULT_EPOCHS = 10_000


def run_epoch(
    objective: Objective,
    batch_size: int,
    seed: Any,
    epoch: jax.Array,
    update: Callable[[Objective, Any], Any],
    carry: Any,
) -> Any:
    """Pass `carry` through `update` for each minibatch of a seeded shuffle of the rows.

    Rows left over from the last full minibatch wait for a later epoch.
    """
    rows = objective.row_count()
    size = min(batch_size, rows)
    key = jax.random.fold_in(key_of(seed), epoch)
    batches = jax.random.permutation(key, rows)[: rows - rows % size].reshape(-1, size)
    return lax.scan(lambda c, batch: (update(objective.minibatch(batch), c), None), carry, batches)[
        0
    ]


def key_of(seed: Any) -> jax.Array:
    return jax.random.key(jnp.asarray(seed).astype(jnp.uint32))


def require_batching(batch_size: int, seed: Any) -> None:
    require_count("batch_size", batch_size, least=1)
    require_count("seed", seed)


class _Counts(NamedTuple):
    epochs: Any
    updates: jax.Array


class SGD(Optimizer):
    """Stochastic gradient descent. `rate` is a number, or a schedule of the updates made so far.

    With a constant rate it hovers around the minimum, and so does not converge.

    Args:
        rate: The step size, on the scale of the sum over all the rows.
        batch_size: The rows in a minibatch.
        seed: Fixes the shuffles.

    Example:
        >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[-1], [0], [1]], [1, 3, 5])
        >>> jaxreg.minimize(problem, optimizer=jaxreg.SGD(0.1, batch_size=1)).params.round(4)
        array([2., 3.])
    """

    rate: float | Callable[[jax.Array], Any]
    batch_size: int = 32
    seed: Any = 0

    default_max_steps: ClassVar[int] = _DEFAULT_EPOCHS

    def __post_init__(self) -> None:
        if not callable(self.rate):
            require_number("rate", self.rate, positive=True)
        require_batching(self.batch_size, self.seed)

    def init(self, objective: Objective, point: Point) -> _Counts:
        return _Counts(np.int32(0), library().zeros((), int))

    def step(self, objective: Objective, point: Point, state: _Counts) -> tuple[Point, Any]:
        def update(batch: Objective, carry: tuple[jax.Array, jax.Array]) -> Any:
            params, count = carry
            rate = jnp.asarray(self.rate(count) if callable(self.rate) else self.rate, params.dtype)
            return params - rate * batch.at(params).grad, count + 1

        start = (point.params, state.updates)
        params, updates = run_epoch(
            objective, self.batch_size, self.seed, state.epochs, update, start
        )
        return objective.at(params), _Counts(state.epochs + 1, updates)


class SVRG(Optimizer):
    """Minibatch gradients corrected by a full one each epoch (Johnson and Zhang, 2013).

    The correction removes their variance at the minimum, so a constant rate converges linearly.
    Each update passes through any penalty or constraint (Xiao and Zhang, 2014).

    Args:
        rate: The step size, on the scale of the sum over all the rows.
        batch_size: The rows in a minibatch.
        seed: Fixes the shuffles.

    Example:
        >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[-1], [0], [1]], [1, 3, 5])
        >>> jaxreg.minimize(problem, optimizer=jaxreg.SVRG(0.1, batch_size=1)).params.round(4)
        array([2., 3.])
    """

    rate: float
    batch_size: int = 32
    seed: Any = 0

    proximal: ClassVar[bool] = True
    default_max_steps: ClassVar[int] = _DEFAULT_EPOCHS

    def __post_init__(self) -> None:
        require_number("rate", self.rate, positive=True)
        require_batching(self.batch_size, self.seed)

    def init(self, objective: Objective, point: Point) -> Any:
        return np.int32(0)

    def step(self, objective: Objective, point: Point, state: jax.Array) -> tuple[Point, Any]:
        def update(batch: Objective, params: jax.Array) -> jax.Array:
            change = batch.at(params).grad - batch.at(point.params).grad
            return objective.proximal_map(params - self.rate * (point.grad + change), self.rate)

        params = run_epoch(objective, self.batch_size, self.seed, state, update, point.params)
        return objective.at(params), state + 1
