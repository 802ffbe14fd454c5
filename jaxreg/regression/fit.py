"""`fit`: from a loss and data to a model that predicts, and knows its uncertainty."""

import dataclasses
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.inference import derived
from jaxreg.inference.fitted import Fitted
from jaxreg.inference.inference import Inference
from jaxreg.inference.influence import Influence
from jaxreg.inference.intervals import mean_intervals
from jaxreg.inference.limits import at_limits
from jaxreg.inference.naming import joined, named_parameters, parameter_names
from jaxreg.inference.residual_kinds import plotted_residuals, residuals
from jaxreg.inference.summarising import summarise
from jaxreg.inference.summary import Summary
from jaxreg.inference.uncertainty import Uncertainty
from jaxreg.inference.wald import JointTest, wald_test
from jaxreg.losses.facts import RowLoss
from jaxreg.matrices.features import holds_for_all
from jaxreg.models.inputs import Inputs
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.regression import saving
from jaxreg.runtime.checks import require_number
from jaxreg.runtime.options import checking_options
from jaxreg.runtime.precision import full_precision, to_host
from jaxreg.solving.methods import solve_problem
from jaxreg.solving.progress import Stop
from jaxreg.solving.request import Request
from jaxreg.solving.result import ConvergenceWarning, Status
from jaxreg.wording import words

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Fit(Fitted):
    """A fitted model: `coef`, `intercept` and `extra`, with a result's `status` and `message`.

    It refers to the training data, to compute standard errors on request. Saving or pickling it
    leaves that data out.

    Example:
        >>> fit = jaxreg.fit(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5])
        >>> fit.converged, fit.coef.round(6), round(fit.intercept, 6)
        (True, array([2.]), 1.0)
    """

    def covariance(self, kind: str | None = None, **options: Any) -> np.ndarray:
        """The covariance of the flat parameters: w, b, `extra`.

        Args:
            kind: "model", "sandwich" (HC0), "HC1", "HC3", "smoothed" or "bootstrap". The default
                is "HC1" with clusters; "model" for a loss that is declared a likelihood, unless
                its weights may be for sampling; and otherwise "HC3". If few rows have curvature,
                it is "smoothed".
            **options: `clusters`, each row's cluster or a column's name, if rows in one are not
                independent; `draws` and `seed`, for the bootstrap.

        Returns:
            The matrix, with NaN for any parameter that the data does not determine.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> np.sqrt(fit.covariance("HC3").diagonal()).round(3)
            array([0.05, 0.26])
        """
        return self.inference.masked(self.inference.covariance(kind, **options)[1])

    def summary(
        self,
        kind: str | None = None,
        *,
        level: float = 0.95,
        intervals: str = "wald",
        **options: Any,
    ) -> Summary:
        """The parameters with their errors, tests and confidence intervals.

        Args:
            kind: the kind of standard errors, as for `covariance`.
            level: the intervals' coverage.
            intervals: "wald"; or "profile", which follows the likelihood by fitting again.
            **options: those of `covariance`.

        Returns:
            A table to print, or to read as arrays.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> fit.summary(intervals="profile").lower.round(3)
            array([0.16, 0.26])
        """
        _require_level(level)
        with full_precision():
            return summarise(self, kind, level, intervals, options)

    def estimate(
        self,
        function: Callable[[dict[str, Any]], Any],
        kind: str | None = None,
        *,
        level: float = 0.95,
        **options: Any,
    ) -> Summary:
        """Any function of the parameters, with its error by the delta method.

        Args:
            function: written with `jax.numpy`. It gets a dict keyed by `summary().names`, and
                returns a number or a dict of numbers.
            kind: as for `summary`, as are `level` and `options`.

        Returns:
            A row for each number.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> doubling = fit.estimate(lambda p: jnp.log(2) / p["x0"])
            >>> doubling.estimate.round(2), doubling.std_error.round(2)
            (array([2.52]), array([0.56]))
        """
        with full_precision():
            return derived.of_function(self, function, self._errors(kind, level, options), level)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        offset: Any = None,
        kind: str | None = None,
        **options: Any,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A confidence interval for what `predict` gives: the mean, and not a new observation.

        Args:
            X: new rows, as for `predict`, as is `offset`.
            level: as for `summary`, as are `kind` and `options`.

        Returns:
            `(lower, upper)`, found on z's scale and mapped; or for several classes, on the scale
            of each one's log-odds. NaN for a row that rests on a parameter with no error.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> np.round(fit.predict_interval([[8.0]]), 1)
            array([[14.], [35.]])
        """
        with full_precision():
            return mean_intervals(self, X, offset, self._errors(kind, level, options), level)

    def marginal_effects(
        self, kind: str | None = None, *, level: float = 0.95, **options: Any
    ) -> Summary:
        """The slope of the predicted mean in each input column, averaged over the training rows.

        A slope goes through all of a formula's terms. A category gives the average difference of
        each level from the first.

        Args:
            kind: as for `summary`, as are `level` and `options`.

        Returns:
            A row for each input or level, for each of the model's outputs or classes.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> fit.marginal_effects().estimate.round(3)
            array([2.2])
        """
        with full_precision():
            return derived.of_effects(self, self._errors(kind, level, options), level)

    def test(
        self, names: Any, kind: str | None = None, *, level: float = 0.95, **options: Any
    ) -> JointTest:
        """Wald's test that some parameters are all zero.

        Args:
            names: one name or several. That of a column or a term stands for all its coefficients.
            kind: as for `summary`, as are `options`. A test has no use for `level`.

        Returns:
            The test: F where the summary uses Student's t, and otherwise χ².

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> fit.test(["x0", "intercept"])
            χ²(2) = 356.0, p = 1e-77
        """
        uncertainty = self._errors(kind, level, options)
        chosen = named_parameters(self, [names] if np.isscalar(names) else names)
        if not chosen:
            raise ValueError("names is empty; give at least one parameter or term to test.")
        if blank := [j for j in chosen if np.isnan(uncertainty.std_error[j])]:
            shown = joined(np.array(parameter_names(self))[blank].tolist())
            raise ValueError(f"There is no standard error for {shown}; the summary says why.")
        return wald_test(self.inference.params, uncertainty, chosen)

    def residuals(self, kind: str = "response") -> np.ndarray:
        """The residuals of the fitted rows.

        Args:
            kind: "response", the target less its predicted mean; "pearson", that over its standard
                deviation; or "deviance", the signed root of twice the loss above the row's least.

        Returns:
            One for each row, with a column for each output or class if there are several.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> fit.residuals("deviance")[:3].round(2)
            array([-1.12, -0.22, -0.22])
        """
        with full_precision():
            return residuals(self, kind)

    def influence(self) -> Influence:
        """How much each fitted row matters.

        Returns:
            The arrays `leverage` and `cooks_distance`.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> fit.influence().leverage.round(2)
            array([0.26])
        """
        inference = self.inference
        if inference.obstacle:
            raise ValueError(f"Influence cannot be measured: {inference.obstacle}.")
        with full_precision():
            return inference.evidence_for("A row's influence").influence(
                inference.needs_smoothing()
            )

    def plot_residuals(self) -> "Figure":
        """The training rows' residuals, against z and against the normal distribution.

        Returns:
            A matplotlib figure.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> fit = jaxreg.fit(jaxreg.losses.poisson, x, y)
            >>> len(fit.plot_residuals().axes)
            2
        """
        from jaxreg.regression.plots import residual_figure  # matplotlib is slow to import

        with full_precision():
            return residual_figure(*plotted_residuals(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `jaxreg.load`. The file holds neither code nor training data.

        Args:
            path: the file, which is replaced only once the new one is whole.

        Example:
            >>> import pathlib, tempfile
            >>> fit = jaxreg.fit(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 2])
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     fit.save(pathlib.Path(folder, "line.jaxreg"))
        """
        saving.write(self, path)

    def _errors(self, kind: str | None, level: float, options: dict[str, Any]) -> Uncertainty:
        _require_level(level)
        return Uncertainty(self.inference, kind, options)


def _require_level(level: float) -> None:
    require_number(words().option("level"), level, positive=True, below=1)


def load(path: str | os.PathLike[str], *, loss: Any = None, model: Any = None) -> Fit:
    """A fit that `Fit.save` wrote. Loading runs no code from the file.

    Args:
        path: the file.
        loss: your own loss again, for whatever needs it.
        model: your nonlinear model again, likewise.

    Returns:
        The fit, with all that needs no training rows.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "line.jaxreg")
        ...     jaxreg.fit(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 2]).save(path)
        ...     jaxreg.load(path).predict([[3]]).round(6)
        array([3.])
    """
    return Fit(**saving.read(path, loss, model))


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
        (True, array([0.275]))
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
