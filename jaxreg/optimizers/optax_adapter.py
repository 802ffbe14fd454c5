"""Any optax transformation as an optimizer."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.stochastic import SGD, key_of, require_batching, run_epoch
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.precision import is_traced


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Tree:
    """The user's pytree, compiled in. Rules such as LAMB and Muon treat each leaf by itself."""

    layout: Layout | None = None

    def of(self, vector: jax.Array) -> Any:
        return vector if self.layout is None else self.layout.unflatten(vector, whole=False)


class Optax(Optimizer):
    """One of optax's update rules, under jaxreg's driver.

    Args:
        factory: Such as `optax.adam`; or a transformation that is already built.
        batch_size: The rows in a minibatch. By default it sees all.
        seed: Fixes the shuffles, and the noise of a factory that takes a `key`.
        **settings: The factory's. New floats do not recompile.

    Example:
        >>> import optax
        >>> adam = jaxreg.Optax(optax.adam, learning_rate=0.1)
        >>> jaxreg.minimize(jnp.cosh, 1.0, optimizer=adam).converged
        True
    """

    build: Callable[..., Any]
    numbers: dict[str, Any]
    batch_size: int | None
    seed: Any
    draws: bool = dataclasses.field(default=False, repr=False)
    tree: _Tree = dataclasses.field(default=_Tree(), repr=False)

    def __init__(
        self, factory: Any, *, batch_size: int | None = None, seed: int = 0, **settings: Any
    ):
        if isinstance(factory, optax.GradientTransformation) and not settings:
            transformation = factory
            factory = lambda: transformation  # noqa: E731
        if not callable(factory):
            raise TypeError("Optax needs a factory, as in Optax(optax.adam, learning_rate=0.1).")
        require_batching(1 if batch_size is None else batch_size, seed)
        parameters = inspect.signature(factory).parameters
        draws = "key" in parameters and "key" not in settings
        numbers = {name: settings.pop(name) for name in list(settings) if _is_data(settings[name])}
        build = functools.partial(factory, **settings)
        vars(self).update(build=build, numbers=numbers, batch_size=batch_size, seed=seed)
        vars(self).update(draws=draws, tree=_Tree())
        if not isinstance(self._transformation(), optax.GradientTransformation):
            raise TypeError(f"{factory!r} does not build an optax transformation.")

    def __repr__(self) -> str:
        build: Any = self.build
        settings = {**build.keywords, **self.numbers}
        if self.batch_size or self.draws:
            settings |= {"batch_size": self.batch_size, "seed": self.seed}
        named = (f"{name}={value!r}" for name, value in settings.items())
        return f"Optax({', '.join([getattr(build.func, '__name__', '…'), *named])})"

    @property
    def default_max_steps(self) -> int:  # type: ignore[override]
        return (Optimizer if self.batch_size is None else SGD).default_max_steps

    def may_project(self) -> bool:
        return True

    def for_layout(self, layout: Layout | None) -> Self:
        return self if layout is None else self.replace(tree=_Tree(layout))

    def init(self, objective: Objective, point: Point) -> Any:
        state = self._transformation().init(self.tree.of(point.params))
        # A loop's state must keep its types, and optax's first state may be narrower than the next.
        later = jax.eval_shape(lambda: self._update(objective.uncounted(), point, state)[1])
        return jnp.int32(0), jax.tree.map(
            lambda now, then: jnp.asarray(now, then.dtype), state, later
        )

    def step(self, objective: Objective, point: Point, state: Any) -> tuple[Point, Any]:
        epoch, inner = state
        if self.batch_size is None:
            params, inner = self._update(objective, point, inner)
        else:

            def update(batch: Objective, carry: Any) -> Any:
                return self._update(batch, batch.at(carry[0]), carry[1])

            start = (point.params, inner)
            params, inner = run_epoch(objective, self.batch_size, self.seed, epoch, update, start)
        return objective.at(params), (epoch + 1, inner)

    def _transformation(self) -> Any:
        return self.build(**self.numbers, **({"key": key_of(self.seed)} if self.draws else {}))

    def _update(self, objective: Objective, point: Point, state: Any) -> tuple[jax.Array, Any]:
        @jax.custom_jvp
        def value(params: jax.Array) -> jax.Array:
            return objective.at(params).value

        @value.defjvp
        def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
            there = objective.at(*primals)
            return there.value, there.grad @ tangents[0]

        params, grad = self.tree.of(point.params), self.tree.of(point.grad)
        transformation = optax.with_extra_args_support(self._transformation())
        move, state = transformation.update(
            grad, state, params, value=point.value, grad=grad, value_fn=lambda p: value(_flat(p))
        )
        return _flat(optax.apply_updates(params, move)), state


def _is_data(setting: Any) -> bool:
    if isinstance(setting, jax.Array):
        return is_traced(setting) or jnp.issubdtype(setting.dtype, jnp.number)
    return isinstance(setting, float | np.floating)


def _flat(tree: Any) -> jax.Array:
    return flatten("The parameters", tree, jax.tree.leaves(tree)[0].real.dtype)[0]
