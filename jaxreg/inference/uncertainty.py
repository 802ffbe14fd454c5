"""The delta method: from the parameters' covariance to the error of anything made of them."""

import functools
from typing import Any

import numpy as np

from jaxreg.inference.inference import Inference
from jaxreg.runtime.precision import epsilon

_STUDENT_KINDS = "HC1", "HC3", "smoothed"
# A figure has a finite limit if the directions that run away move it by less than this many
# standard errors. Along any open direction, terms that cancel leave less than this share.
_NEGLIGIBLE, _CANCELLED = 1e-5, 1e-7
# A variance that may have lost this share to rounding is not reported.
_MOST_ROUNDING = 0.05


class Uncertainty:
    """One kind of covariance, with the degrees of freedom that go with it."""

    def __init__(self, inference: Inference, asked: str | None, options: dict[str, Any]) -> None:
        (self.kind, self.clusters), self._unmasked = inference.covariance(asked, **options)
        self.statistics = inference.statistics()
        self._open = np.reshape(self.statistics.open_directions, (-1, len(inference.params)))
        self.covariance = inference.masked(self._unmasked)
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
        self.freedoms = np.full(len(inference.params), self.freedom or np.inf, float)
        self.freedoms[list(self.dominated)] = list(self.dominated.values())

    def describe(self) -> str:
        clusters = f", with {self.clusters:,} clusters" if self.clusters else ""
        return f"Standard errors: {self.kind}{clusters}"

    def of(self, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standard errors and degrees of freedom of figures that have these gradients."""
        shared = gradients @ self._known
        variances, few = np.abs(np.vecdot(shared, gradients)), list(self.dominated)
        slack = _CANCELLED * np.abs(gradients) @ np.abs(self._open).T
        slack += _NEGLIGIBLE * bool(self.statistics.infinite) * np.sqrt(variances)[:, None]
        is_blank = gradients[:, np.isnan(self._unmasked.diagonal())].any(axis=1)
        is_blank |= np.any(np.abs(gradients @ self._open.T) > slack, axis=1)
        # For columns far from zero, such as timestamps, huge terms cancel.
        terms = np.abs(gradients) @ np.sqrt(np.abs(self._known.diagonal()))
        is_blank |= epsilon(self._unmasked) * terms**2 > _MOST_ROUNDING * variances
        # Satterthwaite's rule, for the share of the variance that a dominated parameter explains.
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = (shared[:, few] / self.std_error[few]) ** 2 / variances[:, None]
            usual = 1 / (self.freedom or np.inf)
            worst = np.fmax.reduce(shares**2 * (1 / self.freedoms[few] - usual), 1, initial=0)
            return np.where(is_blank, np.nan, np.sqrt(variances)), 1 / (usual + worst)

    @functools.cached_property
    def _known(self) -> np.ndarray:
        return np.nan_to_num(self._unmasked).astype(float)


def critical_values(freedoms: np.ndarray, level: float) -> np.ndarray:
    """How many standard errors an interval reaches to each side."""
    from scipy.special import stdtrit  # slow to import

    distinct, places = np.unique(freedoms, return_inverse=True)
    return stdtrit(distinct, (1 + level) / 2)[places]
