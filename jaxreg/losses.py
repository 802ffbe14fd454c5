"""Row losses. A model is `loss(z, y)`: one row's loss, given its prediction z and target y."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.runtime.precision import (
    as_floats,
    full_precision,
    to_host,
    under_transformation,
    working_dtype,
)

RowLoss = Callable[[Any, Any], Any]


@dataclasses.dataclass(frozen=True)
class Loss:
    """A row loss with the facts about it that no derivative can reveal. See `loss`."""

    function: RowLoss
    mean: Callable[[Any], Any] | None = None
    domain: Callable[[Any], Any] | None = None
    targets: str = "in its domain"
    classify: Callable[[Any], Any] | None = None
    likelihood: bool = False
    quadratic: bool = False

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A decorated function has lost its name to this object, so pickle goes by that name.
        module = sys.modules.get(self.__module__)
        return (
            self.name
            if getattr(module, self.name, None) is self
            else super().__reduce_ex__(protocol)
        )

    def __call__(self, z: Any, y: Any) -> Any:
        if under_transformation():
            return self.function(z, y)
        with full_precision():
            z, y = (jnp.asarray(as_floats(value, working_dtype())) for value in (z, y))
            return to_host(self.function(z, y))


def loss(
    function: RowLoss | None = None,
    *,
    mean: Callable[[Any], Any] | None = None,
    domain: Callable[[Any], Any] | None = None,
    targets: str = Loss.targets,
    classify: Callable[[Any], Any] | None = None,
    likelihood: bool = False,
    quadratic: bool = False,
) -> Any:
    """Declare facts about a row loss. All are optional: a bare function is a loss too.

    Args:
        mean: maps z to the target's mean, for `Fit.predict`. Without it, the prediction is z.
        domain: maps an array of targets to whether each is valid.
        targets: the valid targets in words, for the error message.
        classify: maps z to the predicted class, for `Fit.predict_class`.
        likelihood: the loss is a negative log-likelihood, up to a constant.
        quadratic: the loss is quadratic in z, so one factorisation solves the problem.
    """

    def declare(function: RowLoss) -> Loss:
        declared = Loss(function, mean, domain, targets, classify, likelihood, quadratic)
        vars(declared).update(
            __doc__=function.__doc__, __module__=function.__module__, __name__=declared.name
        )
        return declared

    return declare if function is None else declare(function)


def as_loss(function: Any) -> Loss:
    if isinstance(function, Loss):
        return function
    if not callable(function):
        raise TypeError(
            f"loss must be a function loss(z, y), such as jaxreg.losses.logistic, not {function!r}."
        )
    return Loss(function)


@loss(likelihood=True, quadratic=True)
def squared(z: jax.Array, y: jax.Array) -> jax.Array:
    """½(z − y)²: least squares, or ridge regression with `l2`."""
    return 0.5 * (z - y) ** 2


@loss(
    mean=jax.nn.sigmoid,
    domain=lambda y: (y >= 0) & (y <= 1),
    targets="0 or 1 (or a share between them)",
    classify=lambda z: (z > 0).astype(int),
    likelihood=True,
)
def logistic(z: jax.Array, y: jax.Array) -> jax.Array:
    """log(1 + eᶻ) − y·z: logistic regression, with z the log-odds of y = 1."""
    # The loss is symmetric under (z, y) → (−z, 1 − y). Working on the negative side keeps both
    # tails of every derivative; `where`, unlike `abs` and `maximum`, keeps the slope at z = 0.
    mirrored = z > 0
    z = jnp.where(mirrored, -z, z)
    y = jnp.where(mirrored, 1 - y, y)
    return jnp.log1p(jnp.exp(z)) - y * jnp.where(y == 0, 0.0, z)
