"""Covariances and likelihoods of a fit: computed when first asked for, and then remembered."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.inference.evidence import Statistics, TrainingEvidence
from jaxreg.inference.goodness import Goodness
from jaxreg.matrices.features import as_file
from jaxreg.models.clusters import given_later, numbered
from jaxreg.models.inputs import Inputs
from jaxreg.models.weighting import UNSTATED
from jaxreg.objectives.base import MAX_HESSIAN_SIZE
from jaxreg.runtime.options import checking_options
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.result import Solved
from jaxreg.wording import words

KINDS = "model", "sandwich", "HC1", "HC3", "smoothed", "bootstrap"
_NO_DATA = "{} needs the training data, which a saved or pickled fit leaves out."


@dataclasses.dataclass
class Inference:
    #: The flat parameters.
    params: np.ndarray
    #: Why there are no standard errors, if there are none.
    obstacle: str | None
    #: The kind when none is asked for, unless the fit needs smoothing.
    default_kind: str
    #: The number of clusters that were given to `fit`.
    clusters: int | None
    #: "counts", "precision", "sampling" or "unstated"; None if there are no weights.
    weight_kind: str | None
    covariances: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    known_statistics: Statistics | None = None
    #: Whether few rows have curvature; None until that is asked.
    known_smoothing: bool | None = None
    known_dominated: list[tuple[int, float]] | None = None
    known_goodness: Goodness | None = None
    known_checksum: int | None = None
    evidence: TrainingEvidence | None = None

    @classmethod
    def of(
        cls, inputs: Inputs, found: Solved, params: np.ndarray, bounds: Any, has_limits: bool
    ) -> "Inference":
        """`has_limits` if some parameters run away, and the others are at their limits."""
        problem, obstacle = inputs.problem, None
        if not (found.result.converged or has_limits):
            obstacle = "the fit did not reach a minimum"
        elif problem.l1 > 0:
            obstacle = "l1 chose the coefficients, which makes the usual tests invalid"
        elif problem.size > MAX_HESSIAN_SIZE:
            obstacle = f"a covariance is limited to {MAX_HESSIAN_SIZE:,} parameters"
        params = params.copy()
        evidence = TrainingEvidence(
            inputs, found._replace(result=dataclasses.replace(found.result, params=params)), bounds
        )
        count = _count(evidence.clusters)
        weight_kind = None if problem.data.weights is None else inputs.weight_kind or UNSTATED
        trusts_model = problem.loss.likelihood and weight_kind not in ("sampling", UNSTATED)
        kind = "HC1" if count else "model" if trusts_model else "HC3"
        return cls(params, obstacle, kind, count, weight_kind, evidence=evidence)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"evidence": None}

    @checking_options
    def covariance(
        self, kind: str | None = None, clusters: Any = None, draws: int = 1000, seed: int = 0
    ) -> tuple[tuple[str, int | None], np.ndarray]:
        """The kind with its number of clusters, and the matrix, which is yet to be `masked`."""
        if kind is not None and kind not in KINDS:
            hint = ' HC0 is "sandwich".' * (kind == "HC0")
            raise ValueError(f"kind must be one of {KINDS}, not {kind!r}.{hint}")
        if kind == "model" and clusters is not None:
            raise ValueError(
                "The model's covariance takes the rows as independent; "
                f"with clusters, use {words().option('kind', 'HC1')}."
            )
        if self.obstacle:
            raise ValueError(f"There is no covariance: {self.obstacle}.")
        if self.needs_smoothing() and kind is None:  # always asked, so that a pickle knows
            kind = "smoothed"
        kind = kind or (self.default_kind if clusters is None else "HC1")
        usual = clusters is None and (kind != "bootstrap" or (draws, seed) == (1000, 0))
        if usual and kind in self.covariances:
            return (kind, None if kind == "model" else self.clusters), self.covariances[kind]
        evidence = self.evidence_for(f"This {kind} covariance")
        inputs, numbers = evidence.inputs, evidence.clusters
        if clusters is not None:
            numbers = numbered(inputs, "clusters", given_later(inputs, clusters))
        with full_precision():
            matrix = evidence.covariance(kind, numbers, draws, seed)
        self.statistics()  # which a pickle needs in order to mask it
        if usual:
            self.covariances[kind] = matrix
        return (kind, None if kind == "model" else _count(numbers)), matrix

    def masked(self, covariance: np.ndarray) -> np.ndarray:
        """A copy with NaN for the parameters that are sound only in some combinations."""
        directions = self.known_statistics.open_directions if self.known_statistics else ()
        is_open = np.reshape(directions, (-1, len(self.params))).any(axis=0)
        return np.where(is_open | is_open[:, None], np.nan, covariance)

    def compute_usual(self) -> None:
        """Compute each covariance that takes only a few passes, while the data is at hand."""
        evidence, kinds = self.evidence_for("A covariance"), ["sandwich", "HC1"]
        with full_precision():
            has_kinks = evidence.has_kinks()
            kinds += ["model"] * (not evidence.lacks_mean())
        kinds += ["smoothed"] * self.needs_smoothing()
        # Visiting a file cluster by cluster can take a pass for each.
        kinds += ["HC3"] * (not (self.clusters and as_file(evidence.inputs.table)))
        for kind in ["smoothed"] if has_kinks else kinds:
            self.covariance(kind)
        self.dominated()

    def needs_smoothing(self) -> bool:
        if self.known_smoothing is None and self.evidence is not None:
            with full_precision():
                self.known_smoothing = self.evidence.needs_smoothing()
        return bool(self.known_smoothing)

    def dominated(self) -> list[tuple[int, float]]:
        """Parameters that have fewer degrees of freedom under the default errors, with those."""
        if self.default_kind != "HC3" or self.needs_smoothing():
            return []
        if self.known_dominated is None:
            with full_precision():
                self.known_dominated = self.evidence_for("The summary").dominated()
        return self.known_dominated

    def statistics(self) -> Statistics:
        if self.known_statistics is None:
            with full_precision():
                self.known_statistics = self.evidence_for("The summary").statistics()
        return self.known_statistics

    def goodness(self) -> Goodness:
        if self.known_goodness is None:
            with full_precision():
                self.known_goodness = self.evidence_for("The summary").goodness()
        return self.known_goodness

    def checksum(self) -> int | None:
        """What tells whether two fits are to the same rows. None if a file lacks it."""
        if self.known_checksum is None and self.evidence is not None:
            with full_precision():
                self.known_checksum = self.evidence.checksum()
        return self.known_checksum

    def evidence_for(self, purpose: str) -> TrainingEvidence:
        if self.evidence is None:
            raise ValueError(_NO_DATA.format(purpose))
        return self.evidence


def _count(clusters: np.ndarray | None) -> int | None:
    return None if clusters is None else int(clusters.max()) + 1
