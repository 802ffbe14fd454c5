"""A Hessian for losses that are straight at most rows, as a quantile's or Huber's is.

The few curved rows are then those that the fit passes through, and they say little about how fast
the gradient changes over the estimate's own uncertainty. So each row's curvature becomes its
average over a few standard errors of z. Those depend on the result, which is found by iteration.
"""

from typing import Any

import numpy as np

from jaxreg.inference.batches import Batches, BatchTerms
from jaxreg.inference.information import Information
from jaxreg.inference.scores import straight_shares
from jaxreg.models.weighting import Weighting
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.solving.kinks.locating import has_kinks
from jaxreg.solving.kinks.split import off_kinks

# A row is straight below this share of the typical curvature. Such rows matter once they hold
# this share of the squared slopes. Under a likelihood with a mean, they hold about 1%.
_STRAIGHT, _STRAIGHT_SHARE = 0.02, 0.05
# The rows that disturb a parameter have less than this share of the curvature of those that hold
# it; and the latter are fewer than this many, plus some for each parameter.
_MISMATCH, _FEW_ROWS, _ROWS_FOR_EACH = 0.25, 30, 5
# A window reaches this many standard errors of z, but at most this share of one row's noise:
# windows that hold every row would widen for ever.
_STANDARD_ERRORS, _SHARE_OF_NOISE = 3.0, 0.7
_ROUNDS, _SETTLED, _MEMORY = 30, 0.02, 0.01
_FLAT = 1e-12


def few_rows_have_curvature(information: Information, are_counts: bool) -> bool:
    """Whether that is so for some parameter. For most losses, one cheap pass shows it is not."""
    objective, params, root = information.objective, information.centred, information.root
    if has_kinks(objective):  # all their curvature lies at points, where no derivative sees it
        return True
    if not np.any(straight_shares(objective, params, _STRAIGHT) > _STRAIGHT_SHARE):
        return False
    if information.is_flat:
        return True

    # Along the rows of H⁻¹, a row's Jacobian is its pull on each parameter.
    batches, outputs = Batches(objective, params, root.T @ root), objective.loss.outputs or 1
    sums = np.zeros((5, len(params)))
    for rows in batches.split():
        terms, some = batches.terms(rows), Weighting(batches.weights[rows, None, None], are_counts)
        pulls = (terms.jacobians[:, :outputs] * some.of_scores) ** 2
        pushes = terms.slopes[:, :outputs, None] ** 2
        bends = np.abs(np.diagonal(terms.curvatures, 0, 1, 2))[:, :outputs, None]
        copies = some.weights / some.of_curvatures
        parts = pushes, pushes * bends, bends, bends**2, pulls * bends**2 / copies
        sums += [np.sum(pulls * part, axis=(0, 1)) for part in parts]
    disturbed, disturbed_bends, held, held_bends, held_squares = sums
    is_mismatched = disturbed_bends * held < _MISMATCH * disturbed * held_bends
    few = _FEW_ROWS + _ROWS_FOR_EACH * len(root) / outputs
    return bool(np.any(is_mismatched & (held**2 < few * held_squares)))


class Smoothed(Batches):
    """Rows whose curvature is averaged over z ± `widths`."""

    is_smoothed = True

    def __init__(
        self, objective: RowObjective, params: np.ndarray, basis: np.ndarray, widths: np.ndarray
    ) -> None:
        super().__init__(objective, params, basis)
        self._widths = widths

    @classmethod
    def of(cls, information: Information, are_counts: bool) -> tuple["Smoothed", np.ndarray]:
        """With the basis that the smoothed Hessian gives; and the directions that stay flat."""
        objective, params = information.objective, information.centred
        objective = off_kinks(objective, params) if has_kinks(objective) else objective
        basis = information.design_root()
        hessian, widths = _settled(Batches(objective, params, basis), are_counts)
        values, vectors = np.linalg.eigh(hessian)
        curved = values > _FLAT * values.max(initial=0)
        root = (vectors[:, curved] / np.sqrt(values[curved])).T @ basis
        flat = vectors[:, ~curved].T @ basis
        return cls(objective, params, root.astype(basis.dtype), widths), flat

    def terms(self, rows: np.ndarray) -> BatchTerms:
        terms = super().terms(rows)
        return terms._replace(curvatures=_averaged(self, rows, terms, self._widths[rows]))


def _settled(batches: Batches, are_counts: bool) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian, and the widths that it implies. The basis whitens the weighted columns."""
    objective, basis, weighting = (
        batches.objective,
        batches.basis,
        Weighting(batches.weights, are_counts),
    )
    outputs = objective.loss.outputs or 1
    penalty = (basis * objective.penalty()) @ basis.T
    # The covariance of the gradient; and the same if every slope had unit variance.
    middle, unit_middle, bend = np.zeros(penalty.shape), np.zeros(penalty.shape), 0.0
    for rows in batches.split():
        terms, some = batches.terms(rows), weighting.at(rows)
        changes = terms.jacobians * some.of_scores[:, None, None]
        scores = np.sum(terms.slopes[..., None] * changes, axis=1)
        middle += scores.T @ scores
        unit_middle += _paired(changes, changes)
        bend += some.weights @ np.abs(terms.curvatures[:, 0, 0]) / weighting.weights.sum()

    widths, errors = np.zeros((batches.rows, outputs)), np.zeros(len(basis))
    hessian = damped = (bend or 1.0) * np.eye(len(basis))
    for _ in range(_ROUNDS):
        inverse = np.linalg.pinv(damped, hermitian=True)
        covariance, hessian = inverse @ middle @ inverse, penalty.astype(float)
        for rows in batches.split():
            terms = batches.terms(rows)
            of_z = terms.jacobians[:, :outputs]
            variance, share = (np.abs(np.vecdot(of_z @ m, of_z)) for m in (covariance, unit_middle))
            reach = _SHARE_OF_NOISE / np.maximum(np.sqrt(share), _SHARE_OF_NOISE / _STANDARD_ERRORS)
            widths[rows] = reach * np.sqrt(variance)
            curved = _averaged(batches, rows, terms, widths[rows]) @ terms.jacobians
            hessian += _paired(terms.jacobians * weighting.weights[rows, None, None], curved)
        # Remembering a little widens, by a finite factor, any window that has caught no row.
        damped = hessian + _MEMORY * damped
        before, errors = errors, np.sqrt(np.abs(np.diagonal(covariance)))
        if np.all(np.abs(errors - before) <= _SETTLED * errors):
            break
    return hessian, widths


def _averaged(
    batches: Batches, rows: np.ndarray, terms: BatchTerms, widths: np.ndarray
) -> np.ndarray:
    """The curvatures, by differences of slopes along each output where those are finite."""
    curvatures, outputs = terms.curvatures.copy(), widths.shape[1]
    for output, unit in enumerate(np.eye(curvatures.shape[1])[:outputs]):
        width = widths[:, output, None]
        low, high = (batches.slopes_at(rows, terms.predictors + w * unit) for w in (-width, width))
        with np.errstate(all="ignore"):
            secants = (high - low) / (2 * width)
        np.copyto(curvatures[:, output], secants, where=np.isfinite(secants))
    curvatures[:, outputs:, :outputs] = curvatures[:, :outputs, outputs:].mT
    return (curvatures + curvatures.mT) / 2


def _paired(left: np.ndarray, right: np.ndarray) -> Any:
    """Σ leftᵀ·right over the rows."""
    return np.tensordot(left, right, axes=([0, 1], [0, 1]))
