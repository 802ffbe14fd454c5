"""Where one ordered class gives way to the next, for any loss over ordered classes."""

import itertools

import numpy as np

from jaxreg.inference.fitted import Fitted
from jaxreg.inference.means.response import Response
from jaxreg.inference.naming import has_intercept
from jaxreg.inference.reporting.summary import Summary, wald_summary
from jaxreg.inference.uncertainty import Uncertainty

# The log-odds are straight in z, or nearly, so Newton's method needs few steps. None is so long
# that a probability underflows.
_MOST_STEPS, _LONGEST_STEP, _SETTLED = 100, 4.0, 1e-9


def thresholds(fit: Fitted, uncertainty: Uncertainty, level: float) -> Summary | None:
    """The values of Xw at which a row is as likely to lie above each class as not."""
    if fit.loss.classes != "ordered" or fit.classes is None or fit.row_shape:
        return None
    try:
        response = Response(fit, of_classes=True)
    except ValueError:  # a file does not hold the user's own loss
        return None
    z, is_below = np.zeros(response.size - 1), np.tri(response.size - 1, response.size)
    for _ in range(_MOST_STEPS):
        chances, slopes = response.means(response.predictors(z))
        below, above = np.vecdot(is_below, chances), np.vecdot(1 - is_below, chances)
        slopes = np.einsum("tc,tcw->tw", is_below, slopes)
        step = np.log(above / below) * below * above / slopes[:, 0]
        z += step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        if np.all(np.abs(step) < _SETTLED):
            break
    else:
        return None
    # By the implicit function theorem.
    gradients = np.zeros((len(z), len(response.params)))
    gradients[:, len(response.params) - len(response.extra) :] = -slopes[:, 1:] / slopes[:, :1]
    if has_intercept(fit):
        gradients[:, fit.coef.size] = -1
    labels = fit.classes.tolist()
    names = [f"threshold {low} | {high}" for low, high in itertools.pairwise(labels)]
    errors, freedoms = uncertainty.of(gradients)
    estimate = np.where(
        np.isnan(errors) & bool(uncertainty.statistics.infinite), np.nan, z - fit.intercept
    )
    return wald_summary(
        names, estimate, errors, freedoms, level, len(z), freedom=uncertainty.freedom
    )
