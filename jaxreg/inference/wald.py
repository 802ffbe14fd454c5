"""The result of a joint test, and Wald's test that several parameters are all zero."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxreg.inference.uncertainty import Uncertainty
from jaxreg.runtime.precision import epsilon

# Near the least positive float, a p-value has lost its digits and then becomes 0.
_LEAST_P = 1e-300


@dataclasses.dataclass(frozen=True, repr=False)
class JointTest:
    """What `Fit.test` and `likelihood_ratio` return."""

    #: χ², or F if there is a `residual_freedom`.
    statistic: float
    #: The number of restrictions.
    freedom: int
    p_value: float
    residual_freedom: float | None = None

    @classmethod
    def of(cls, chi_square: float, freedom: int, residual_freedom: float = np.inf) -> "JointTest":
        from scipy.special import chdtrc, fdtrc  # slow to import

        if np.isinf(residual_freedom):
            return cls(float(chi_square), freedom, float(chdtrc(freedom, chi_square)))
        ratio, rest = float(chi_square / freedom), float(residual_freedom)
        return cls(ratio, freedom, float(fdtrc(freedom, rest, ratio)), rest)

    def __repr__(self) -> str:
        rest, p = self.residual_freedom, shown_p(self.p_value)
        name = f"χ²({self.freedom})" if rest is None else f"F({self.freedom}, {rest:.7g})"
        return f"{name} = {self.statistic:.2f}, p {p.replace('<', '< ') if '<' in p else f'= {p}'}"


def shown_p(p_value: float) -> str:
    return f"<{_LEAST_P:g}" if p_value < _LEAST_P else f"{p_value:.2g}"


def wald_test(params: np.ndarray, uncertainty: Uncertainty, chosen: Sequence[int]) -> JointTest:
    """The `chosen` parameters must all have standard errors."""
    errors = uncertainty.std_error[chosen].astype(float)
    if not errors.all():
        raise ValueError("The fit is exact, so it has no errors to test against.")
    ratios = params[chosen] / errors
    correlations = uncertainty.covariance[np.ix_(chosen, chosen)] / errors / errors[:, None]
    values, vectors = np.linalg.eigh(correlations)
    # Coefficients that sum to zero over the classes have a direction with no variance, in which
    # the estimate has no part either. With too few clusters, it does have a part there.
    parts, eps = ratios @ vectors, epsilon(uncertainty.covariance)
    varies = values > 1e3 * eps * values.max()
    if np.abs(parts[~varies]).max(initial=0) > eps**0.3 * np.linalg.norm(ratios):
        cause = "too few clusters" if uncertainty.clusters else "too little data"
        raise ValueError(f"{len(chosen)} parameters cannot be tested together with {cause}.")
    chi_square = np.sum(parts[varies] ** 2 / values[varies])
    return JointTest.of(chi_square, int(varies.sum()), uncertainty.freedoms[chosen].min())
