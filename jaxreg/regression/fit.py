"""`fit`: from a loss and data to a model that predicts."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.losses import Loss, RowLoss
from jaxreg.objectives.data import column_names, feature_array, per_row
from jaxreg.objectives.model import RowModel
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.checks import require_finite
from jaxreg.runtime.precision import full_precision, to_host, under_transformation
from jaxreg.solving.minimize import solve
from jaxreg.solving.progress import Stop
from jaxreg.solving.request import Request
from jaxreg.solving.result import ConvergenceWarning, Result, Status
from jaxreg.solving.task import Task


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Fit(Result):
    """A fitted model. It keeps no reference to the training data."""

    #: For a nonlinear model, `params` as one vector.
    coef: np.ndarray
    intercept: float
    #: The number of independent columns, not counting the intercept. None if not computed.
    rank: int | None
    loss: Loss = dataclasses.field(repr=False)
    model: RowModel | None = dataclasses.field(repr=False)
    features: int = dataclasses.field(repr=False)
    #: The names of the columns, if X was a data frame.
    columns: tuple[Any, ...] | None = dataclasses.field(repr=False)
    #: The two classes, if y held 0 and 1, or −1 and 1.
    labels: tuple[int, int] | None = dataclasses.field(repr=False)

    def linear_predictor(self, X: Any, offset: Any = None) -> np.ndarray:
        """z: Xw + b or the model's output, plus the offset. A frame's columns go by name."""
        scalar_rows = self.model is not None and self.model.scalar_rows
        features = feature_array(self._in_fitted_order(X), scalar_rows)
        if features.shape[1] != self.features:
            raise ValueError(
                f"X has {features.shape[1]} columns, but the model was fitted to {self.features}."
            )
        if self.model is not None:
            z = _apply(jax.vmap(self.model, (None, 0)), self.coef, features.astype(self.coef.dtype))
        else:
            with np.errstate(invalid="ignore"):
                z = features @ self.coef + self.intercept
        if not np.isfinite(z).all():
            require_finite("X", features, self.columns)
        return z if offset is None else z + per_row("offset", offset, len(z))

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The target's mean: a probability for the logistic loss; z if the loss declares none."""
        z = self.linear_predictor(X, offset)
        return z if self.loss.mean is None else _apply(self.loss.mean, z)

    def predict_class(self, X: Any, offset: Any = None) -> np.ndarray:
        """The more probable class."""
        z = self.linear_predictor(X, offset)
        if self.loss.classify is not None:
            return _apply(self.loss.classify, z)
        if self.labels is None:
            raise TypeError(
                "predict_class needs a model fitted to two classes (0 and 1, or −1 and 1), or a "
                "loss that declares them with @jaxreg.loss(classify=...)."
            )
        # Of two classes, the more probable is the one with the smaller loss.
        first, second = (
            _apply(jax.vmap(self.loss.function), z, np.full_like(z, y)) for y in self.labels
        )
        return np.where(second < first, self.labels[1], self.labels[0])

    def _in_fitted_order(self, X: Any) -> Any:
        names = column_names(X)
        if self.columns is None or names is None or names == self.columns:
            return X
        missing = [name for name in self.columns if name not in names]
        if missing:
            raise ValueError(f"X lacks the columns {missing} that the model was fitted to.")
        return X[list(self.columns)]


def fit(
    loss: RowLoss,
    X: Any,
    y: Any,
    *,
    x0: Any = None,
    optimizer: Optimizer | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    stop: Stop | None = None,
    bounds: tuple[Any, Any] | None = None,
    history: bool = False,
    **problem_options: Any,
) -> Fit:
    """Fit the model whose row loss is `loss(z, y)`. Takes the options of `Problem` and `minimize`.

    Warns with `ConvergenceWarning` unless the run converged or the `stop` rule ended it.
    """
    request = Request(optimizer, tol, max_steps, stop, history)
    if under_transformation():
        raise TypeError(
            "fit returns NumPy results; under jit, vmap or grad, use minimize(Problem(...))."
        )
    problem = Problem(loss, X, y, **problem_options)
    with full_precision():
        result, rank = solve(Task.of(problem, x0, (), bounds), request, with_rank=True)
        flat = problem.vector("params", result.params)
    if result.status not in (Status.CONVERGED, Status.STOPPED):
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    coef, intercept = (flat, 0.0) if problem.model else problem.unravel(flat)
    return Fit(
        **vars(result),
        coef=coef,
        intercept=float(intercept),
        rank=rank,
        loss=problem.loss,
        model=problem.row_model() if problem.model else None,
        features=problem.data.X.shape[1],
        columns=problem.data.columns,
        labels=_two_labels(problem.data.y),
    )


def _two_labels(y: np.ndarray) -> tuple[int, int] | None:
    low = y.min()
    return (int(low), 1) if low in (0, -1) and np.all((y == low) | (y == 1)) else None


def _apply(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    with full_precision():
        return to_host(function(*map(jnp.asarray, arrays)))
