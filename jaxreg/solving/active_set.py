"""A quadratic plus an `l1` penalty, minimised exactly by searching over the signs.

Given the signs the penalty is linear, so one linear solve finds the best point that has them. This
is the feature-sign search of Lee, Battle, Raina and Ng (2007), with columns joining in groups.
"""

import numpy as np
from scipy.linalg.lapack import dposv

_LEAST_JOINING = 8
# Turns a singular system into a long step along its null direction, which drops a column.
_JITTER = 1e-13


def minimise_with_l1(
    matrix: np.ndarray, pull: np.ndarray, l1: np.ndarray, start: np.ndarray
) -> np.ndarray | None:
    """Minimise ½wᵀAw − pull·w + l1·|w|, for A with a unit diagonal. None if rounding stops it."""
    params = _settled(matrix, pull, l1, start.copy(), np.sign(start))
    for _ in range(2 * len(pull) + 20):
        if params is None:
            break
        slope, signs = matrix @ params - pull, np.sign(params)
        excess = np.where(signs == 0, np.abs(slope) - l1 * (1 + _JITTER), 0)
        joining = np.flatnonzero(excess > 0)
        if not len(joining):
            return params
        joining = joining[
            np.argsort(-excess[joining])[: _LEAST_JOINING + np.count_nonzero(signs) // 2]
        ]
        signs[joining] = -np.sign(slope[joining])
        params = _settled(matrix, pull, l1, params, signs)
    return None


def _settled(
    matrix: np.ndarray, pull: np.ndarray, l1: np.ndarray, params: np.ndarray, signs: np.ndarray
) -> np.ndarray | None:
    """Head for the best point with these signs, leaving at zero each parameter that reaches it."""
    while len(active := np.flatnonzero(signs)):
        system, here = matrix[active][:, active], params[active]
        downhill = pull[active] - l1[active] * signs[active] - system @ here
        system.flat[:: len(active) + 1] += _JITTER
        _, step, failed = dposv(system.T, downhill, overwrite_a=True)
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
