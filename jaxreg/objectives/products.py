"""The passes that conjugate gradients need of a linear model: products with XᵀRX, and its units."""

from typing import Any

import numpy as np

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.passes import a_pass, a_pass_in_place
from jaxreg.objectives.arrangement import Arrangement
from jaxreg.objectives.rows import MOST_CURVED_WIDTH, Rows, bent
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library, scattered

# Rows that hold this share of the curvature, all together, are left out of a rough product. Each
# Newton step then leaves at most about that share of its way, and usually far less.
_NEGLIGIBLE_SHARE = 0.1


def row_curvatures(
    objective: RowObjective, block: Block, rows: Rows, params: Any
) -> tuple[Any, Any]:
    """The diagonal of each row's curvature, and all of it.

    If that is large: an estimate of the diagonal from one product, and None.
    """
    if objective.loss.width <= MOST_CURVED_WIDTH:
        curvatures = objective.row_terms(block, rows, params).curvatures
        return curvatures.diagonal(0, 1, 2), curvatures
    z = objective.predictors(block, rows, params)
    signs = library().sign(scattered(z))
    return signs * objective.loss.bends(z, rows, signs), None


@a_pass_in_place
def kept_curvatures(objective: RowObjective, params: Any) -> Any:
    def visit(block: Block, rows: Rows) -> Any:
        curvatures = objective.row_terms(block, rows, params).curvatures
        return curvatures[:, 0, 0] if objective.loss.is_scalar else curvatures

    return objective.matrix.each_row(visit, objective.rows)


@a_pass
def kept_product(objective: RowObjective, curvatures: Any, vector: Any) -> Any:
    def visit(block: Block, curvatures: Any) -> Any:
        change, pull_back = objective.predict(block, vector)
        return pull_back(bent(curvatures, change))

    summed = objective.matrix.total(visit, curvatures)
    return objective.gradient_from(summed) + objective.penalty() * vector


@a_pass
def overlap_sums(
    objective: RowObjective, params: Any, arrangement: Arrangement, ignores_shifts: Any
) -> tuple[Any, ...]:
    """From the sizes of R's diagonals: XᵀRX's diagonal; their sums; a bound on the sum of the rows'
    negative curvatures; and, for each output, XᵀRX's rows for the heavy columns."""
    xp, matrix, outputs = library(), objective.matrix, arrangement.outputs
    axes = np.arange(matrix.columns) == matrix.heavy_columns()[:, None]

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        signed, curvatures = row_curvatures(objective, block, rows, params)
        least = -np.inf if curvatures is None else _lower_bounds(curvatures, ignores_shifts)
        sizes, heavy = abs(signed), block.times(axes.astype(params.dtype))
        weighted = (sizes[:, :outputs] * heavy[:, h, None] for h in range(len(axes)))
        overlaps = list(map(block.transposed_times, weighted))
        diagonal = arrangement.joined(
            block.squared().transposed_times(sizes[:, :outputs]), sizes[:, outputs:].sum(axis=0)
        )
        return diagonal, sizes.sum(axis=0), xp.minimum(least, 0).sum(), overlaps

    return matrix.total(visit, objective.rows)


def _lower_bounds(curvatures: Any, ignores_shifts: Any) -> Any:
    """Gershgorin's bounds on each row's eigenvalues. At zero, they spare the search for a saddle.

    If shifts change nothing, as for softmax, the diagonal cancels the rest of its row. Taking it
    from there keeps its rounding out.
    """
    xp = library()
    others = xp.where(np.eye(curvatures.shape[1], dtype=bool), 0, curvatures)
    own = xp.where(ignores_shifts, -others.sum(axis=2), curvatures.diagonal(0, 1, 2))
    return own - abs(others).sum(axis=2)


def rows_that_matter(matrix: DesignMatrix, curvatures: Any, penalty: Any, scale: Any) -> np.ndarray:
    """A row is weighed against the penalty or, in a free column, against all the rows."""
    softness = 1 / np.where(penalty > 0, penalty, scale**2)
    shares = abs(curvatures) * matrix.each_row(lambda block, _: block.squared().times(softness))
    order, matters = np.argsort(shares), np.ones(len(shares), bool)
    matters[order[np.cumsum(shares[order]) <= _NEGLIGIBLE_SHARE]] = False
    return matters
