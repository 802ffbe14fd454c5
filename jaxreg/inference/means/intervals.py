"""Intervals for the predicted mean."""

from typing import Any

import numpy as np

from jaxreg.inference.fitted import Fitted
from jaxreg.inference.means.response import Response
from jaxreg.inference.uncertainty import Uncertainty, critical_values
from jaxreg.runtime.arrays import scattered

# Far above the rounding of a mean, and far below a jump in it.
_ROUNDING = 1e-8


def mean_intervals(
    fit: Fitted, X: Any, offset: Any, uncertainty: Uncertainty, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Call this in full precision."""
    response, (features, z) = Response.of(fit), fit.features_and_z(X, offset)
    z = z.reshape(len(z), response.outputs)
    ends = _mapped_ends if _follows_z(response) else _own_ends

    def margins(block: Any, slopes: np.ndarray) -> np.ndarray:
        gradients = response.gradients(block, slopes)
        errors, freedoms = uncertainty.of(gradients.reshape(-1, gradients.shape[-1]))
        return (errors * critical_values(freedoms, level)).reshape(slopes.shape[:2])

    bounds = np.empty((2, len(z), response.size))
    for rows, block in response.blocks(features, response.size * len(response.params)):
        bounds[:, rows] = ends(response, z[rows], lambda slopes, b=block: margins(b, slopes))
    is_single = response.size == 1 and not fit.row_shape
    lower, upper = bounds[..., 0] if is_single else bounds
    return lower, upper


def _follows_z(response: Response) -> bool:
    """Whether each mean is a function of its own z alone."""
    if response.size != response.outputs:
        return False
    slopes = response.means(response.predictors(scattered(np.zeros((4, response.outputs)))))[1]
    return not (np.nan_to_num(slopes) * (1 - np.eye(response.size, response.width))).any()


def _mapped_ends(response: Response, z: np.ndarray, margins: Any) -> tuple[np.ndarray, np.ndarray]:
    axes = np.eye(response.outputs, response.width)
    margin = margins(np.broadcast_to(axes, (len(z), *axes.shape)))
    # The mean may fall as z rises, or turn in between.
    found = [response.means(response.predictors(z + side * margin)) for side in (-1, 0, 1)]
    means, slopes = map(np.array, zip(*found, strict=True))
    ways = np.sign(slopes.diagonal(0, 2, 3)) * np.array([-1, 1, 1])[:, None, None]
    # An end that lies against the slope, at both it and z, is beyond a pole, as that of 1/z.
    is_behind = (means - means[1]) * ways < -_ROUNDING * np.abs(means[1])
    is_beyond = is_behind & (slopes * slopes[1] > 0).diagonal(0, 2, 3)
    means = np.where(is_beyond, np.copysign(np.inf, ways), means)
    return means.min(axis=0), means.max(axis=0)


def _own_ends(response: Response, z: np.ndarray, margins: Any) -> tuple[np.ndarray, np.ndarray]:
    """Classes' probabilities get theirs on the scale of log-odds, and so stay in [0, 1]."""
    means, slopes = response.means(response.predictors(z))
    margin = margins(slopes)
    if not (response.size > 1 and means.min() >= 0 and np.allclose(means.sum(axis=1), 1)):
        return means - margin, means + margin
    spread = means * (1 - means)
    odds_ratio = np.exp(margin / np.where(spread > 0, spread, np.inf)).clip(max=1e300)
    return means / (means + (1 - means) * odds_ratio), means / (means + (1 - means) / odds_ratio)
