"""Losses for measured targets."""

import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from jaxreg.losses.facts import Loss, loss, with_settings
from jaxreg.losses.special import HALF_LOG_TWO_PI, log1p_square
from jaxreg.runtime.checks import require_number


@loss(
    likelihood=True,
    constant=lambda y, variance: HALF_LOG_TWO_PI + 0.5 * jnp.log(variance),
    dispersion=True,
    quadratic=True,
)
def squared(z: jax.Array, y: jax.Array) -> jax.Array:
    """½(z − y)²: least squares, or ridge regression with `l2`.

    Example:
        >>> fit = jaxreg.fit(jaxreg.losses.squared, [[0], [0], [1], [1]], [1, 3, 5, 7])
        >>> fit.predict([[0], [1]]).round(4)
        array([2., 6.])
    """
    return 0.5 * (z - y) ** 2


def _gamma_constant(y: jax.Array, dispersion: jax.Array) -> jax.Array:
    shape = 1 / dispersion
    return gammaln(shape) - shape * jnp.log(shape) - (shape - 1) * jnp.log(y)


@loss(
    mean=jnp.exp,
    domain=lambda y: y > 0,
    targets="positive",
    likelihood=True,
    constant=_gamma_constant,
    dispersion=True,
)
def gamma(z: jax.Array, y: jax.Array) -> jax.Array:
    """z + y·e⁻ᶻ: gamma regression, with z the log of the mean.

    Example:
        >>> fit = jaxreg.fit(jaxreg.losses.gamma, [[0], [0], [1], [1]], [1, 3, 5, 7])
        >>> fit.predict([[0], [1]]).round(4)
        array([2., 6.])
    """
    return z + y * jnp.exp(-z)


@with_settings
def huber(delta: float = 1.0) -> Loss:
    """½r² for a residual r of at most `delta`, in the units of y; linear beyond that.

    Args:
        delta: Where the loss turns from quadratic to linear.

    Returns:
        The loss.

    Example:
        >>> jaxreg.losses.huber(2)(np.array([1.0, 5.0]), 0)
        array([0.5, 8. ])
    """
    require_number("delta", delta, positive=True)
    delta = float(delta)

    def huber(z: jax.Array, y: jax.Array) -> jax.Array:
        within = jnp.where(jnp.abs(z - y) <= delta, z - y, delta * jnp.sign(z - y))
        return within * (z - y - 0.5 * within)

    return loss(huber)


@with_settings
def quantile(q: float = 0.5) -> Loss:
    """q·r for a residual r = y − z above zero, and (q − 1)·r below it: quantile regression.

    Args:
        q: The share of targets that lie below z, between 0 and 1.

    Returns:
        The loss.

    Example:
        >>> X, y = [[0], [0], [0], [1], [1], [1]], [1, 2, 90, 4, 5, 6]
        >>> jaxreg.fit(jaxreg.losses.quantile(0.5), X, y).predict([[0], [1]]).round(4)
        array([2., 5.])
    """
    require_number("q", q, positive=True, below=1)
    q = float(q)

    def quantile(z: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.where(y > z, q, q - 1) * (y - z)

    return loss(quantile)


@with_settings
def tweedie(power: float = 1.5) -> Loss:
    """Targets whose variance goes as the mean to this `power`, with z the log of the mean.

    Args:
        power: 1 is Poisson's and 2 the gamma's. Between them, y is an amount that is often zero.

    Returns:
        The loss.

    Example:
        >>> fit = jaxreg.fit(jaxreg.losses.tweedie(1.5), [[0], [0], [1], [1]], [0, 4, 0, 12])
        >>> fit.predict([[0], [1]]).round(4)
        array([2., 6.])
    """
    if isinstance(power, bool) or not (isinstance(power, numbers.Real) and math.isfinite(power)):
        raise ValueError(f"power must be a finite number, not {power!r}.")
    power, facts = float(power), dict[str, Any]()
    if power >= 2:
        facts = {"domain": lambda y: y > 0, "targets": "positive"}
    elif power > 0:
        facts = {"domain": lambda y: y >= 0, "targets": "at least 0"}

    def integral(z: jax.Array, rate: float) -> jax.Array:
        return jnp.exp(rate * z) / rate if rate else z

    @loss(mean=jnp.exp, likelihood=True, dispersion=True, **facts)
    def tweedie(z: jax.Array, y: jax.Array) -> jax.Array:
        return integral(z, 2 - power) - y * integral(jnp.where(y == 0, 0.0, z), 1 - power)

    return tweedie


@with_settings
def student_t(df: float = 4.0) -> Loss:
    """Student-t errors with `df` degrees of freedom, and a fitted `extra["log_scale"]`.

    Args:
        df: The fewer, the less an outlier counts.

    Returns:
        The loss.

    Example:
        >>> X, y = np.arange(8.0)[:, None], [0.1, 0.9, 2.1, 70, 3.9, 5.1, 5.9, 7.1]
        >>> jaxreg.fit(jaxreg.losses.student_t(2), X, y).coef.round(1)
        array([1.])
    """
    require_number("df", df, positive=True)
    df = float(df)
    constant = 0.5 * math.log(df * math.pi) + math.lgamma(df / 2) - math.lgamma((df + 1) / 2)

    @loss(likelihood=True, constant=lambda y, _: constant, extra=_generous_scale)
    def student_t(z: jax.Array, y: jax.Array, extra: Any) -> jax.Array:
        standardised = (y - z) * jnp.exp(-extra["log_scale"])
        return extra["log_scale"] + (df + 1) / 2 * log1p_square(standardised / math.sqrt(df))

    return student_t


def _generous_scale(y: np.ndarray) -> dict[str, float]:
    """On a scale as large as every residual the loss is convex, so no row starts as an outlier."""
    return {"log_scale": math.log(np.abs(y.astype(float)).max() or 1)}
