"""Functions whose derivatives, under plain autodiff, stay accurate in both tails.

Each picks a branch with `where`, and feeds the other branch a harmless value, since a NaN there
would leak into the derivative. Unlike `abs` and `maximum`, `where` keeps the slope at the seam.
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

_MILLS_TERMS = 12
# Stirling's series for log Γ, in odd powers of 1/x. It is exact to rounding from x = 10 on.
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_STIRLING_FROM = 10


def softplus(z: jax.Array) -> jax.Array:
    """log(1 + eᶻ)"""
    return jnp.log1p(jnp.exp(jnp.where(z > 0, -z, z))) + jnp.where(z > 0, z, 0)


def log1p_square(r: jax.Array) -> jax.Array:
    """log(1 + r²)"""
    far = jnp.abs(r) > 1
    log_size = jnp.log(jnp.where(far, jnp.abs(r), 1))
    return jnp.log1p(jnp.where(far, jnp.exp(-log_size), r) ** 2) + 2 * log_size


def log_normal_cdf(z: jax.Array) -> jax.Array:
    """log Φ(z)"""
    edge = 15 if z.dtype == jnp.float64 else 6
    far, positive = z < -edge, z > 0
    tail = 0.5 * erfc(jnp.where(far, 0, jnp.where(positive, z, -z)) / math.sqrt(2))
    near = jnp.where(positive, jnp.log1p(-tail), jnp.log(jnp.where(positive, 1, tail)))

    depth = jnp.where(far, -z, edge)
    inverse_square, series = (1 / depth) ** 2, jnp.zeros_like(z)
    for term in range(_MILLS_TERMS, 0, -1):
        series = -(2 * term - 1) * inverse_square * (1 + series)
    asymptotic = jnp.log1p(series) - 0.5 * depth**2 - jnp.log(depth) - HALF_LOG_TWO_PI
    return jnp.where(far, asymptotic, near)


def log_rising_ratio(base: jax.Array, count: jax.Array) -> jax.Array:
    """log(Γ(base + count) / (Γ(base)·base^count)), which vanishes as `base` grows."""
    # A difference of two log Γ would then be all rounding, so their series are subtracted instead.
    shifted = base + _STIRLING_FROM
    stirling = (shifted + count - 0.5) * jnp.log1p(count / shifted) - count
    stirling += _stirling_remainder(shifted + count) - _stirling_remainder(shifted)
    skipped = base[..., None] + jnp.arange(_STIRLING_FROM, dtype=base.dtype)
    shift = jnp.log1p(count[..., None] / skipped).sum(axis=-1)
    return jnp.where(count == 0, 0, stirling + count * jnp.log1p(_STIRLING_FROM / base) - shift)


def _stirling_remainder(x: jax.Array) -> jax.Array:
    inverse, total = 1 / x, jnp.zeros_like(x)
    for coefficient in reversed(_STIRLING_SERIES):
        total = total * inverse**2 + coefficient
    return total * inverse
