"""Covariances and likelihoods of a fit: computed when first asked for, and then remembered."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.objectives.base import MAX_HESSIAN_SIZE
from jaxreg.regression.evidence import Evidence, Statistics
from jaxreg.regression.inputs import Inputs
from jaxreg.regression.residuals import residuals
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.result import Result

KINDS = "model", "sandwich", "bootstrap"
_NO_DATA = "{} needs the training data, which a saved or pickled fit leaves out."


@dataclasses.dataclass
class Inference:
    #: The flat parameters.
    params: np.ndarray
    #: Why there are no standard errors, if there are none.
    obstacle: str | None
    default_kind: str
    #: The number of clusters that were given to `fit`.
    clusters: int | None
    covariances: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    known_statistics: Statistics | None = None
    evidence: Evidence | None = None

    @classmethod
    def of(cls, inputs: Inputs, result: Result, params: np.ndarray, bounds: Any) -> "Inference":
        problem, obstacle = inputs.problem, None
        if not result.converged:
            obstacle = "the fit did not reach a minimum"
        elif problem.l1 > 0:
            obstacle = "l1 chose the coefficients, which makes the usual tests invalid"
        elif problem.size > MAX_HESSIAN_SIZE:
            obstacle = f"a covariance is limited to {MAX_HESSIAN_SIZE:,} parameters"
        params = params.copy()
        evidence = Evidence(inputs, dataclasses.replace(result, params=params), bounds)
        count = _count(evidence.clusters)
        kind = "model" if problem.loss.likelihood and count is None else "sandwich"
        return cls(params, obstacle, kind, count, evidence=evidence)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"evidence": None}

    def covariance(
        self, kind: str | None = None, clusters: Any = None, draws: int = 1000, seed: int = 0
    ) -> tuple[tuple[str, int | None], np.ndarray]:
        """The kind with its number of clusters, and the matrix."""
        kind = kind or (self.default_kind if clusters is None else "sandwich")
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {KINDS}, not {kind!r}.")
        if kind == "model" and clusters is not None:
            raise ValueError(
                "The model's covariance takes the rows as independent; "
                "with clusters, use kind='sandwich'."
            )
        if self.obstacle:
            raise ValueError(f"There is no covariance: {self.obstacle}.")
        usual = clusters is None and (kind != "bootstrap" or (draws, seed) == (1000, 0))
        if usual and kind in self.covariances:
            return (kind, None if kind == "model" else self.clusters), self.covariances[kind]
        evidence = self._evidence(f"This {kind} covariance")
        numbers = evidence.clusters if clusters is None else evidence.numbered(clusters)
        with full_precision():
            matrix = evidence.covariance(kind, numbers, draws, seed)
        if usual:
            self.covariances[kind] = matrix
        return (kind, None if kind == "model" else _count(numbers)), matrix

    def statistics(self) -> Statistics:
        if self.known_statistics is None:
            with full_precision():
                self.known_statistics = self._evidence("The summary").statistics()
        return self.known_statistics

    def residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """z, and Pearson's residuals."""
        problem = self._evidence("A plot of residuals").inputs.problem
        with full_precision():
            return residuals(problem.loss, problem.objective(pad=True), self.params)

    def _evidence(self, purpose: str) -> Evidence:
        if self.evidence is None:
            raise ValueError(_NO_DATA.format(purpose))
        return self.evidence


def _count(clusters: np.ndarray | None) -> int | None:
    return None if clusters is None else int(clusters.max()) + 1
