"""Covariances that take the spread of the rows' gradients from the data: HC0, HC1 and HC3."""

import functools

import numpy as np

from jaxreg.inference import scores
from jaxreg.inference.batches import Batches
from jaxreg.inference.jackknife import Jackknife
from jaxreg.runtime.precision import epsilon


class Sandwich:
    """The batches' basis R has RᵀR = H⁻¹, and `root` is that basis in the user's parameters.

    `clusters` numbers that of each row that has weight.
    """

    def __init__(
        self, batches: Batches, root: np.ndarray, are_counts: bool, clusters: np.ndarray | None
    ) -> None:
        self._batches, self._root, self._clusters = batches, root, clusters
        self._are_counts = are_counts and clusters is None  # a row's copies share its cluster

    def hc0(self) -> np.ndarray:
        return self._root.T @ self._middle @ self._root

    def hc1(self, rows: float, freedom: float) -> tuple[np.ndarray, np.ndarray]:
        """The covariance, and which parameters depend on a row or cluster of leverage 1."""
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
        if clusters is None and batches.objective.loss.width == 1 and not batches.is_smoothed:
            return Jackknife.in_one_pass(batches, self._root, self._are_counts)
        units = np.arange(batches.rows) if clusters is None else clusters
        return Jackknife.by_batches(batches, self._root, self._are_counts, units)

    @functools.cached_property
    def _middle(self) -> np.ndarray:
        batches = self._batches
        if self._clusters is not None:
            return scores.cluster_products(batches, self._clusters)
        here = batches.objective, batches.params, batches.basis
        return scores.score_products(*here, self._are_counts)
