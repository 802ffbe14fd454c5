"""Any optax transformation as an optimizer."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.stochastic import SGD, require_batching, run_epoch
from jaxreg.runtime.precision import is_traced


class Optax(Optimizer):
    """`Optax(optax.adam, learning_rate=0.1)`: optax's update rule under jaxreg's driver.

    Give the factory and its settings, and new floats will not recompile. A transformation that is
    already built works too. It sees all rows unless given a `batch_size`.
    """

    build: Callable[..., Any]
    numbers: dict[str, Any]
    batch_size: int | None
    seed: Any

    def __init__(
        self, factory: Any, *, batch_size: int | None = None, seed: int = 0, **settings: Any
    ):
        if isinstance(factory, optax.GradientTransformation) and not settings:
            transformation = factory
            factory = lambda: transformation  # noqa: E731
        if not callable(factory):
            raise TypeError("Optax needs a factory, as in Optax(optax.adam, learning_rate=0.1).")
        require_batching(1 if batch_size is None else batch_size, seed)
        if not isinstance(factory(**settings), optax.GradientTransformation):
            raise TypeError(f"{factory!r} does not build an optax transformation.")
        numbers = {
            name: settings.pop(name)
            for name, value in list(settings.items())
            if isinstance(value, float | np.floating | jax.Array) or is_traced(value)
        }
        build = functools.partial(factory, **settings)
        vars(self).update(build=build, numbers=numbers, batch_size=batch_size, seed=seed)

    @property
    def default_max_steps(self) -> int:  # type: ignore[override]
        return (Optimizer if self.batch_size is None else SGD).default_max_steps

    def init(self, objective: Objective, point: Point) -> Any:
        state = self.build(**self.numbers).init(point.params)
        # A loop's state must keep its types, and optax's first state may be narrower than the next.
        later = jax.eval_shape(self._update, objective.uncounted(), point, state)[1]
        return jnp.int32(0), jax.tree.map(
            lambda now, then: jnp.asarray(now, then.dtype), state, later
        )

    def step(self, objective: Objective, point: Point, state: Any) -> tuple[Point, Any]:
        epoch, inner = state
        if self.batch_size is None:
            params, inner = self._update(objective.uncounted(), point, inner)
            # A search has already evaluated the new point; optax alone would not do so again.
            searched = optax.tree.get(inner, "num_linesearch_steps")
            objective.charge(1 if searched is None else searched)
        else:

            def update(batch: Objective, carry: Any) -> Any:
                return self._update(batch, batch.at(carry[0]), carry[1])

            start = (point.params, inner)
            params, inner = run_epoch(objective, self.batch_size, self.seed, epoch, update, start)
        return objective.uncounted().at(params), (epoch + 1, inner)

    def only_scores(self) -> bool:
        return self.batch_size is not None

    def _update(self, objective: Objective, point: Point, state: Any) -> tuple[jax.Array, Any]:
        @jax.custom_jvp
        def value_fn(params: jax.Array) -> jax.Array:
            return objective.at(params).value

        @value_fn.defjvp
        def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
            there = objective.at(*primals)
            return there.value, there.grad @ tangents[0]

        transformation = optax.with_extra_args_support(self.build(**self.numbers))
        move, state = transformation.update(
            point.grad, state, point.params, value=point.value, grad=point.grad, value_fn=value_fn
        )
        return optax.apply_updates(point.params, move), state
