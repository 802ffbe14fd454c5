"""The delta method: from the parameters' covariance to the error of anything made of them."""

import functools
from typing import Any

import numpy as np

from jaxreg.inference.inference import Inference

_STUDENT_KINDS = "HC1", "HC3", "smoothed"
# A parameter on its way to infinity has no say in a figure that it moves by less than this many
# standard errors on the way.
_NEGLIGIBLE = 1e-5


class Uncertainty:
    """One kind of covariance, with the degrees of freedom that go with it."""

    def __init__(self, inference: Inference, asked: str | None, options: dict[str, Any]) -> None:
        (self.kind, self.clusters), self.covariance = inference.covariance(asked, **options)
        self._params, self.statistics = inference.params, inference.statistics()
        is_scaled = self.kind == "model" and self.statistics.dispersion is not None
        #: Those of Student's t; None for the normal distribution.
        self.freedom: float | None = None
        if self.clusters:
            self.freedom = self.clusters - 1
        elif is_scaled or self.kind in _STUDENT_KINDS:
            self.freedom = self.statistics.residual_freedom or None
        self.std_error = np.sqrt(np.abs(np.diagonal(self.covariance)))
        found = inference.dominated() if asked is None and not self.clusters else []
        #: The parameters that have fewer degrees of freedom, with those.
        self.dominated = {j: count for j, count in found if self.std_error[j] > 0}
        self.freedoms = np.full(len(self._params), self.freedom or np.inf, float)
        self.freedoms[list(self.dominated)] = list(self.dominated.values())

    def describe(self) -> str:
        clusters = f", with {self.clusters:,} clusters" if self.clusters else ""
        return f"Standard errors: {self.kind}{clusters}"

    def of(self, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standard errors and degrees of freedom of figures that have these gradients."""
        shared = gradients @ self._known
        variances, few = np.abs(np.vecdot(shared, gradients)), list(self.dominated)
        unknown, infinite = np.isnan(self.std_error), self.statistics.infinite
        moves = np.abs(gradients[:, infinite] * self._params[infinite]).sum(axis=1)
        unknown[infinite] = False
        is_blank = gradients[:, unknown].any(axis=1) | (moves > _NEGLIGIBLE * np.sqrt(variances))
        # Satterthwaite's rule, for the share of the variance that a dominated parameter explains.
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = (shared[:, few] / self.std_error[few]) ** 2 / variances[:, None]
            usual = 1 / (self.freedom or np.inf)
            worst = np.fmax.reduce(shares**2 * (1 / self.freedoms[few] - usual), 1, initial=0)
            return np.where(is_blank, np.nan, np.sqrt(variances)), 1 / (usual + worst)

    @functools.cached_property
    def _known(self) -> np.ndarray:
        return np.nan_to_num(self.covariance).astype(float)


def critical_values(freedoms: np.ndarray, level: float) -> np.ndarray:
    """How many standard errors an interval reaches to each side."""
    from scipy.special import stdtrit  # slow to import

    distinct, places = np.unique(freedoms, return_inverse=True)
    return stdtrit(distinct, (1 + level) / 2)[places]
