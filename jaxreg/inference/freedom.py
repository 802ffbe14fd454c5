"""Fewer degrees of freedom for a parameter that a few rows dominate.

Its HC3 variance is then in effect a sum of a few squared residuals, however many rows there are.
Satterthwaite's count of them is (Σu)²/Σu², where u is a row's share of the parameter's information.
"""

import numpy as np

from jaxreg.inference.batches import Batches
from jaxreg.models.weighting import Weighting

#: No share exceeds the row's leverage, so fewer rows than this need a leverage above its inverse.
FEW_ROWS = 10
# A normal column gives a count of a third of the rows, and Student's usual t serves for that.
_SHARE_OF_FREEDOM = 0.25


def dominated(
    batches: Batches, root: np.ndarray, are_counts: bool, freedom: float
) -> list[tuple[int, float]]:
    """Each such parameter with its count. `root` is the batches' basis in the user's parameters."""
    # Along the rows of H⁻¹, a row's Jacobian is its pull on each parameter.
    sizes = np.linalg.norm(root, axis=0)
    inverse = (root / np.where(sizes, sizes, 1)).T @ batches.basis
    batches, sums = Batches(batches.objective, batches.params, inverse), np.zeros((2, len(inverse)))
    for rows in batches.split():
        terms, some = batches.terms(rows), Weighting(batches.weights[rows], are_counts)
        shares = np.abs(np.sum(terms.jacobians * (terms.curvatures @ terms.jacobians), axis=1))
        sums += some.weights @ shares, (some.weights * some.of_curvatures) @ shares**2
    with np.errstate(invalid="ignore"):
        counts = sums[0] ** 2 / sums[1]
    few = np.flatnonzero(counts < min(FEW_ROWS, _SHARE_OF_FREEDOM * freedom))
    return list(zip(few.tolist(), counts[few].tolist(), strict=True))
