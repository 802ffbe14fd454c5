"""One pass over X for many fits at once, each a lane with its own parameters, rows and penalty."""

import operator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.matrices.base import Block
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import VALUE_NOISE, Point
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.padding import padded
from jaxreg.runtime.precision import epsilon

# A compiled pass has a fixed number of lanes: enough to share its overhead, if there are so many.
_COMPILED_LANES = 8, 256
# The most rows that one call to the loss takes, and that stay in a core's cache.
_ROWS_AT_ONCE = 2**14


class Changes(NamedTuple):
    """What differs among the lanes, with an entry for each; None for what does not."""

    y: Any = None
    weights: Any = None
    l2: Any = None
    #: The weight of each parameter.
    l1: Any = None

    def of(self, lanes: Any) -> "Changes":
        return Changes(*(each if each is None else each[lanes] for each in self))

    def penalty(self, objective: RowObjective) -> np.ndarray:
        """The curvature of `l2` for each parameter."""
        return (objective.l2 if self.l2 is None else self.l2[:, None]) * objective.l2_factors


class Survey(NamedTuple):
    point: Point
    hessian: Any
    spread: Any
    #: For a nonlinear model, JᵀRJ.
    first_order: Any = None
    #: For a borrowed Hessian, the largest share by which its diagonal was off.
    mismatch: Any = None


def survey(
    objective: RowObjective,
    changes: Changes,
    params: np.ndarray,
    borrowed: np.ndarray | None = None,
    fresh: Any = slice(None),
) -> Survey:
    """Given `borrowed` Hessians, only the `fresh` lanes form their own.

    The others are scaled to the true diagonal, which costs no more than a gradient does.
    """
    if not isinstance(objective, LinearObjective):
        return _survey_in_groups(objective, changes, params)

    def visit(block: Block, per_row: tuple[Rows, Changes]) -> tuple[Any, ...]:
        losses, sizes, slopes, curvatures = _terms(objective, block, params, *per_row)
        own = curvatures[fresh]
        per_square = slopes**2 if borrowed is None else np.concatenate([slopes**2, curvatures])
        sums = block.transposed_times(slopes.T), block.squared().transposed_times(per_square.T)
        return losses, sizes, *sums, block.grams(own) if len(own) else None

    totals = objective.matrix.total(visit, (objective.rows, _by_rows(changes)))
    value, sizes, grad, of_squares, hessian = totals
    squares, diagonals = np.split(of_squares, [len(params)])
    penalty, axis, mismatch = changes.penalty(objective), np.arange(params.shape[1]), None
    if borrowed is None:
        hessian[:, axis, axis] += penalty
    else:
        own, hessian, diagonals = hessian, borrowed.copy(), diagonals + penalty
        if own is not None:
            own[:, axis, axis], hessian[fresh] = diagonals[fresh], own
        ratios = diagonals / hessian[:, axis, axis]
        mismatch = abs(np.log(ratios)).max(axis=1)
        hessian *= np.sqrt(ratios[:, None] * ratios[..., None])
    pull = penalty * params
    value = value + 0.5 * np.vecdot(pull, params)
    if changes.l1 is not None:
        value += np.vecdot(changes.l1, abs(params))
    rounding = VALUE_NOISE * epsilon(params) * (sizes + abs(value))
    point = Point(params, value, grad + pull, rounding, 0 * value)
    return Survey(point, hessian, np.sqrt(squares), mismatch=mismatch)


def summed_losses(objective: LinearObjective, params: np.ndarray) -> np.ndarray:
    """For each lane of centred `params`, with no penalty."""

    def visit(block: Block, rows: Rows) -> np.ndarray:
        return _terms(objective, block, params, rows, Changes())[0]

    return objective.matrix.total(visit, objective.rows)


def _terms(
    objective: LinearObjective, block: Block, params: np.ndarray, rows: Rows, changes: Changes
) -> tuple[np.ndarray, ...]:
    """Each lane's summed loss and the size of its terms; and its slopes and curvatures."""
    z = rows.shift(np.ascontiguousarray(block.times(params).T))
    y, weights = _changed(rows, _by_rows(changes))[:2]
    y = np.broadcast_to(y, z.shape + rows.targets.shape[1:])
    weights = None if weights is None else np.broadcast_to(weights, z.shape)
    (values, sizes), (slopes, curvatures) = (
        np.empty((2, *shape), z.dtype) for shape in (z.shape[:1], z.shape)
    )
    count = max(_ROWS_AT_ONCE // z.shape[1], 1)
    for lanes in (slice(first, first + count) for first in range(0, len(z), count)):
        flat = (a if a is None else a[lanes].reshape(-1, *a.shape[2:]) for a in (y, weights))
        terms = objective.loss.terms(z[lanes].ravel(), Rows(*flat))
        losses, slopes[lanes], curvatures[lanes] = (a.reshape(-1, z.shape[1]) for a in terms)
        values[lanes] = losses.sum(axis=1)
        sizes[lanes] = abs(losses).sum(axis=1) + np.vecdot(abs(slopes[lanes]), abs(z[lanes]))
    return values, sizes, slopes, curvatures


def _by_rows(changes: Changes) -> Changes:
    """The targets and weights with their first two axes exchanged: a pass slices the first."""
    return Changes(*(each if each is None else each.swapaxes(0, 1) for each in changes[:2]))


def _changed(rows: Rows, changes: Changes) -> Rows:
    given = (old if new is None else new for old, new in zip(rows[:2], changes[:2], strict=True))
    return Rows(*given, rows.offsets)  # type: ignore[call-arg]


def _survey_in_groups(objective: RowObjective, changes: Changes, params: np.ndarray) -> Survey:
    few, many = _COMPILED_LANES
    size = few if objective.matrix.rows * params.shape[1] > 2**12 else many  # to stay in the cache
    count = -(-len(params) // size)
    lanes = jax.tree.map(lambda a: padded(a, count * size, a[0]), (changes, params))
    # All are started before any is read, so XLA works on one while Python sends the next.
    groups = [
        _survey_group(objective, *jax.tree.map(operator.itemgetter(slice(at, at + size)), lanes))
        for at in range(0, len(params), size)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(params)], *groups)


@compiled
def _survey_group(objective: RowObjective, changes: Changes, params: jax.Array) -> Survey:
    def survey(changes: Changes, params: jax.Array) -> Survey:
        l2 = objective.l2 if changes.l2 is None else changes.l2
        lane = objective.replace(rows=_changed(objective.rows, changes), l2=l2)
        hessian, point = jax.jacfwd(lambda p: ((at := lane.at(p)).grad, at), has_aux=True)(params)
        return Survey(point, hessian, 0 * params, lane.gauss_newton_matrix(params))

    return jax.vmap(survey)(changes, params)
