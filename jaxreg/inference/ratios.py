"""The likelihood-ratio test of one fit within another."""

import numpy as np

from jaxreg import losses
from jaxreg.inference.fitted import Fitted
from jaxreg.inference.goodness import Goodness
from jaxreg.inference.rows import FittedRows
from jaxreg.inference.wald import JointTest
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.precision import epsilon, full_precision
from jaxreg.solving.methods import Solver
from jaxreg.solving.request import Request


def likelihood_ratio(small: Fitted, large: Fitted) -> JointTest:
    """Test whether a model fits better than a special case of it, on the same rows.

    The statistic is twice the gain in log-likelihood. With a dispersion, it is n times the log of
    the ratio of the sums of squares if the loss is quadratic, and otherwise the fall in deviance
    over the larger model's dispersion.

    Args:
        small: the fit with fewer parameters.
        large: an unpenalised fit of the same likelihood, which includes `small`.

    Returns:
        The test, with `statistic`, `freedom` and `p_value`.

    Example:
        >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
        >>> line = jaxreg.fit(jaxreg.losses.poisson, x, y)
        >>> curve = jaxreg.fit(jaxreg.losses.poisson, np.hstack([x, x**2]), y)
        >>> jaxreg.likelihood_ratio(line, curve)
        χ²(1) = 1.87, p = 0.17
    """
    less, more = _goodness("small", small), _goodness("large", large)
    is_named = repr(small.loss) == repr(large.loss) and small.loss.name != "<lambda>"
    if not (is_named or small.loss.function is large.loss.function):
        raise ValueError(f"The fits have different losses, {small.loss!r} and {large.loss!r}.")
    if small.rows != large.rows:
        raise ValueError(
            f"The fits are to different rows: {small.rows:,} and {large.rows:,} of them. "
            "If missing values were dropped, drop the same rows from both."
        )
    if small.inference.checksum() != large.inference.checksum():
        raise ValueError("The fits are to different rows: their targets or weights differ.")
    freedom = round(more.parameters - less.parameters)
    if freedom < 1:
        raise ValueError(
            f"small must have fewer parameters than large, but they have {less.parameters:.0f} "
            f"and {more.parameters:.0f}."
        )
    if less.profiled_loss is not None and more.profiled_loss is not None:
        statistic = 2 * (less.profiled_loss - more.profiled_loss)
    else:
        statistic = 2 * (small.value - large.value) / (large.inference.statistics().dispersion or 1)
    if np.isnan(statistic):
        raise ValueError("The larger fit leaves no dispersion to compare the gain with.")
    is_worse = large.value - small.value > epsilon(large.coef) ** 0.5 * (abs(small.value) + 1)
    if is_worse or _lies_outside(small, large):
        raise ValueError("The models are not nested: large cannot make the predictions of small.")
    return JointTest.of(max(statistic, 0), freedom)


def require_likelihood(fit: Fitted, purpose: str, clusters: int | None, instead: str) -> None:
    """That the loss, summed over the rows, can be taken as minus the log-likelihood."""
    inference = fit.inference
    if inference.obstacle:
        raise ValueError(f"{purpose} is not possible: {inference.obstacle}.")
    if not fit.loss.likelihood:
        lack = "a loss that is declared a likelihood, as in @jaxreg.loss(likelihood=True)"
    elif clusters:
        lack = "independent rows, and not clusters"
    elif inference.weight_kind == "sampling":
        lack = "a true likelihood, which sampling weights do not give"
    else:
        return
    raise ValueError(f"{purpose} needs {lack}; {instead}.")


def _goodness(name: str, fit: Fitted) -> Goodness:
    if not isinstance(fit, Fitted):
        raise TypeError(f"{name} must be a fit, not {type(fit).__name__}.")
    instead = "Wald's test, large.test(names), does not"
    require_likelihood(fit, "A likelihood-ratio test", fit.inference.clusters, instead)
    if fit.l2:
        raise ValueError(f"A likelihood-ratio test needs unpenalised fits, but {name} has l2.")
    if fit.inference.checksum() is None:
        raise ValueError(f"{name} was stored without what this needs; fit and save it again.")
    return fit.inference.goodness()


def _lies_outside(small: Fitted, large: Fitted) -> bool:
    """Whether no coefficients give `large` the z of `small`, if their data is there to tell."""
    inner, outer = small.inference.evidence, large.inference.evidence
    if inner is None or outer is None or small.model or large.model:
        return False
    with full_precision():
        rows = FittedRows.of(inner.inputs.problem, small.inference.params)
        data = outer.inputs.problem.data.on_host()
        z = rows.z - (0 if data.offset is None else data.offset.reshape(data.rows, -1))
        # One mixture of the outputs serves for all.
        z, intercept = z @ np.arange(1.0, z.shape[1] + 1), outer.inputs.problem.intercept
        problem = Problem(losses.squared, data.X, z, weights=data.weights, intercept=intercept)
        left = Solver().flat(problem, Request(), None, None).result.value
    return bool(left > epsilon(small.coef) ** 0.75 * (rows.weights @ z**2))
