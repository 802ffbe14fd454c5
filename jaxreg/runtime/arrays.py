"""One piece of numerics, two ways to run it: by NumPy on the host, or traced into a JAX program.

Code takes its functions from `library()`, and branches and loops through this module.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.runtime.precision import under_transformation


def library() -> Any:
    """`jax.numpy` while JAX is tracing, and otherwise NumPy, which compiles nothing."""
    return jnp if under_transformation() else np


def while_loop(goes_on: Callable[[Any], Any], advance: Callable[[Any], Any], state: Any) -> Any:
    if under_transformation():
        return lax.while_loop(goes_on, advance, state)
    while goes_on(state):
        state = advance(state)
    return state


def cond(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if under_transformation():
        return lax.cond(condition, if_true, if_false)
    return if_true() if condition else if_false()


def stacked_map(function: Callable[[Any], Any], items: Any) -> Any:
    """`function` of each of an array's `items` in turn, which JAX compiles just once."""
    if under_transformation():
        return lax.map(function, items)
    return jax.tree.map(lambda *results: np.array(results), *map(function, items))


def with_row(rows: Any, index: Any, row: Any) -> Any:
    """`rows`, with `row` at `index`. On the host they are changed in place."""
    if under_transformation():
        return lax.dynamic_update_index_in_dim(rows, row, index, 0)
    rows[index] = row
    return rows


def with_columns(table: Any, places: np.ndarray, columns: Any) -> Any:
    """`table`, with `columns` at those `places`. On the host it is changed in place."""
    if under_transformation():
        return table.at[:, places].set(columns)
    table[:, places] = columns
    return table


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`where` for whole pytrees. An array of conditions goes with the leaves' first axis."""
    if isinstance(condition, bool | np.bool_):
        return chosen if condition else otherwise
    xp = library()

    def pick(a: Any, b: Any) -> Any:
        trailing = (None,) * (xp.ndim(a) - 1) if xp.ndim(condition) else ()
        return xp.where(condition[..., *trailing], a, b)

    return jax.tree.map(pick, chosen, otherwise)


def scattered(like: Any, seed: Any = 0) -> Any:
    """Fixed numbers in (−1, 1), shaped `like`, with no pattern for a problem to share."""
    xp = library()
    state = xp.arange(1, like.size + 1, dtype=np.uint32) + np.uint32(7919) * xp.uint32(seed)
    for multiplier in (0x9E3779B1, 0x85EBCA6B):  # an integer hash compiles faster than jax.random
        state = state * np.uint32(multiplier)
        state = state ^ (state >> 15)
    return (((state >> 9).astype(like.dtype) + 0.5) / 2**22 - 1).reshape(like.shape)


def usable(scale: Any) -> Any:
    """Units to divide by: 1 in the place of 0."""
    return library().where(scale == 0, 1, scale)
