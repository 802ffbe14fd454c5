"""`fit`: from a loss and data to a model that predicts, and knows its uncertainty."""

import dataclasses
import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.inference.inference import Inference
from jaxreg.inference.limits import at_limits
from jaxreg.losses.facts import RowLoss
from jaxreg.matrices.features import holds_for_all
from jaxreg.models.inputs import Inputs
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.regression.answers import Fit
from jaxreg.runtime.options import checking_options
from jaxreg.runtime.precision import full_precision, to_host
from jaxreg.solving.methods import solve_problem
from jaxreg.solving.progress import Stop
from jaxreg.solving.request import Request
from jaxreg.solving.result import ConvergenceWarning, Status


@checking_options
def fit(
    loss: RowLoss,
    X: Any,
    y: Any = None,
    *,
    formula: str | None = None,
    missing: str = "error",
    l2: float = 0.0,
    l1: float = 0.0,
    penalty_weights: Any = None,
    standardize: bool = False,
    weights: Any = None,
    weight_kind: str | None = None,
    offset: Any = None,
    clusters: Any = None,
    intercept: bool = True,
    outputs: int | None = None,
    extra: Any = None,
    model: Callable[[Any, Any], Any] | None = None,
    init: Any = None,
    dtype: Any = None,
    x0: Any = None,
    optimizer: Optimizer | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    stop: Stop | None = None,
    bounds: tuple[Any, Any] | None = None,
    history: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fit:
    """Minimise Σ weightsᵢ·loss(zᵢ, yᵢ) + ½·l2·‖w‖² + l1·‖w‖₁, where z = Xw + b + offset.

    Warns with `ConvergenceWarning` unless the run converged or the `stop` rule ended it.

    Args:
        loss: one row's loss, `loss(z, y)`, written with `jax.numpy`; or one of `jaxreg.losses`.
        X: an array, a sparse matrix, a file, or a pandas, polars or Arrow frame. Given a frame or a
            file, `y`, `weights`, `offset` and `clusters` may be names of its columns.
        y: the targets; or a dict of several, for which the loss gets a dict.
        formula: for a frame, the target and terms, such as "price ~ np.log(area) + district".
        missing: "drop" leaves out a frame's rows that lack a value, which is otherwise an error.
        l2: the ridge penalty.
        l1: the lasso penalty.
        penalty_weights: a factor on each column's penalty, as an array or a dict by name.
        standardize: whether to penalise as if each column had unit variance.
        weights: a factor on each row's loss.
        weight_kind: what the weights are, for the standard errors: "counts" of rows; "precision",
            such as inverse variances, trials or exposure; or "sampling", as in a survey.
        offset: a known part of each row's z, such as the log of its exposure.
        clusters: each row's cluster, to allow for in the standard errors.
        intercept: whether to fit b.
        outputs: the length of z, if it is a vector.
        extra: starting values of the loss's own parameters, for `loss(z, y, extra)`.
        model: `model(params, x)`, in place of Xw + b.
        init: the parameters at which `model` starts.
        dtype: float32, to work in that.
        x0: the flat parameters to start from.
        optimizer: one to use in place of the default method.
        tol: the relative accuracy of the parameters.
        max_steps: the optimizer's budget.
        stop: a rule that ends the run early.
        bounds: `(lower, upper)` for the flat parameters.
        history: whether to record each step.
        checkpoint: a file from which the same call resumes.

    Returns:
        The fitted model.

    Example:
        >>> def poisson(z, y):
        ...     return jnp.exp(z) - y * z
        >>> fit = jaxreg.fit(poisson, np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15])
        >>> fit.converged, fit.coef.round(3)
        (True, array([0.276]))
    """
    request = Request(optimizer, tol, max_steps, stop, history)
    inputs = Inputs.of(
        loss, X, y, formula=formula, missing=missing, l2=l2, l1=l1, penalty_weights=penalty_weights,
        standardize=standardize, weights=weights, weight_kind=weight_kind, offset=offset,
        clusters=clusters, intercept=intercept, outputs=outputs, extra=extra, model=model,
        init=init, dtype=dtype,
    )  # fmt: skip
    return warned(fitted(inputs, request, x0, bounds, checkpoint))


def fitted(
    inputs: Inputs, request: Request, x0: Any = None, bounds: Any = None, checkpoint: Any = None
) -> Fit:
    problem = inputs.problem
    with full_precision():
        request = request.kept_in(checkpoint, problem, x0, (), bounds)
        found = solve_problem(problem, request, x0, bounds, with_rank=True)
        may_go_on = request.is_plain and request.max_steps is None and bounds is None
        runs_away = found.result.status == Status.NO_FINITE_MINIMUM
        limits = at_limits(problem, found) if runs_away and may_go_on else None
        found = limits or found
        result = found.result
        flat = problem.vector("params", result.params)
    parts, has_extra = problem.unravel(flat), problem.row_loss.extra is not None
    coef, intercept = problem.coef_and_intercept(flat)
    if problem.model and has_extra:
        result = dataclasses.replace(result, params=parts[0])
    codes = _class_codes(problem)
    made = Fit(
        **vars(result),
        coef=coef,
        intercept=to_host(intercept),
        extra=to_host(parts[-1]) if has_extra else None,
        loss=problem.loss,
        model=problem.model,
        features=problem.data.X.shape[1],
        columns=problem.data.columns,
        encoding=inputs.encoding,
        has_offset=problem.data.offset is not None,
        codes=codes,
        classes=codes if inputs.classes is None else inputs.classes,
        rank=found.rank,
        rows=problem.data.rows,
        dropped=0 if inputs.kept is None else int(np.sum(~inputs.kept)),
        l2=float(problem.l2),
        l1=float(problem.l1),
        inference=Inference.of(inputs, found, flat, bounds, has_limits=limits is not None),
    )
    made.note_functions()
    return made


def warned(fit: Fit) -> Fit:
    if fit.status not in (Status.CONVERGED, Status.STOPPED):
        warnings.warn(fit.message, ConvergenceWarning, stacklevel=4)
    return fit


def _class_codes(problem: Problem) -> np.ndarray | None:
    y, outputs = problem.data.y, problem.data.outputs
    if y.ndim > 1:
        return None
    if problem.loss.classes:
        return np.arange(outputs or int(y.max()) + 1)
    if outputs is not None:
        return np.arange(outputs) if _are_among(y, 0, outputs - 1) else None
    low = 0 if problem.loss.classify else y.min()
    two = problem.loss.classify or (low in (0, -1) and _are_among(y, int(low), 1, 1 - int(low)))
    return np.array([low, 1], int) if two else None


def _are_among(y: Any, low: int, high: int, step: int = 1) -> bool:
    return holds_for_all(
        lambda values: (values >= low) & (values <= high) & (values % step == low % step), y
    )
