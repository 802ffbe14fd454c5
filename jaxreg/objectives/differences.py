"""Curvature from differences of gradients, for functions that JAX can differentiate only once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.runtime.arrays import library, select, stacked_map, while_loop
from jaxreg.runtime.precision import epsilon

Gradient = Callable[[Any], Any]

# A parameter's size usually shows its units. Near zero or far from it, it does not, so these are
# tried in turn: a share of that size, and the least that the result may be.
_SHARES, _FLOORS = (1, 1, 1, 1, 1e-4), (0, 1, 1e-4, 1e-8, 0)
# Unequal, so that a gradient that moves by a few roundings cannot agree with itself by chance.
_SIDES = 1.0, -0.7


def product(gradient: Gradient, params: Any, grad: Any, vector: Any) -> Any:
    """The Hessian at `params`, where the gradient is `grad`, times `vector`."""
    xp = library()
    # Near the cube root of epsilon, rounding and the third derivative do equally little harm.
    relative = epsilon(params) ** 0.36
    shares, floors, sides = (xp.asarray(a, params.dtype) for a in (_SHARES, _FLOORS, _SIDES))

    def attempt(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        tried, best, least = state
        sizes = xp.maximum(shares[tried] * abs(params), floors[tried])
        lengths = sides * relative * xp.where(vector == 0, np.inf, sizes / abs(vector)).min()
        ahead, behind = stacked_map(lambda h: (gradient(params + h * vector) - grad) / h, lengths)
        found = (sides[0] * behind - sides[1] * ahead) / (sides[0] - sides[1])
        disagreement = abs(ahead - behind) @ abs(vector) / (abs(found) @ abs(vector))
        is_better = (disagreement < least) | ((least == np.inf) & xp.isfinite(found).all())
        return tried + 1, select(is_better, found, best), xp.fmin(disagreement, least)

    def unsettled(state: tuple[Any, Any, Any]) -> Any:
        return (state[0] < len(_SHARES)) & (state[2] > 10 * relative) & vector.any()

    unknown = xp.where(vector.any(), np.nan, 0 * grad)
    return while_loop(unsettled, attempt, (0, unknown, params.dtype.type(np.inf)))[1]


def hessian(gradient: Gradient, params: Any) -> tuple[Any, Any]:
    """The Hessian; and its error in units of its diagonal, which its asymmetry shows."""
    xp, grad = library(), gradient(params)
    axes = xp.eye(len(params), dtype=params.dtype)
    columns = stacked_map(lambda axis: product(gradient, params, grad, axis), axes)
    scale = xp.sqrt(abs(columns.diagonal()))
    scale = xp.where(scale == 0, np.inf, scale)
    asymmetry = (abs(columns - columns.T) / scale / scale[:, None]).sum(axis=0).max()
    return (columns + columns.T) / 2, xp.maximum(asymmetry, epsilon(params) ** 0.64)
