"""`fit_each`: one model, fitted separately to each of many sets of targets."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxreg.losses.facts import RowLoss
from jaxreg.objectives.data import checked_weights, require_in_domain
from jaxreg.objectives.fields import stacked
from jaxreg.objectives.problem import Problem
from jaxreg.regression.paths import warn_of_failures
from jaxreg.runtime.checks import real_array, require_finite
from jaxreg.runtime.options import checking_options
from jaxreg.solving.batch import solve_each
from jaxreg.solving.request import Request


@dataclasses.dataclass(frozen=True, eq=False)
class Fits:
    """As in a `Result`, with a first axis over the fits."""

    params: Any
    value: np.ndarray
    status: np.ndarray
    converged: np.ndarray


@checking_options
def fit_each(
    loss: RowLoss,
    X: Any,
    Y: Any,
    *,
    l2: float = 0.0,
    l1: float = 0.0,
    penalty_weights: Any = None,
    standardize: bool = False,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    outputs: int | None = None,
    extra: Any = None,
    model: Callable[[Any, Any], Any] | None = None,
    init: Any = None,
    dtype: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    bounds: tuple[Any, Any] | None = None,
) -> Fits:
    """Fit the same X to each row of `Y`.

    The options that are not listed here are those of `Problem` and `minimize`.

    Args:
        loss: `loss(z, y)` for one row of X.
        X: the features, which all the fits share.
        Y: a row of targets for each fit; or a dict of such arrays.
        weights: one for each row of X; or shaped like `Y`, with zeros where a fit has no point.

    Returns:
        `params`, `value`, `status` and `converged`, each with an entry for each fit.

    Example:
        >>> fits = jaxreg.fit_each(jaxreg.losses.squared, [[0], [1], [2]], [[1, 3, 5], [4, 3, 2]])
        >>> fits.params.round(6).tolist()
        [[2.0, 1.0], [-1.0, 4.0]]
    """
    targets, fields = (
        stacked("Y", Y, axes=2) if isinstance(Y, Mapping) else (real_array("Y", Y), None)
    )
    changes, shape = {"y": targets}, targets.shape[:2]
    if (fields is None and targets.ndim != 2) or not len(targets):
        raise ValueError(f"Y must have a row of targets for each fit, but has shape {np.shape(Y)}.")
    require_finite("Y", targets)
    if np.ndim(weights) == 2:
        if np.shape(weights) != shape:
            raise ValueError(f"weights has shape {np.shape(weights)}, but Y has {shape}.")
        changes["weights"] = np.array(
            [checked_weights(row, len(row)) for row in np.asarray(weights)]
        )
        weights = None
    # The largest class, if there are classes, sets the number of outputs for all.
    widest = targets[targets.reshape(len(targets), -1).max(axis=1).argmax()]
    widest = widest if fields is None else fields.named(widest, may_index=True)
    problem = Problem(
        loss,
        X,
        widest,
        l2=l2,
        l1=l1,
        penalty_weights=penalty_weights,
        standardize=standardize,
        weights=weights,
        offset=offset,
        intercept=intercept,
        outputs=outputs,
        extra=extra,
        model=model,
        init=init,
        dtype=dtype,
    )
    require_in_domain(problem.loss, targets, fields, "Y")
    found = solve_each(problem, changes, Request(tol=tol, max_steps=max_steps), bounds=bounds)
    warn_of_failures(found)
    return Fits(problem.layout.unflatten(found.params), found.value, found.status, found.converged)
