"""Losses for counts, with z the log of the mean."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

from jaxreg.losses.facts import loss
from jaxreg.losses.special import log_rising_ratio, softplus

_for_counts = loss(
    mean=jnp.exp,
    domain=lambda y: y >= 0,
    targets="counts, at least 0",
    likelihood=True,
    constant=lambda y, _: gammaln(y + 1),
)


@_for_counts(pooled_constant=lambda y, time: gammaln(time * y + 1) - time * y * jnp.log(time))
def poisson(z: jax.Array, y: jax.Array) -> jax.Array:
    """eᶻ − y·z: Poisson regression.

    Example:
        >>> fit = jaxreg.fit(jaxreg.losses.poisson, [[0], [0], [1], [1]], [1, 3, 5, 7])
        >>> fit.predict([[0], [1]]).round(4)
        array([2., 6.])
    """
    return jnp.exp(z) - y * jnp.where(y == 0, 0.0, z)


@_for_counts(extra={"log_alpha": 0.0})
def negative_binomial(z: jax.Array, y: jax.Array, extra: Any) -> jax.Array:
    """Counts with variance μ + α·μ², where log α is the fitted `extra["log_alpha"]`.

    Example:
        >>> fit = jaxreg.fit(jaxreg.losses.negative_binomial, [[0], [0], [1], [1]], [0, 8, 1, 19])
        >>> fit.predict([[0], [1]]).round(4)
        array([ 4., 10.])
    """
    log_alpha, y = jnp.asarray(extra["log_alpha"], z.dtype), jnp.asarray(y, z.dtype)
    successes = jnp.exp(-log_alpha)
    spread = (successes + y) * softplus(z + log_alpha)
    return spread - y * jnp.where(y == 0, 0.0, z) - log_rising_ratio(successes, y)
