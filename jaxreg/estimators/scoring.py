"""Cross-validation by scikit-learn's scorers."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from jaxreg.objectives.problem import Problem
from jaxreg.regression.paths import Penalties, follow_each, warn_of_failures
from jaxreg.regression.validation import fold_weights
from jaxreg.solving.request import Request

Splits = list[tuple[np.ndarray, np.ndarray]]


def drawn_splits(cv: Any, X: Any, y: np.ndarray, classifier: bool) -> Splits:
    """Draw the folds once: a shuffling splitter gives others each time, and a generator none."""
    splits = list(check_cv(cv, y, classifier=classifier).split(X, y))
    if not splits:
        raise ValueError("cv gave no folds. A generator can be used only once; pass a list.")
    return splits


def fold_scores(
    model: Any,
    problem: Problem,
    penalties: Penalties,
    splits: Splits,
    scoring: Any,
    request: Request,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and the flat parameters, for each fold and each pair of penalties.

    `model` is an estimator to put coefficients into. Its scorer sees the problem's y and weights.
    """
    X, y, weights, scores = problem.data.X, problem.data.y, problem.data.weights, []
    found = follow_each(
        problem, [fold_weights(problem, rows) for rows, _ in splits], penalties, request
    )
    warn_of_failures(found)
    paths = found.params.reshape(len(splits), -1, problem.size)
    converged = found.converged.reshape(len(splits), -1)
    for path, usable, (_, test) in zip(paths, converged, splits, strict=True):
        held_out = X[test], y[test], None if weights is None else weights[test]
        for params, is_usable in zip(path, usable, strict=True):
            predicting(model, *problem.coef_and_intercept(params))
            scores.append(score(model, scoring, *held_out) if is_usable else np.nan)
    return np.reshape(scores, converged.shape), paths


def predicting(model: Any, coef: np.ndarray, intercept: Any) -> Any:
    model.coef_, model.intercept_ = np.atleast_2d(coef) if is_classifier(model) else coef, intercept
    return model


def score(model: Any, scoring: Any, X: Any, y: np.ndarray, weights: Any) -> float:
    # The usual two are computed here, as a scorer's checks take longer than a small fit.
    if is_classifier(model) and scoring in (None, "accuracy"):
        return float(np.average(model.predict(X) == np.ravel(y), weights=weights))
    if scoring is None and (
        spread := np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    ):
        return float(1 - np.average((model.predict(X) - y) ** 2, weights=weights) / spread)
    weighted = {} if weights is None else {"sample_weight": weights}
    return check_scoring(model, scoring or "r2")(model, X, y, **weighted)
