"""What the weights mean. It changes no estimate, and every measure of uncertainty."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.runtime.arrays import select

WEIGHT_KINDS = "counts", "precision", "sampling"
UNSTATED = "unstated"


def require_weight_kind(kind: str | None) -> None:
    if kind is not None and kind not in WEIGHT_KINDS:
        raise ValueError(f"weight_kind must be one of {WEIGHT_KINDS}, not {kind!r}.")


class Weighting(NamedTuple):
    """How each row divides into independent observations."""

    weights: Any
    #: Whether a row is as many observations as its weight, or one observation with all of it.
    are_counts: bool

    @property
    def of_scores(self) -> Any:
        """The factor on a row's gradient that gives its share of the standard deviation."""
        return select(self.are_counts, self.weights**0.5, self.weights)

    @property
    def of_curvatures(self) -> Any:
        """The weight that a row loses when one observation is left out."""
        return select(self.are_counts, self.weights.clip(max=1), self.weights)

    def at(self, rows: np.ndarray) -> "Weighting":
        return self._replace(weights=self.weights[rows])
