"""Covariances that take the spread of the rows' gradients from the data: HC0, HC1 and HC3."""

import functools

import numpy as np

from jaxreg.regression import residuals
from jaxreg.regression.jackknife import Jackknife
from jaxreg.regression.residuals import Batches
from jaxreg.regression.weighting import Weighting
from jaxreg.runtime.precision import epsilon


class Sandwich:
    """The batches' basis R has RᵀR = H⁻¹, and `root` is that basis in the user's parameters.

    `weighting` is for all the objective's rows, and `clusters` for those that have weight.
    """

    def __init__(
        self, batches: Batches, root: np.ndarray, weighting: Weighting, clusters: np.ndarray | None
    ) -> None:
        self._batches, self._root, self._clusters = batches, root, clusters
        self._observations = weighting.observations
        # The copies of a row all lie in its cluster.
        self._weighting = weighting if clusters is None else weighting._replace(are_counts=False)
        self._counted = self._weighting.at(weighting.weights > 0)

    def hc0(self) -> np.ndarray:
        return self._root.T @ self._middle @ self._root

    def hc1(self, freedom: float) -> tuple[np.ndarray, np.ndarray]:
        """The covariance, and which parameters depend on a row or cluster of leverage 1."""
        rows = self._observations
        units = rows if self._clusters is None else self._clusters.max() + 1
        covariance = units / (units - 1) * (rows - 1) / freedom * self.hc0()
        # Leverage 1 leaves a direction in which every gradient is zero. That is cheaper to see.
        spreads = np.linalg.eigvalsh(self._middle)
        if spreads.min(initial=np.inf) > epsilon(self._root) ** 0.4 * spreads.max(initial=0):
            return covariance, np.zeros(len(covariance), bool)
        return covariance, self.hc3.unknown

    @functools.cached_property
    def hc3(self) -> Jackknife:
        batches, clusters = self._batches, self._clusters
        # A subclass of `Batches` has curvatures of its own, which a plain pass would not see.
        if clusters is None and batches.objective.loss.width == 1 and type(batches) is Batches:
            return Jackknife.in_one_pass(batches, self._root, self._weighting)
        units = np.arange(batches.rows) if clusters is None else clusters
        return Jackknife.by_batches(batches, self._root, self._counted, units)

    @functools.cached_property
    def _middle(self) -> np.ndarray:
        batches = self._batches
        if self._clusters is not None:
            return residuals.cluster_products(batches, self._counted.weights, self._clusters)
        here = batches.objective, batches.params, batches.basis
        return residuals.score_products(*here, self._weighting)
