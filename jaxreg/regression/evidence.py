"""The formulas of inference, applied to a fit's training data."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxreg.matrices.sharded import beside
from jaxreg.objectives.linear import LinearObjective
from jaxreg.regression import residuals
from jaxreg.regression.bootstrap import bootstrap_params
from jaxreg.regression.information import Information
from jaxreg.regression.inputs import Inputs
from jaxreg.solving.result import Result


class Statistics(NamedTuple):
    """Each is None where it does not apply."""

    #: The rows' total weight, less the parameters for each output.
    residual_freedom: float
    dispersion: float | None
    log_likelihood: float | None
    aic: float | None
    #: The parameters that the data leaves open, and those held by a bound.
    unidentified: list[int]
    held: list[int]


class Evidence:
    """Weights count rows here too. Call the methods in full precision."""

    def __init__(self, inputs: Inputs, found: Result, bounds: Any) -> None:
        """`found` has flat parameters."""
        self.inputs, self._found, self._bounds = inputs, found, bounds
        self.clusters = None if inputs.groups is None else self.numbered(inputs.groups)

    def numbered(self, clusters: Any) -> np.ndarray:
        """Each fitted row's cluster, as a number from 0."""
        data, kept = self.inputs.problem.data, self.inputs.kept
        labels, rows = np.asarray(beside(data.X, "clusters", clusters)), data.rows
        labels = labels[kept] if kept is not None and labels.shape == kept.shape else labels
        if labels.shape != (rows,):
            raise ValueError(
                f"clusters must have one label for each of the {rows} rows, "
                f"but has shape {labels.shape}."
            )
        lacking = (
            np.isin(labels.astype(str), ("nan", "None", "<NA>", "NaT"))
            if labels.dtype.kind in "OM"
            else labels != labels
        )
        if lacking.any():
            raise ValueError(f"clusters has no label at row {lacking.argmax()}.")
        numbers = np.unique(
            labels.astype(str) if labels.dtype == object else labels, return_inverse=True
        )[1]
        if not numbers.any():
            raise ValueError("clusters must have at least two different labels.")
        return numbers

    def covariance(self, kind: str, clusters: Any, draws: int, seed: int) -> np.ndarray:
        information = self._information
        if kind == "bootstrap":
            problem = self.inputs.problem
            found = bootstrap_params(problem, self._found, self._bounds, clusters, draws, seed)
            return information.masked(np.atleast_2d(np.cov(found, rowvar=False)))
        root = information.users_rows(information.root)
        if kind == "model":
            root = self._dispersed(root)
            return information.masked(root.T @ root)
        here = information.objective, information.centred, information.root
        if clusters is None:
            middle = residuals.score_products(*here)
        else:
            weights = self.inputs.problem.data.on_host().weights
            middle = residuals.cluster_products(
                *here, clusters if weights is None else clusters[weights > 0]
            )
        # With no rows to spare the residuals are zero, and say nothing about the errors.
        return information.masked(root.T @ middle @ root) * (1 if self._freedom > 0 else np.nan)

    def statistics(self) -> Statistics:
        problem, information = self.inputs.problem, self._information
        loss, dispersion, log_likelihood, aic = problem.loss, None, None, None
        if loss.dispersion:
            dispersion = float(np.mean(np.diagonal(self._dispersions)))
        if loss.likelihood and loss.constant is not None:
            log_likelihood = self._log_likelihood(dispersion)
        if log_likelihood is not None and problem.l2 == 0:
            aic = 2 * (information.degrees_of_freedom - log_likelihood)
        unknown = (
            np.flatnonzero(mask).tolist() for mask in (information.unidentified, information.held)
        )
        return Statistics(self._freedom, dispersion, log_likelihood, aic, *unknown)

    @functools.cached_property
    def _information(self) -> Information:
        return Information(self.inputs.problem, self._found.params, self._found.value, self._bounds)

    @functools.cached_property
    def _sums(self) -> residuals.Sums:
        loss, information = self.inputs.problem.loss, self._information
        return residuals.residual_sums(loss, information.objective, information.centred)

    @functools.cached_property
    def _freedom(self) -> float:
        information, weight = self._information, self._sums.weight
        freedom = weight - information.degrees_of_freedom / (self.inputs.problem.data.outputs or 1)
        return freedom if freedom > 1e-9 * weight else 0.0

    @functools.cached_property
    def _dispersions(self) -> np.ndarray:
        """Pearson's estimate, as a matrix over the outputs."""
        return self._sums.products / (self._freedom or np.nan)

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
        loss, rows = self.inputs.problem.loss, self._information.objective.rows
        if dispersion is not None and loss.quadratic:
            dispersion *= self._freedom / self._sums.weight  # the variance of greatest likelihood
        if rows.targets.ndim > 1 or not (dispersion is None or dispersion > 0):
            return None
        scale = dispersion or 1.0
        return -self._sums.loss / scale - residuals.summed_constants(loss, rows, scale)
