"""Newton steps from Hessian-vector products alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.runtime.precision import epsilon

Product = Callable[[jax.Array], jax.Array]

SCALING_PRODUCTS = 8
_SADDLE_PRODUCTS = 50


class Krylov(NamedTuple):
    """Where conjugate gradients stopped, and why."""

    step: jax.Array
    residual: jax.Array
    #: The last search direction, and the curvature along it per unit length squared.
    direction: jax.Array
    curvature: jax.Array
    #: The next move would leave the radius, or has no positive curvature to end it.
    blocked: jax.Array
    products: jax.Array
    #: The largest curvature met, against which a negative one is told from rounding.
    sharpest: jax.Array

    def curves_downward(self) -> jax.Array:
        return self.curvature < -(epsilon(self.step) ** 0.5) * self.sharpest


def conjugate_gradients(
    product: Product,
    grad: jax.Array,
    tolerance: Any,
    max_products: Any,
    radius: Any = jnp.inf,
    limit: Any = jnp.inf,
) -> Krylov:
    """Minimise g·s + ½sᵀHs until the residual's norm is within `tolerance` (Steihaug, 1983).

    The step stays within `radius`, and each of its entries within `limit`.
    """

    def unfinished(state: Krylov) -> jax.Array:
        unsolved = jnp.linalg.norm(state.residual) > tolerance
        return unsolved & ~state.blocked & (state.products < max_products)

    def iterate(state: Krylov) -> Krylov:
        image = product(state.direction)
        bend = state.direction @ image
        squared = state.residual @ state.residual
        step = state.step + squared / bend * state.direction
        residual = state.residual - squared / bend * image
        direction = residual + (residual @ residual) / squared * state.direction
        blocked = ~((bend > 0) & (jnp.linalg.norm(step) < radius) & jnp.all(jnp.abs(step) <= limit))
        curvature = bend / (state.direction @ state.direction)
        return Krylov(
            jnp.where(blocked, state.step, step),
            jnp.where(blocked, state.residual, residual),
            jnp.where(blocked, state.direction, direction),
            curvature,
            blocked,
            state.products + 1,
            jnp.maximum(state.sharpest, curvature),
        )

    zero = jnp.zeros((), grad.dtype)
    start = Krylov(jnp.zeros_like(grad), -grad, -grad, zero, jnp.array(False), jnp.int32(0), zero)
    return lax.while_loop(unfinished, iterate, start)


def downward_direction(product: Product, like: jax.Array, wanted: Any) -> tuple[jax.Array, Any]:
    """If `wanted`, look for a unit direction of negative curvature. Returns it or 0, and the cost.

    The gradient may have no part in such a direction, so the search starts from another vector.
    """
    budget = jnp.where(wanted, _SADDLE_PRODUCTS, 0)
    search = conjugate_gradients(product, scattered(like), epsilon(like) ** 0.5, budget)
    unit = search.direction / jnp.linalg.norm(search.direction)
    return jnp.where(search.curves_downward(), unit, 0), search.products


def to_boundary(start: jax.Array, direction: jax.Array, radius: jax.Array) -> jax.Array:
    """The point where the ray from `start` leaves the ball."""
    unit = direction / jnp.linalg.norm(direction)
    along = start @ unit
    return start + (jnp.sqrt(along**2 + radius**2 - start @ start) - along) * unit


def estimate_scale(product: Product, like: jax.Array) -> jax.Array:
    """Units for the parameters in which the Hessian's rows have similar norms; 0 for a zero row.

    Each round measures the rows with one vector of signs, and takes out part of the imbalance.
    """

    def refine(index: jax.Array, scale: jax.Array) -> jax.Array:
        usable = jnp.where(scale == 0, 1, scale)
        norms = jnp.abs(product(jnp.sign(scattered(like, index)) / usable)) / usable
        # A sum of signs can cancel by chance, so later rounds may only shrink a scale slowly.
        norms = jnp.where(scale == 0, norms, jnp.maximum(norms, 0.25))
        return usable * jnp.sqrt(norms)

    return lax.fori_loop(0, SCALING_PRODUCTS, refine, jnp.zeros_like(like))


def scattered(like: jax.Array, seed: Any = 0) -> jax.Array:
    """Fixed numbers in (−1, 1) with no pattern that a problem is likely to share."""
    state = jnp.arange(1, len(like) + 1, dtype=jnp.uint32) + jnp.uint32(7919) * jnp.uint32(seed)
    for multiplier in (0x9E3779B1, 0x85EBCA6B):  # an integer hash compiles faster than jax.random
        state *= jnp.uint32(multiplier)
        state ^= state >> 15
    return ((state >> 9).astype(like.dtype) + 0.5) / 2**22 - 1
