"""Row losses. A model is `loss(z, y)`: one row's loss, given its prediction z and target y."""

from typing import Any

from jaxreg.losses.classes import hinge, logistic, multinomial, ordinal, probit
from jaxreg.losses.counts import negative_binomial, poisson
from jaxreg.losses.facts import Loss, loss
from jaxreg.losses.measurements import gamma, huber, quantile, squared, student_t, tweedie

__all__ = [
    "Loss",
    "gamma",
    "hinge",
    "huber",
    "logistic",
    "loss",
    "multinomial",
    "negative_binomial",
    "ordinal",
    "poisson",
    "probit",
    "quantile",
    "squared",
    "student_t",
    "tweedie",
]

#: By name. Those with settings are functions that make a loss.
BUILT_IN: dict[str, Any] = {name: globals()[name] for name in __all__ if name.lower() != "loss"}
