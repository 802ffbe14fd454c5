"""Losses for classes. All but the hinge are the negative log of the probability of a class."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from jaxreg.losses.facts import loss
from jaxreg.losses.special import log_normal_cdf, softplus


def _orderings(share: jax.Array, trials: jax.Array) -> jax.Array:
    """Minus the log of the binomial coefficient."""
    return gammaln(trials * share + 1) + gammaln(trials * (1 - share) + 1) - gammaln(trials + 1)


def _side(z: jax.Array) -> jax.Array:
    return (z > 0).astype(int)


_for_classes = loss(likelihood=True, constant=lambda y, _: 0.0)
_for_two_classes = _for_classes(
    classify=_side,
    domain=lambda y: (y >= 0) & (y <= 1),
    targets="0 or 1 (or a share between them)",
    pooled_constant=_orderings,
)
_for_many_classes = _for_classes(
    domain=lambda y: (y >= 0) & (y % 1 == 0), targets="class numbers 0, 1, 2, …"
)


@_for_two_classes(mean=jax.nn.sigmoid)
def logistic(z: jax.Array, y: jax.Array) -> jax.Array:
    """log(1 + eᶻ) − y·z: logistic regression, with z the log-odds of y = 1.

    Example:
        >>> X, y = [[0], [0], [1], [1], [1], [1]], [0, 1, 0, 1, 1, 1]
        >>> jaxreg.fit(jaxreg.losses.logistic, X, y).predict([[0], [1]]).round(4)
        array([0.5 , 0.75])
    """
    # The loss is symmetric under (z, y) → (−z, 1 − y). Working on the negative side keeps both
    # tails of every derivative; `where`, unlike `abs` and `maximum`, keeps the slope at z = 0.
    mirrored = z > 0
    z = jnp.where(mirrored, -z, z)
    y = jnp.where(mirrored, 1 - y, y)
    return jnp.log1p(jnp.exp(z)) - y * jnp.where(y == 0, 0.0, z)


@_for_two_classes(mean=jax.scipy.special.ndtr)
def probit(z: jax.Array, y: jax.Array) -> jax.Array:
    """Probit regression: y is 1 with probability Φ(z).

    Example:
        >>> X, y = [[0], [0], [1], [1], [1], [1]], [0, 1, 0, 1, 1, 1]
        >>> jaxreg.fit(jaxreg.losses.probit, X, y).predict([[0], [1]]).round(4)
        array([0.5 , 0.75])
    """
    # An outcome that has no share is given a harmless z, since its log could be infinite.
    ones, zeros = log_normal_cdf(jnp.where(y == 0, 0, z)), log_normal_cdf(jnp.where(y == 1, 0, -z))
    return -y * ones - (1 - y) * zeros


@loss(classify=_side, domain=lambda y: (y == 0) | (y == 1), targets="0 or 1")
def hinge(z: jax.Array, y: jax.Array) -> jax.Array:
    """max(0, 1 − z) if y is 1, and max(0, 1 + z) if it is 0: a support vector machine.

    Example:
        >>> fit = jaxreg.fit(jaxreg.losses.hinge, [[0], [1], [5], [9]], [0, 0, 1, 1], l2=1)
        >>> fit.params.round(4)  # z is -1 and 1 at the nearest rows
        array([ 0.5, -1.5])
    """
    return jnp.maximum(1 - (2 * y - 1) * z, 0)


@_for_many_classes(mean=jax.nn.softmax, classes="unordered", outputs=lambda y: int(y.max()) + 1)
def multinomial(z: jax.Array, y: jax.Array) -> jax.Array:
    """log Σ exp(z) − z[y]: softmax regression, with one z for each class.

    Example:
        >>> X, y = [[0], [0], [0], [0], [1], [1], [1]], list("aabcabc")
        >>> jaxreg.fit(jaxreg.losses.multinomial, X, y).predict([[0]]).round(4)
        array([[0.5 , 0.25, 0.25]])
    """
    classes = jnp.arange(z.shape[-1])
    # Leaving the leading class out of the sums keeps the digits of a probability near 1.
    is_top = z == jnp.max(jax.lax.stop_gradient(z), axis=-1, keepdims=True)  # argmax is far slower
    leads = classes == jnp.min(jnp.where(is_top, classes, len(classes)), axis=-1, keepdims=True)
    behind = z - jnp.sum(jnp.where(leads, z, 0), axis=-1, keepdims=True)
    others = jnp.sum(jnp.where(leads, 0, jnp.exp(behind)), axis=-1)
    own = (classes == jnp.asarray(y)[..., None]) & ~leads
    return jnp.log1p(others) - jnp.sum(jnp.where(own, behind, 0), axis=-1)


def _even_gaps(y: np.ndarray) -> dict[str, np.ndarray]:
    return {"log_gaps": np.zeros(max(int(y.max()) - 1, 0))}


@_for_many_classes(classes="ordered", extra=_even_gaps)
def ordinal(z: jax.Array, y: jax.Array, extra: Any) -> jax.Array:
    """Proportional odds: P(y > c) = σ(z − threshold c).

    The first threshold is 0, as the intercept does its work. `extra["log_gaps"]` holds the logs of
    the distances from each threshold to the next.

    Example:
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 1, 1, 2] * 2
        >>> jaxreg.fit(jaxreg.losses.ordinal, X, y).predict([[0]]).round(4)
        array([[0.25, 0.5 , 0.25]])
    """
    gaps = jnp.exp(jnp.asarray(extra["log_gaps"], z.dtype))
    inner_classes, own = jnp.arange(1, len(gaps) + 1), jnp.asarray(y)[..., None]
    lower = jnp.sum(jnp.where(inner_classes < own, gaps, 0), axis=-1)
    width = jnp.sum(jnp.where(inner_classes == own, gaps, 0), axis=-1)
    has_lower, has_upper = y > 0, y <= len(gaps)
    return (
        jnp.where(has_lower, softplus(lower - z), 0)
        + jnp.where(has_upper, softplus(z - lower - width), 0)
        - jnp.log(-jnp.expm1(-jnp.where(has_lower & has_upper, width, jnp.inf)))
    )
