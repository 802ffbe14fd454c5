"""The duality gap."""

from typing import NamedTuple

from jaxreg.solving.progress import RUNNING
from jaxreg.solving.result import Status


class DualityGap(NamedTuple):
    """How far a convex function with kinks can lie above its minimum, given a slope at each kink."""

    #: What is lost where the slope chosen for a kink is not that of the side that the point is on.
    slack: float
    #: What the gradient of those slopes could gain, if each row moved by a typical residual.
    imbalance: float
    #: The Newton step in the rows that curve, as a share of their z. It stays large toward infinity.
    drift: float
    #: The size of the value, which no outlier inflates, and the least gap that rounding lets show.
    size: float
    rounding: float


def judge_gap(gap: DualityGap, tol: float) -> int:
    """`judge` for a minimum that lies on kinks, where no Newton step can vouch for it."""
    # The slack is of first order in the parameters' error across a kink, and of second along one.
    is_closed = gap.slack <= tol**1.5 * gap.size + gap.rounding
    is_balanced = gap.imbalance <= tol * gap.size + gap.rounding
    return Status.CONVERGED if is_closed and is_balanced and gap.drift <= tol**0.5 else RUNNING
