"""Folds, scores and settings are scikit-learn's, or are refused."""

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.model_selection import KFold

from jaxreg.estimators import LogisticRegression, LogisticRegressionCV, RidgeCV

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
Z = X @ [1, -1, 0.5] + RNG.logistic(size=120)
Y = (Z > 1.8).astype(int)
EXACT = {"tol": 1e-12, "max_iter": 10**4}


def test_all_ratios_share_one_split():
    model = LogisticRegressionCV(l1_ratios=[0, 0, 0], cv=KFold(3, shuffle=True)).fit(X, Y)
    assert not np.ptp(model.scores_, axis=1).any()


def test_cv_may_be_a_generator():
    fits = [
        LogisticRegressionCV(l1_ratios=[0, 0], cv=cv).fit(X, Y)
        for cv in (KFold(3), KFold(3).split(X))
    ]
    np.testing.assert_array_equal(*(fit.scores_ for fit in fits))


def test_all_targets_share_one_split():
    twice = np.column_stack([Z, Z])
    model = RidgeCV(cv=KFold(3, shuffle=True), alpha_per_target=True).fit(X, twice)
    assert model.best_score_[0] == model.best_score_[1]
    theirs = linear_model.RidgeCV(cv=3).fit(X, twice)
    assert RidgeCV(cv=KFold(3).split(X)).fit(X, twice).best_score_ == pytest.approx(
        theirs.best_score_
    )


@pytest.mark.parametrize(
    ("class_weight", "scoring", "weights"),
    [
        ("balanced", "accuracy", None),
        ({1: 1, 2: 7}, "neg_log_loss", 1 + np.arange(120) % 3),
        (None, "f1", None),
    ],
)
def test_scores_are_scikit_learns(class_weight, scoring, weights):
    options = {"class_weight": class_weight, "scoring": scoring, "cv": 3}
    ours = LogisticRegressionCV(**options).fit(X, Y + 1, weights)
    theirs = linear_model.LogisticRegressionCV(**options, solver="newton-cholesky", **EXACT)
    theirs.fit(X, Y + 1, weights)
    np.testing.assert_allclose(ours.scores_, theirs.scores_, atol=1e-6)
    assert ours.alpha_ == pytest.approx(theirs.alpha_)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LogisticRegression(solver="liblinear"), "liblinear"),
        (LogisticRegressionCV(solver="liblinear", intercept_scaling=10), "liblinear"),
        (LogisticRegressionCV(Cs=[1], alphas=[2]), "Cs or alphas"),
        (RidgeCV(cv=3, store_cv_results=True), "store_cv_results"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(X, Y)


def test_the_refusals_advice_gives_liblinears_answer():
    theirs = linear_model.LogisticRegression(solver="liblinear", **EXACT).fit(X, Y)
    ours = LogisticRegression(solver="liblinear", fit_intercept=False)
    ours.fit(np.column_stack([X, np.ones(len(X))]), Y)
    np.testing.assert_allclose(ours.coef_[0], [*theirs.coef_[0], *theirs.intercept_], atol=1e-6)
