"""`fit`: from a loss and data to a model that predicts, and knows its uncertainty."""

import dataclasses
import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.inference.inference import Inference
from jaxreg.inference.summary import Summary, summarise
from jaxreg.losses.facts import RowLoss
from jaxreg.matrices.features import holds_for_all
from jaxreg.models.inputs import Inputs
from jaxreg.models.predictor import Predictor
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.regression import saving
from jaxreg.runtime.precision import full_precision, to_host
from jaxreg.solving.methods import solve_problem
from jaxreg.solving.progress import Stop
from jaxreg.solving.request import Request
from jaxreg.solving.result import ConvergenceWarning, Result, Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Fit(Result, Predictor):
    """A fitted model.

    It refers to the training data, to compute standard errors on request. Saving or pickling it
    leaves that data out.
    """

    #: The number of independent columns, not counting the intercept. None if not computed.
    rank: int | None
    #: How many rows were fitted, and how many were dropped for missing values.
    rows: int
    dropped: int
    l2: float
    l1: float
    inference: Inference = dataclasses.field(repr=False)

    def covariance(self, kind: str | None = None, **options: Any) -> np.ndarray:
        """The covariance of the flat parameters, with NaN for any that the data do not determine.

        Args:
            kind: "model", "sandwich" (HC0), "HC1", "HC3", "smoothed" or "bootstrap". The default
                is "HC1" with clusters; "model" for a loss that is declared a likelihood, unless
                its weights may be for sampling; and otherwise "HC3". If few rows have curvature,
                it is "smoothed".
            clusters: each row's cluster, or a column's name, if rows in one are not independent.
            draws, seed: for the bootstrap.
        """
        return self.inference.covariance(kind, **options)[1].copy()

    def summary(self, kind: str | None = None, *, level: float = 0.95, **options: Any) -> Summary:
        """Estimates, tests and confidence intervals. `kind` and `options` are `covariance`'s."""
        return summarise(self, kind, level, options)

    def plot_residuals(self) -> "Figure":
        """The training rows' residuals, against z and against the normal distribution."""
        from jaxreg.regression.plots import residual_figure  # matplotlib is slow to import

        return residual_figure(*self.inference.residuals())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `jaxreg.load`. The file holds neither code nor training data."""
        saving.write(self, path)


def load(path: str | os.PathLike[str], *, loss: Any = None, model: Any = None) -> Fit:
    """A fit that `Fit.save` wrote. Pass your own `loss` or `model` again for what needs it."""
    return Fit(**saving.read(path, loss, model))


def fit(
    loss: RowLoss,
    X: Any,
    y: Any = None,
    *,
    weight_kind: str | None = None,
    clusters: Any = None,
    x0: Any = None,
    optimizer: Optimizer | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    stop: Stop | None = None,
    bounds: tuple[Any, Any] | None = None,
    history: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Fit:
    """Fit the model whose row loss is `loss(z, y)`. Takes the options of `Problem` and `minimize`.

    Warns with `ConvergenceWarning` unless the run converged or the `stop` rule ended it.

    Args:
        X: what `Problem` takes, or a pandas, polars or Arrow frame. Given a frame or a file, `y`,
            `weights`, `offset` and `clusters` may be names of its columns.
        formula: for a frame, the target and terms, such as "price ~ np.log(area) + district".
        missing: "drop" leaves out a frame's rows that lack a value, which is otherwise an error.
        weight_kind: what the weights are, for the standard errors: "counts" of rows; "precision",
            such as inverse variances, trials or exposure; or "sampling", as in a survey.
        clusters: each row's cluster, to allow for in the standard errors.
    """
    request = Request(optimizer, tol, max_steps, stop, history)
    inputs = Inputs.of(loss, X, y, weight_kind=weight_kind, clusters=clusters, **options)
    return warned(fitted(inputs, request, x0, bounds, checkpoint))


def fitted(
    inputs: Inputs, request: Request, x0: Any = None, bounds: Any = None, checkpoint: Any = None
) -> Fit:
    problem = inputs.problem
    with full_precision():
        request = request.kept_in(checkpoint, problem, x0, (), bounds)
        found = solve_problem(problem, request, x0, bounds, with_rank=True)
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
        inference=Inference.of(inputs, found, flat, bounds),
    )
    made.note_functions()
    return made


def warned(fit: Fit) -> Fit:
    if fit.status not in (Status.CONVERGED, Status.STOPPED):
        warnings.warn(fit.message, ConvergenceWarning, stacklevel=3)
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
