"""`Fit`: a fitted model, and the questions that it answers."""

import dataclasses
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.inference.fitted import Fitted
from jaxreg.inference.inference import Inference
from jaxreg.inference.influence import Influence
from jaxreg.inference.means.intervals import mean_intervals
from jaxreg.inference.naming import joined, named_parameters, parameter_names
from jaxreg.inference.reporting import derived
from jaxreg.inference.reporting.summarising import summarise
from jaxreg.inference.reporting.summary import Summary
from jaxreg.inference.residuals import plotted_residuals, residuals
from jaxreg.inference.uncertainty import Uncertainty
from jaxreg.inference.wald import JointTest, wald_test
from jaxreg.regression import saving
from jaxreg.runtime.checks import require_number
from jaxreg.runtime.options import passing_options_to
from jaxreg.runtime.precision import full_precision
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

    @passing_options_to(Inference.covariance)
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
            array([0.062, 0.29 ])
        """
        return self.inference.masked(self.inference.covariance(kind, **options)[1])

    @passing_options_to(Inference.covariance)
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
            array([0.16 , 0.243])
        """
        _require_level(level)
        with full_precision():
            return summarise(self, kind, level, intervals, options)

    @passing_options_to(Inference.covariance)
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
            (array([2.51]), array([0.56]))
        """
        with full_precision():
            return derived.of_function(self, function, self._errors(kind, level, options), level)

    @passing_options_to(Inference.covariance)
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
            >>> lower, upper = fit.predict_interval([[8.0]])
            >>> lower.round(1), upper.round(1)
            (array([14.6]), array([35.9]))
        """
        with full_precision():
            return mean_intervals(self, X, offset, self._errors(kind, level, options), level)

    @passing_options_to(Inference.covariance)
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
            array([2.212])
        """
        with full_precision():
            return derived.of_effects(self, self._errors(kind, level, options), level)

    @passing_options_to(Inference.covariance)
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
            χ²(2) = 346.67, p = 5.3e-76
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
            array([-1.08, -0.17, -0.17])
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
            array([0.26, 0.23, 0.2 , 0.16, 0.14, 0.16, 0.27, 0.57])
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
