"""The formulas of inference, applied to a fit's training data."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxreg.inference import residuals
from jaxreg.inference.batches import Batches
from jaxreg.inference.bootstrap import bootstrap_params
from jaxreg.inference.constants import summed_constants
from jaxreg.inference.freedom import dominated
from jaxreg.inference.information import Information
from jaxreg.inference.sandwich import Sandwich
from jaxreg.inference.smoothing import Smoothed, few_rows_have_curvature
from jaxreg.models.clusters import numbered
from jaxreg.models.inputs import Inputs
from jaxreg.objectives.linear import LinearObjective
from jaxreg.solving.result import Solved
from jaxreg.wording import words


class Statistics(NamedTuple):
    """Each is None where it does not apply."""

    #: The number of observations, less the parameters for each output.
    residual_freedom: float
    dispersion: float | None
    log_likelihood: float | None
    aic: float | None
    #: The parameters that the data leaves open, and those held by a bound.
    unidentified: list[int]
    held: list[int]


class Evidence:
    """Call the methods in full precision."""

    def __init__(self, inputs: Inputs, found: Solved, bounds: Any) -> None:
        """`found` has flat parameters."""
        self.inputs, self._found, self._bounds = inputs, found, bounds
        self._is_sampled = inputs.weight_kind == "sampling"
        self._are_counts = inputs.weight_kind == "counts"
        name = "groups" if inputs.clusters is None else "clusters"
        labels = getattr(inputs, name)
        self.clusters = None if labels is None else numbered(inputs, name, labels)

    def covariance(self, kind: str, clusters: Any, draws: int, seed: int) -> np.ndarray:
        information = self._information
        if kind == "model":
            return information.masked(self._model_covariance())
        if kind == "bootstrap":
            found = bootstrap_params(self.inputs, self._found, self._bounds, clusters, draws, seed)
            return information.masked(np.atleast_2d(np.cov(found, rowvar=False)))
        if not self._freedom:  # the residuals are zero, and say nothing about the errors
            return np.full((len(information.centred),) * 2, np.nan)
        if kind == "smoothed":
            return self._smoothed_covariance(clusters)
        is_own = clusters is self.clusters
        sandwich = self._own_sandwich if is_own else self._sandwich(self._batches, clusters)
        if kind == "sandwich":
            return information.masked(sandwich.hc0())
        return information.masked(*self._corrected(sandwich, kind))

    def statistics(self) -> Statistics:
        problem, information = self.inputs.problem, self._information
        loss, dispersion, log_likelihood, aic = problem.loss, None, None, None
        if loss.dispersion:
            dispersion = float(np.mean(np.diagonal(self._dispersions)))
        if loss.likelihood and loss.constant is not None and not self._is_sampled:
            log_likelihood = self._log_likelihood(dispersion)
        if log_likelihood is not None and problem.l2 == 0:
            aic = 2 * (information.degrees_of_freedom - log_likelihood)
        unknown = (
            np.flatnonzero(mask).tolist() for mask in (information.unidentified, information.held)
        )
        return Statistics(self._freedom, dispersion, log_likelihood, aic, *unknown)

    def needs_smoothing(self) -> bool:
        loss = self.inputs.problem.loss
        if loss.likelihood and (loss.mean or loss.classes or loss.dispersion):
            return False
        if self._information.objective.loss.is_quadratic:
            return False
        return few_rows_have_curvature(self._information, self._are_counts)

    def dominated(self) -> list[tuple[int, float]]:
        """The parameters that get fewer degrees of freedom under HC3, with those."""
        if (
            self.clusters is not None
            or not self._freedom
            or not self._own_sandwich.hc3.may_be_dominated
        ):
            return []
        root = self._information.users_rows(self._information.root)
        return dominated(self._batches, root, self._are_counts, self._freedom)

    def lacks_mean(self) -> bool:
        """Whether there is a dispersion that cannot be estimated unless the loss gives its mean."""
        loss = self.inputs.problem.loss
        return loss.dispersion and not loss.mean and bool(np.isnan(self._sums.products).any())

    @functools.cached_property
    def _information(self) -> Information:
        return Information(self.inputs.problem, self._found, self._bounds)

    @property
    def _batches(self) -> Batches:
        information = self._information
        return Batches(information.objective, information.centred, information.root)

    @functools.cached_property
    def _own_sandwich(self) -> Sandwich:
        return self._sandwich(self._batches, self.clusters)

    def _sandwich(self, batches: Batches, clusters: np.ndarray | None) -> Sandwich:
        data = self.inputs.problem.data
        if clusters is not None and data.weights is not None:
            clusters = clusters[data.on_host().weights > 0]
        root = self._information.users_rows(batches.basis)
        return Sandwich(batches, root, self._are_counts, clusters)

    def _corrected(self, sandwich: Sandwich, kind: str) -> tuple[np.ndarray, np.ndarray]:
        return (
            sandwich.hc3[:2] if kind == "HC3" else sandwich.hc1(self._observations, self._freedom)
        )

    def _smoothed_covariance(self, clusters: np.ndarray | None) -> np.ndarray:
        information = self._information
        batches, flat = Smoothed.of(information, self._are_counts)
        sandwich = self._sandwich(batches, clusters)
        covariance, unknown = self._corrected(sandwich, "HC3" if clusters is None else "HC1")
        return information.masked(covariance, unknown, information.users_rows(flat))

    def _model_covariance(self) -> np.ndarray:
        if self.lacks_mean():
            raise ValueError(
                "The loss's dispersion cannot be estimated without the target's mean; declare it, "
                f"as in @jaxreg.loss(mean=jnp.exp), or use {words().option('kind', 'HC3')}."
            )
        information = self._information
        root = information.sampled_root() if self._is_sampled else information.root
        root = self._dispersed(information.users_rows(root))
        return root.T @ root

    @functools.cached_property
    def _sums(self) -> residuals.Sums:
        problem, information = self.inputs.problem, self._information
        return residuals.residual_sums(problem, information.objective, information.centred)

    @property
    def _observations(self) -> float:
        return self._sums.weight if self._are_counts else self._sums.rows

    @functools.cached_property
    def _freedom(self) -> float:
        rows, outputs = self._observations, self.inputs.problem.data.outputs or 1
        freedom = rows - self._information.degrees_of_freedom / outputs
        return freedom if freedom > 1e-9 * rows and rows > 1 else 0.0

    @functools.cached_property
    def _dispersions(self) -> np.ndarray:
        """Pearson's estimate, as a matrix over the outputs."""
        unit = self._sums.weight / self._sums.rows if self._is_sampled else 1
        return self._sums.products / unit / (self._freedom or np.nan)

    def _dispersed(self, root: np.ndarray) -> np.ndarray:
        objective = self._information.objective
        if not self.inputs.problem.loss.dispersion:
            return root
        pooled = np.sqrt(np.mean(np.diagonal(self._dispersions)))
        if not isinstance(objective, LinearObjective) or np.isnan(pooled):
            return pooled * root
        values, vectors = np.linalg.eigh(self._dispersions)
        mixing, arrangement = vectors * np.sqrt(np.maximum(values, 0)), objective.arrangement
        return arrangement.joined(
            mixing @ arrangement.table(root), pooled * arrangement.extra(root)
        )

    def _log_likelihood(self, dispersion: float | None) -> float | None:
        loss, objective = self.inputs.problem.loss, self._information.objective
        if dispersion is not None and objective.loss.is_quadratic:
            dispersion *= self._freedom / self._observations  # the variance of greatest likelihood
        if objective.rows.targets.ndim > 1 or not (dispersion is None or dispersion > 0):
            return None
        scale = dispersion or 1.0
        repeats = self._are_counts or self.inputs.problem.data.weights is None
        return -self._sums.loss / scale - summed_constants(loss, objective, scale, repeats)
