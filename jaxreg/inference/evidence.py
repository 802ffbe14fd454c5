"""The formulas of inference, applied to a fit's training data."""

import functools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.inference.batches import Batches
from jaxreg.inference.bootstrap import bootstrap_params
from jaxreg.inference.freedom import dominated
from jaxreg.inference.goodness import Goodness
from jaxreg.inference.influence import Influence
from jaxreg.inference.information import Information
from jaxreg.inference.limits import LimitInformation, open_directions
from jaxreg.inference.pearson import Sums, residual_sums
from jaxreg.inference.sandwich import Sandwich
from jaxreg.inference.smoothing import Smoothed, few_rows_have_curvature
from jaxreg.models.clusters import numbered
from jaxreg.models.inputs import Inputs
from jaxreg.objectives.linear import LinearObjective
from jaxreg.solving.kinks.locating import has_kinks
from jaxreg.solving.result import Solved, Status
from jaxreg.wording import words


class Statistics(NamedTuple):
    #: The number of observations, less the parameters for each output.
    residual_freedom: float
    #: None if the loss declares none.
    dispersion: float | None
    #: The parameters that the data leaves open, those held by a bound, and those that run away.
    unidentified: list[int]
    held: list[int]
    infinite: Sequence[int] = ()
    #: Changes of the unidentified parameters that change no row's loss, as far as they are known.
    open_directions: Sequence[list[float]] = ()


class TrainingEvidence:
    """Call the methods in full precision."""

    def __init__(self, inputs: Inputs, found: Solved, bounds: Any) -> None:
        """`found` has flat parameters."""
        self.inputs, self._found, self.bounds = inputs, found, bounds
        self._is_sampled = inputs.weight_kind == "sampling"
        self._are_counts = inputs.weight_kind == "counts"
        name = "groups" if inputs.clusters is None else "clusters"
        labels = getattr(inputs, name)
        self.clusters = None if labels is None else numbered(inputs, name, labels)

    def covariance(self, kind: str, clusters: Any, draws: int, seed: int) -> np.ndarray:
        """Parameters in the `open_directions` stay unmasked: some functions of them are sound."""
        information = self.information
        if kind not in ("smoothed", "bootstrap") and self.has_kinks():
            raise ValueError(
                f"{kind} errors rest on the Hessian, which cannot see a loss's kinks; use "
                f"{words().option('kind', 'smoothed')} or {words().option('kind', 'bootstrap')}."
            )
        if kind == "model":
            return self._masked(self._model_covariance())
        if kind == "bootstrap":
            return self._bootstrap_covariance(clusters, draws, seed)
        if not self._freedom:  # the residuals are zero, and say nothing about the errors
            return np.full((len(information.centred),) * 2, np.nan)
        if kind == "smoothed":
            return self._smoothed_covariance(clusters)
        is_own = clusters is self.clusters
        sandwich = self._own_sandwich if is_own else self._sandwich(self._batches, clusters)
        if kind == "sandwich":
            return self._masked(sandwich.hc0())
        return self._masked(*self._corrected(sandwich, kind))

    def statistics(self) -> Statistics:
        information, dispersion = self.information, None
        if self.inputs.problem.loss.dispersion:
            dispersion = float(np.mean(np.diagonal(self._dispersions)))
        runs_away = information.infinite if isinstance(information, LimitInformation) else False
        masks = information.unidentified, information.held, np.asarray(runs_away)
        unidentified, held, infinite = (np.flatnonzero(mask).tolist() for mask in masks)
        directions = self._open_directions.tolist()
        return Statistics(self._freedom, dispersion, unidentified, held, infinite, directions)

    def goodness(self) -> Goodness:
        dispersion = self.statistics().dispersion
        counts = self._freedom, self._parameters
        return Goodness.of(self.inputs, self.information, self._sums, dispersion, *counts)

    def checksum(self) -> int:
        """Of the targets and weights, in float32 so that fits in either precision agree."""
        data = self.inputs.problem.data.on_host()
        weights = np.ones(data.rows) if data.weights is None else data.weights
        total = int(self._are_counts and np.any(weights != 1))
        for values in data.counted_targets(), weights:
            total = zlib.crc32(np.ascontiguousarray(values, np.float32).data, total)
        return total

    def influence(self, is_smoothed: bool) -> Influence:
        information, problem, sums = self.information, self.inputs.problem, self._sums
        batches = Smoothed.of(information, self._are_counts)[0] if is_smoothed else self._batches
        # The variance of a gradient, in units of the Hessian.
        variance = sums.weight / sums.rows if self._is_sampled else 1.0
        if problem.loss.dispersion:
            variance *= self._dispersions.diagonal().mean()
        elif not problem.loss.likelihood and (squares := self.goodness().deviance) is not None:
            variance = squares / (self._freedom or np.nan)
        unit = variance * self._parameters
        return Influence.of(batches, problem.data, self._are_counts, unit)

    def has_kinks(self) -> bool:
        return has_kinks(self.information.objective)

    def needs_smoothing(self) -> bool:
        loss = self.inputs.problem.loss
        if loss.likelihood and (loss.mean or loss.classes or loss.dispersion):
            return self.has_kinks()
        if self.information.objective.loss.is_quadratic:
            return False
        return few_rows_have_curvature(self.information, self._are_counts)

    def dominated(self) -> list[tuple[int, float]]:
        """The parameters that get fewer degrees of freedom under HC3, with those."""
        if (
            self.clusters is not None
            or not self._freedom
            or not self._own_sandwich.hc3.may_be_dominated
        ):
            return []
        root = self.information.users_rows(self.information.root)
        return dominated(self._batches, root, self._are_counts, self._freedom)

    def lacks_mean(self) -> bool:
        """Whether there is a dispersion that cannot be estimated unless the loss gives its mean."""
        loss = self.inputs.problem.loss
        return loss.dispersion and not loss.mean and bool(np.isnan(self._sums.products).any())

    @functools.cached_property
    def information(self) -> Information:
        if self._found.result.status == Status.NO_FINITE_MINIMUM:
            return LimitInformation(self.inputs.problem, self._found)
        return Information(self.inputs.problem, self._found, self.bounds)

    @functools.cached_property
    def _open_directions(self) -> np.ndarray:
        return open_directions(self.information)

    def _masked(self, covariance: np.ndarray, unknown: Any = False, flat: Any = None) -> np.ndarray:
        """NaN for the `unknown` parameters too. `flat` replaces the Hessian's flat directions."""
        information, is_open = self.information, self._open_directions.any(axis=0)
        if flat is not None:
            unknown = unknown | information.moved_by(flat) | (information.redundant & ~is_open)
        else:
            unknown = unknown | (information.unidentified & (information.is_flat | ~is_open))
        unknown = unknown | information.held
        return np.where(unknown | unknown[:, None], np.nan, covariance)

    @property
    def _batches(self) -> Batches:
        information = self.information
        return Batches(information.objective, information.centred, information.root)

    @functools.cached_property
    def _own_sandwich(self) -> Sandwich:
        return self._sandwich(self._batches, self.clusters)

    def _sandwich(self, batches: Batches, clusters: np.ndarray | None) -> Sandwich:
        data = self.inputs.problem.data
        if clusters is not None and data.weights is not None:
            clusters = clusters[data.on_host().weights > 0]
        root = self.information.users_rows(batches.basis)
        return Sandwich(batches, root, self._are_counts, clusters)

    def _corrected(self, sandwich: Sandwich, kind: str) -> tuple[np.ndarray, np.ndarray]:
        return (
            sandwich.hc3[:2] if kind == "HC3" else sandwich.hc1(self._observations, self._freedom)
        )

    def _bootstrap_covariance(self, clusters: Any, draws: int, seed: int) -> np.ndarray:
        found = bootstrap_params(self.inputs, self._found, self.bounds, clusters, draws, seed)
        covariance, information = np.atleast_2d(np.cov(found, rowvar=False)), self.information
        if information.is_flat and self.needs_smoothing():  # the Hessian would blank every error
            return self._masked(covariance, flat=Smoothed.of(information, self._are_counts)[1])
        return self._masked(covariance)

    def _smoothed_covariance(self, clusters: np.ndarray | None) -> np.ndarray:
        batches, flat = Smoothed.of(self.information, self._are_counts)
        sandwich = self._sandwich(batches, clusters)
        covariance, unknown = self._corrected(sandwich, "HC3" if clusters is None else "HC1")
        return self._masked(covariance, unknown, flat)

    def _model_covariance(self) -> np.ndarray:
        if self.lacks_mean():
            raise ValueError(
                "The loss's dispersion cannot be estimated without the target's mean; declare it, "
                f"as in @jaxreg.loss(mean=jnp.exp), or use {words().option('kind', 'HC3')}."
            )
        information = self.information
        root = information.sampled_root() if self._is_sampled else information.root
        root = self._dispersed(information.users_rows(root))
        return root.T @ root

    @functools.cached_property
    def _sums(self) -> Sums:
        problem, information = self.inputs.problem, self.information
        return residual_sums(problem, information.objective, information.centred)

    @property
    def _observations(self) -> float:
        return self._sums.weight if self._are_counts else self._sums.rows

    @functools.cached_property
    def _parameters(self) -> float:
        """How many the data determine. A loss that is straight between kinks has no Hessian."""
        information = self.information
        if information.is_flat and self.needs_smoothing():
            return float(len(information.design_root()) - information.held.sum())
        return information.degrees_of_freedom

    @functools.cached_property
    def _freedom(self) -> float:
        rows, outputs = self._observations, self.inputs.problem.data.outputs or 1
        freedom = rows - self._parameters / outputs
        return freedom if freedom > 1e-9 * rows and rows > 1 else 0.0

    @functools.cached_property
    def _dispersions(self) -> np.ndarray:
        """Pearson's estimate, as a matrix over the outputs."""
        unit = self._sums.weight / self._sums.rows if self._is_sampled else 1
        return self._sums.products / unit / (self._freedom or np.nan)

    def _dispersed(self, root: np.ndarray) -> np.ndarray:
        objective = self.information.objective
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
