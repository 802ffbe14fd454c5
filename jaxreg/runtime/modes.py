"""Which ways JAX can differentiate a user's function, found by trying them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.runtime.tracing import Program, Traced

# Each direction holds a copy of the function's intermediate results.
_DIRECTIONS_AT_ONCE = 64


class Modes:
    """For a traced function of one vector, which comes after the arrays that it captured."""

    def __init__(self, program: Program, captured: int) -> None:
        self._program, self._captured = program, captured

    @functools.cached_property
    def reverse(self) -> bool:
        return self._failure(lambda f, x: jax.vjp(f, x)[1](f(x))) is None

    @functools.cached_property
    def forward(self) -> bool:
        # JAX would object to a backward rule only when it compiles.
        return not self._program.has_backward_rules and self._failure(_pushed) is None

    @functools.cached_property
    def second(self) -> bool:
        """A backward rule vouches only for the first derivative, whatever JAX makes of it."""
        if self._program.has_backward_rules:
            return False
        first = jax.grad if self.reverse else jax.jacfwd
        return self._failure(lambda f, x: _pushed(first(lambda x: f(x).sum()), x)) is None

    def require_first(self, name: str) -> None:
        if not (self.reverse or self.forward):
            raise TypeError(
                f"JAX cannot differentiate {name} in either direction; give outside code its "
                "gradient with jax.custom_vjp, and keep such a rule apart from a lax.while_loop."
            ) from self._failure(lambda f, x: jax.vjp(f, x)[1](f(x)))

    def _failure(self, derive: Callable[..., Any]) -> Exception | None:
        def attempt(*flat: Any) -> Any:
            captured, (x, *others) = flat[: self._captured], flat[self._captured :]
            return derive(lambda x: Traced(self._program, captured)(x, *others), x)

        shapes = (jax.ShapeDtypeStruct(a.shape, a.dtype) for a in self._program.closed.in_avals)
        try:
            jax.eval_shape(attempt, *shapes)
        except Exception as error:  # the function itself has been traced, so it is the derivative's
            return error
        return None


_modes = functools.lru_cache(maxsize=256)(Modes)


def modes_of(function: Traced) -> Modes:
    return _modes(function.program, len(function.captured))


def along_axes(
    derivative: Callable[[jax.Array], Any], like: jax.Array, at_once: bool = True
) -> Any:
    """`derivative` of each unit vector, stacked. Outside code may take only one at a time."""
    size = len(like)
    if not at_once:
        return lax.map(
            lambda j: derivative((jnp.arange(size) == j).astype(like.dtype)), jnp.arange(size)
        )
    # Equal batches, padded with zeros, compile the function once.
    batches = -(-size // _DIRECTIONS_AT_ONCE)
    places = jnp.arange(size + -size % batches).reshape(batches, -1, 1)

    def of_batch(places: jax.Array) -> Any:
        return jax.vmap(derivative)((places == jnp.arange(size)).astype(like.dtype))

    found = of_batch(places[0])[None] if batches == 1 else lax.map(of_batch, places)
    return found.reshape(-1, *found.shape[2:])[:size]


def _pushed(function: Callable[[Any], Any], x: jax.Array) -> Any:
    return jax.vmap(lambda v: jax.jvp(function, (x,), (v,))[1])(jnp.stack([x, x]))
