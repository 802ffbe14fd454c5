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


def row_diagonals(objective: RowObjective, block: Block, rows: Rows, params: Any) -> Any:
    """The diagonal of each row's curvature or, if that is large, an estimate from one product."""
    if objective.loss.width <= MOST_CURVED_WIDTH:
        return objective.row_terms(block, rows, params).curvatures.diagonal(0, 1, 2)
    z = objective.predictors(block, rows, params)
    signs = library().sign(scattered(z))
    return signs * objective.loss.bends(z, rows, signs)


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
def overlap_sums(objective: RowObjective, params: Any, arrangement: Arrangement) -> tuple[Any, ...]:
    """From the sizes of R's diagonals: XᵀRX's diagonal; their sums; a bound on the sum of the rows'
    negative curvatures; and, for each output, XᵀRX's rows for the heavy columns."""
    xp, matrix, outputs = library(), objective.matrix, arrangement.outputs
    axes = np.arange(matrix.columns) == matrix.heavy_columns()[:, None]

    def visit(block: Block, rows: Rows) -> tuple[Any, ...]:
        signed, least = _diagonals_and_bounds(objective, block, rows, params)
        sizes, heavy = abs(signed), block.times(axes.astype(params.dtype))
        weighted = (sizes[:, :outputs] * heavy[:, h, None] for h in range(len(axes)))
        overlaps = list(map(block.transposed_times, weighted))
        diagonal = arrangement.joined(
            block.squared().transposed_times(sizes[:, :outputs]), sizes[:, outputs:].sum(axis=0)
        )
        return diagonal, sizes.sum(axis=0), xp.minimum(least, 0).sum(), overlaps

    return matrix.total(visit, objective.rows)


def _diagonals_and_bounds(
    objective: RowObjective, block: Block, rows: Rows, params: Any
) -> tuple[Any, Any]:
    """`row_diagonals`, and Gershgorin's lower bounds on each row's eigenvalues.

    They show that softmax is convex, which spares the test its search for a saddle.
    """
    if objective.loss.width > MOST_CURVED_WIDTH:
        return row_diagonals(objective, block, rows, params), library().full(1, -np.inf)
    curvatures = objective.row_terms(block, rows, params).curvatures
    signed = curvatures.diagonal(0, 1, 2)
    return signed, signed - (abs(curvatures).sum(axis=2) - abs(signed))


def rows_that_matter(matrix: DesignMatrix, curvatures: Any, penalty: Any, scale: Any) -> np.ndarray:
    """A row is weighed against the penalty or, in a free column, against all the rows."""
    softness = 1 / np.where(penalty > 0, penalty, scale**2)
    shares = abs(curvatures) * matrix.each_row(lambda block, _: block.squared().times(softness))
    order, matters = np.argsort(shares), np.ones(len(shares), bool)
    matters[order[np.cumsum(shares[order]) <= _NEGLIGIBLE_SHARE]] = False
    return matters
