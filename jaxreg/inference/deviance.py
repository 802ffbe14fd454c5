"""The least loss that each row could have, if it had a z of its own. Deviance is measured from it.

Newton's method finds it for all rows at once. It may be a limit, as for a count of zero.
"""

import numpy as np

from jaxreg.inference.rows import FittedRows
from jaxreg.runtime.precision import epsilon

# A kink takes the most steps, about 100.
_MOST_STEPS = 300
_TRIED_ROWS = 64


def least_losses(rows: FittedRows, of_classes: bool) -> np.ndarray:
    """NaN if a loss falls without end, as when z holds a scale."""
    if of_classes:  # the row's own class can be made certain
        return np.zeros(len(rows.targets))
    places: slice | np.ndarray = slice(None)
    # Only the target matters, and counts and labels repeat.
    if rows.targets.ndim == 1 and 2 * len(distinct := np.unique(rows.targets)) <= len(rows.targets):
        places, examples = np.searchsorted(distinct, rows.targets), np.empty(len(distinct), int)
        examples[places] = np.arange(len(rows.targets))
        rows = rows.only(examples)
    return np.concatenate(list(map(_descended, rows.parts())))[places]


def _descended(rows: FittedRows) -> np.ndarray:
    count = len(rows.targets)
    if count > _TRIED_ROWS and np.isnan(_descended(rows.only(slice(_TRIED_ROWS)))).all():
        return np.full(count, np.nan)
    least, left, reach = np.full(count, np.nan), np.arange(count), 1 + np.abs(rows.z).max(axis=1)
    losses, overflowed = rows.losses(), np.zeros(count, bool)
    stretch, last = np.ones(count), np.zeros_like(rows.z)
    for _ in range(_MOST_STEPS):
        slopes, curvatures = rows.derivatives()
        newton = np.nan_to_num(-slopes / np.abs(curvatures))
        # Toward a limit at infinity, as for a label or a count of 0, Newton's steps never shrink.
        stretch = np.where(np.vecdot(newton, last) > 0.9 * np.vecdot(last, last), 2 * stretch, 1)
        step = (stretch[:, None] * newton).clip(-reach[:, None], reach[:, None])
        is_done = ~(-np.vecdot(step, slopes) > 4 * epsilon(losses) * (1 + np.abs(losses)))
        least[left[is_done]] = np.where(overflowed, np.nan, losses)[is_done]
        if is_done.all():
            break
        rows = rows.only(~is_done)
        left, step, losses, stretch, newton = (
            each[~is_done] for each in (left, step, losses, stretch, newton)
        )
        tried = rows.at(rows.z + step).losses()
        overflowed = ~np.isfinite(tried) & (stretch == 1)  # a longer step may only be too bold
        is_better = (tried < losses) & np.isfinite(tried)
        rows, losses = (
            rows.at(rows.z + step * is_better[:, None]),
            np.where(is_better, tried, losses),
        )
        last = newton * is_better[:, None]
        reach = np.abs(step).max(axis=1) * np.where(is_better, 4, 0.25)
    return least
