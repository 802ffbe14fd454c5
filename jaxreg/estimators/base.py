"""What all the estimators share: checking input as scikit-learn does, and calling `fit`."""

import dataclasses
import warnings
from typing import Any, dataclass_transform

import numpy as np
import sklearn.exceptions
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxreg.models.inputs import Inputs
from jaxreg.models.predictor import linear_predictor
from jaxreg.objectives.data import checked_weights
from jaxreg.objectives.problem import Problem
from jaxreg.regression.fit import Fit, fitted
from jaxreg.runtime.checks import require_count, require_finite, require_number
from jaxreg.solving import result
from jaxreg.solving.request import Request


class EstimatorWarning(result.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """A filter for either library's warning applies to this."""


@dataclass_transform(eq_default=False)
class LinearModel(BaseEstimator):
    """A subclass's annotated fields are its parameters.

    After fitting, `fit_` is the `Fit`, or a list of them if there is one for each target or class.
    """

    _: dataclasses.KW_ONLY
    fit_intercept: bool = True
    tol: float | None = None
    max_iter: int | None = None
    warm_start: bool = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(cls, eq=False, repr=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Any, y: Any, weights: Any, **rules: Any) -> tuple[Any, Any, Any]:
        """`Problem` looks for NaN in X, and both checks here name the row."""
        if np.asarray(y).dtype.kind == "f":
            require_finite("y", np.asarray(y))
        is_vector = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
        if self._is_plain(X) and is_vector and len(y) == len(X):
            self.n_features_in_ = X.shape[1]
        else:
            X, y = validate_data(self, X, y, accept_sparse="csr", ensure_all_finite=False, **rules)
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else weights
            weights = checked_weights(weights, len(y), "sample_weight")
        return X, y, weights

    def _problem(self, loss: Any, X: Any, y: Any, weights: Any, **options: Any) -> Problem:
        problem = Problem(loss, X, y, weights=weights, intercept=self.fit_intercept, **options)
        if hasattr(self, "feature_names_in_"):
            problem.data = problem.data._replace(columns=tuple(self.feature_names_in_))
        return problem

    def _request(self) -> Request:
        if self.max_iter is not None:
            require_count("max_iter", self.max_iter)
        return Request(getattr(self, "optimizer", None), self.tol, self.max_iter)

    def _solve(self, problems: list[Problem], bounds: Any = None) -> list[Fit]:
        """Sets `fit_`, and `coef_` and `intercept_` with a row for each output."""
        earlier = getattr(self, "fit_", []) if self.warm_start else []
        starts = [fit.params for fit in (earlier if isinstance(earlier, list) else [earlier])]
        if [len(start) for start in starts] != [problem.size for problem in problems]:
            starts = [None] * len(problems)
        fits = [
            fitted(Inputs(problem), self._request(), start, bounds)
            for problem, start in zip(problems, starts, strict=True)
        ]
        for fit in fits:
            if not fit.converged:
                warnings.warn(fit.message, EstimatorWarning, stacklevel=4)
        self.fit_ = fits if len(fits) > 1 else fits[0]
        self.coef_ = np.vstack([fit.coef for fit in fits])
        self.intercept_ = np.hstack([fit.intercept for fit in fits])
        self.n_iter_: Any = np.array([fit.steps for fit in fits])
        return fits

    def _features(self, X: Any) -> Any:
        if hasattr(self, "coef_") and self._is_plain(X) and len(X[0]) == self.coef_.shape[-1]:
            return X
        check_is_fitted(self, "coef_")
        return validate_data(self, X, reset=False, accept_sparse="csr", ensure_all_finite=False)

    def _is_plain(self, X: Any) -> bool:
        """Whether scikit-learn's checks, which take as long as a small fit, would find nothing."""
        is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0
        return is_matrix and not hasattr(self, "feature_names_in_")

    def _linear_predictor(self, X: Any) -> np.ndarray:
        return linear_predictor(self._features(X), self.coef_, self.intercept_)


dataclasses.dataclass(LinearModel, eq=False, repr=False)


def mixed(strength: Any, l1_ratio: Any) -> dict[str, Any]:
    """`l2` and `l1`, from scikit-learn's way of giving them."""
    require_number("l1_ratio", l1_ratio)
    if l1_ratio > 1:
        raise ValueError(f"l1_ratio must be from 0 to 1, not {l1_ratio}.")
    return {"l2": strength * (1 - l1_ratio), "l1": strength * l1_ratio}


def total_weight(X: Any, weights: Any) -> float:
    """What turns a penalty against the mean loss into one against the sum."""
    return X.shape[0] if weights is None else weights.sum()
