"""A quadratic plus an `l1` penalty, minimised exactly by searching over the signs.

Given the signs the penalty is linear, so one linear solve finds the best point that has them. This
is the feature-sign search of Lee, Battle, Raina and Ng (2007), with columns joining in groups.
"""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

_LEAST_JOINING = 8
# Turns a singular system into a long step along its null direction, which drops a column.
_JITTER = 1e-13


def minimise_with_l1(
    matrix: np.ndarray, pull: np.ndarray, l1: Any, start: np.ndarray, l2: float = 0.0
) -> np.ndarray | None:
    """Minimise ½wᵀAw − pull·w + l1·|w| + ½·l2·‖w‖². None if rounding stops it."""
    params, scale = start.copy(), np.sqrt(np.diagonal(matrix) + l2)
    for round in range(2 * len(pull) + 20):
        signs, active = np.sign(params), np.flatnonzero(params)
        slope = params[active] @ matrix[active] - pull  # right where a parameter is zero
        excess = np.where(signs == 0, np.abs(slope) - l1 * (1 + _JITTER), 0)
        joining = np.flatnonzero(excess > 0)
        if round and not len(joining):
            return params
        order = np.argsort(-excess[joining] / scale[joining])
        joining = joining[order[: _LEAST_JOINING + len(active) // 2]]
        signs[joining] = -np.sign(slope[joining])
        chosen = np.flatnonzero(signs)
        system = submatrix(matrix, chosen)
        system.flat[:: len(chosen) + 1] += l2
        found = _settled(system, (pull - l1 * signs)[chosen], params[chosen], signs[chosen])
        if found is None:
            break
        params[chosen] = found
    return None


def submatrix(matrix: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return matrix[chosen].take(chosen, axis=1)


def _settled(
    matrix: np.ndarray, pull: np.ndarray, params: np.ndarray, signs: np.ndarray
) -> np.ndarray | None:
    """Head for the best point with these signs, leaving at zero each parameter that reaches it."""
    while len(active := np.flatnonzero(signs)):
        system, here = submatrix(matrix, active), params[active]
        downhill = (pull - matrix @ params)[active]
        system.flat[:: len(active) + 1] *= 1 + _JITTER
        _, step, failed = dposv(system.T, downhill, lower=True, overwrite_a=True)
        if failed:
            return None
        crossing = np.flatnonzero((here + step) * signs[active] < 0)
        room = -here[crossing] / step[crossing]
        share = room.min(initial=1)
        params[active] = here + share * step
        if not len(crossing):
            break
        reached = active[crossing[room <= share]]
        params[reached] = signs[reached] = 0
    return params
