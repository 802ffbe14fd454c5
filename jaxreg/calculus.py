"""Directional derivatives and Taylor polynomials of any JAX function."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.runtime.checks import require_count, scalar_result
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.precision import full_precision, is_traced, to_host, working_dtype
from jaxreg.runtime.tracing import trace


def directional_derivative(f: Callable[[Any], Any], x: Any, direction: Any) -> float:
    """The rate of change of `f` at `x`, per unit of distance along `direction`.

    Args:
        f: A scalar JAX function.
        x: The point: any pytree.
        direction: Shaped like `x`. Its length does not matter.

    Returns:
        The slope.

    Example:
        >>> round(jaxreg.directional_derivative(lambda p: p[0] * p[1], [1, 2], [3, 4]), 9)
        2.0
    """
    with full_precision():
        start, layout = flatten("x", x, working_dtype())
        heading = _flatten_like("direction", direction, start)
        largest = abs(heading).max()
        if not is_traced(largest) and not 0 < largest < math.inf:
            raise ValueError("direction must be finite and not zero.")
        heading = heading / largest  # so that its squares neither overflow nor vanish
        along = _along(f, layout, start, heading / jnp.linalg.norm(heading))
        return to_host(_derivative(along)(0.0))


def taylor(f: Callable[[Any], Any], x: Any, order: int) -> Callable[[Any], float]:
    """The Taylor polynomial of `f` around `x`, as a function of the point (not of the offset).

    Args:
        f: A scalar JAX function.
        x: The centre: any pytree.
        order: The polynomial's degree.

    Returns:
        A function of a point that is shaped like `x`.

    Example:
        >>> jaxreg.taylor(jnp.exp, 0.0, order=2)(1.0)
        2.5
    """
    require_count("order", order)
    with full_precision():
        centre, layout = flatten("x", x, working_dtype())

    def polynomial(point: Any) -> float:
        with full_precision():
            start = centre.astype(working_dtype())
            # In many variables too, term k is the k-th derivative along the segment, over k!.
            derivative = _along(f, layout, start, _flatten_like("point", point, start) - start)
            total = derivative(0.0)
            for k in range(1, int(order) + 1):
                derivative = _derivative(derivative)
                total += derivative(0.0) / math.factorial(k)
            return to_host(total)

    return polynomial


def _along(f: Callable[[Any], Any], layout: Layout, start: Any, heading: Any) -> Callable[..., Any]:
    start, heading = jnp.asarray(start.copy()), jnp.asarray(heading.copy())
    traced = trace(lambda x: scalar_result("f", f, layout.unflatten(x)), start)
    return lambda t: traced(start + t * heading)


def _derivative(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda t: jax.jvp(function, (t,), (1.0,))[1]


def _flatten_like(name: str, tree: Any, x: Any) -> Any:
    vector, _ = flatten(name, tree, x.dtype)
    if vector.shape != x.shape:
        raise ValueError(f"{name} has {vector.size} entries, but x has {x.size}.")
    return vector
