"""HC3: how far one Newton step moves the estimate when an observation or a cluster is left out.

In a basis that makes the Hessian the identity, a unit with gradient s and Hessian A moves it by
(I − A)⁻¹s. An eigenvalue of A is a leverage. If one is 1, the unit alone determines that direction.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxreg.inference.batches import Batches
from jaxreg.inference.freedom import FEW_ROWS
from jaxreg.inference.scores import leveraged_products
from jaxreg.models.weighting import Weighting
from jaxreg.runtime.precision import epsilon


class Jackknife(NamedTuple):
    covariance: np.ndarray
    #: The parameters that depend on a unit of leverage 1.
    unknown: np.ndarray
    #: False if no leverage is high enough for a few rows to dominate a parameter.
    may_be_dominated: bool = True

    @classmethod
    def in_one_pass(cls, batches: Batches, root: np.ndarray, are_counts: bool) -> "Jackknife":
        """For a scalar predictor and no clusters. `root` is the basis in the user's parameters."""
        here = batches.objective, batches.params, batches.basis
        limits = _least_room(root), _probe(len(root)), 1 / FEW_ROWS
        middle, alone, high = leveraged_products(*here, are_counts, *limits)
        return cls(root.T @ middle @ root, _moved_by(alone[None], root), high > 0)

    @classmethod
    def by_batches(
        cls, batches: Batches, root: np.ndarray, are_counts: bool, units: np.ndarray
    ) -> "Jackknife":
        """`units` numbers that of each row that has weight."""
        size, room = root.shape[1], _least_room(root)
        weighting = Weighting(batches.weights, are_counts)
        covariance, unknown = np.zeros((size, size)), np.zeros(size, bool)
        for solved in _solutions(batches, weighting, units, room / 1000):
            # Mapped before they are summed, as a step along an undetermined direction is huge.
            steps, probed = solved[..., 0] @ root, solved[..., 1]
            covariance += steps.T @ steps
            unknown |= _moved_by(probed[np.linalg.norm(probed, axis=1) > 1 / room], root)
        return cls(covariance, unknown)


class _LeftOut(NamedTuple):
    """For each of some units, the predictors' entries of all its rows."""

    jacobians: np.ndarray
    #: The rows' weighted curvatures times `jacobians`; and their weighted slopes, as a column.
    curved: np.ndarray
    slopes: np.ndarray

    @classmethod
    def read(cls, batches: Batches, weighting: Weighting, rows: np.ndarray) -> "_LeftOut":
        """Each row as a unit."""
        terms, weighting = batches.terms(rows), weighting.at(rows)
        curvatures = terms.curvatures * weighting.of_curvatures[:, None, None]
        slopes = terms.slopes * weighting.of_scores[:, None]
        return cls(terms.jacobians, curvatures @ terms.jacobians, slopes[..., None])

    def regrouped(self, chosen: np.ndarray | slice, units: int) -> "_LeftOut":
        return _LeftOut(*(part[chosen].reshape(units, -1, part.shape[-1]) for part in self))

    def summed(self) -> np.ndarray:
        """A, with s as one more column."""
        return self.jacobians.mT @ np.concatenate([self.curved, self.slopes], axis=-1)


def _solutions(
    batches: Batches, weighting: Weighting, units: np.ndarray, ridge: float
) -> Iterator[np.ndarray]:
    """For a few units at a time, (I − A)⁻¹ times s and times the probe, as two columns.

    A tiny `ridge` keeps I − A invertible. Where it is all that does, the probe blows up.
    """
    directions, width = len(batches.basis), batches.objective.loss.width
    probe, sizes = _probe(directions)[:, None], np.bincount(units)[units]

    def solve(matrices: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        rest = (1 + ridge) * np.eye(matrices.shape[-1]) - matrices
        return np.linalg.solve(rest, np.concatenate(np.broadcast_arrays(*columns), axis=-1))

    def solve_summed(summed: np.ndarray) -> np.ndarray:
        return solve(summed[..., :-1], summed[..., -1:], probe)

    for rows in _packed(units, sizes, batches.length):
        parts = (_LeftOut.read(batches, weighting, part) for part in batches.split(rows))
        if len(rows) > batches.length:
            yield solve_summed(sum(part.regrouped(slice(None), 1).summed() for part in parts))  # type: ignore[arg-type]
            continue
        whole = next(parts)
        for size, count in zip(*np.unique(sizes[rows], return_counts=True), strict=True):
            alike = whole.regrouped(sizes[rows] == size, count // size)
            if size * width >= directions:
                yield solve_summed(alike.summed())
            else:  # Woodbury's identity gives a smaller system.
                across = alike.jacobians.mT
                yield across @ solve(alike.curved @ across, alike.slopes, alike.curved @ probe)


def _packed(units: np.ndarray, sizes: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """The rows of as many whole units as `length` allows, or of one larger unit."""
    order = np.lexsort((units, sizes))
    ends, start = np.append(np.flatnonzero(np.diff(units[order])) + 1, len(units)), 0
    while start < len(units):
        first, last = np.searchsorted(ends, [start, start + length], side="right")
        end = ends[max(first, last - 1)]
        yield order[start:end]
        start = end


def _moved_by(directions: np.ndarray, root: np.ndarray) -> np.ndarray:
    scales = np.linalg.norm(directions, axis=1)[:, None] * np.linalg.norm(root, axis=0)
    return np.any(np.abs(directions @ root) > _least_room(root) ** 0.75 * scales, axis=0)


def _least_room(root: np.ndarray) -> float:
    """A leverage this near 1 is 1, for all that rounding lets us tell."""
    return epsilon(root) ** 0.5


def _probe(size: int) -> np.ndarray:
    """A vector that has a part in every direction."""
    return np.random.default_rng(0).normal(size=size)
