"""Changing the import gives scikit-learn's answers."""

import pickle

import jax
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxreg import estimators, losses
from tests.references import users_logistic

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

X, SPECIES = load_iris(return_X_y=True)
X, SPECIES = X[::2], SPECIES[::2]
NAMES = np.array(["setosa", "versicolor", "virginica"])[SPECIES]
TARGETS = np.column_stack([X[:, 0] * X[:, 3], SPECIES])
WEIGHTS = 1 + np.arange(len(X)) % 3
EXACT = {"tol": 1e-12, "max_iter": 10**5}


def assert_same(ours, theirs, *attributes, tolerance=1e-6):
    for name in "coef_", "intercept_", *attributes:
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=tolerance)


@pytest.mark.parametrize("y", [TARGETS[:, 0], TARGETS])
@pytest.mark.parametrize(
    ("name", "options", "exactly", "attributes"),
    [
        ("LinearRegression", {}, {}, ["rank_"]),
        ("LinearRegression", {"positive": True}, {}, []),
        ("Ridge", {"alpha": 3}, {}, []),
        ("Lasso", {"alpha": 0.05}, EXACT, []),
        ("ElasticNet", {"alpha": 0.05, "l1_ratio": 0.3}, EXACT, []),
        ("RidgeCV", {"alphas": [0.01, 1, 3, 30]}, {}, ["alpha_", "best_score_"]),
        ("RidgeCV", {"alphas": [0.01, 1, 30], "scoring": "r2"}, {}, ["alpha_", "best_score_"]),
        ("RidgeCV", {"alphas": [0.01, 1, 30], "cv": 2}, {}, ["alpha_", "best_score_"]),
    ],
)
def test_regressors(name, options, exactly, attributes, y):
    ours = getattr(estimators, name)(**options).fit(X, y, WEIGHTS)
    theirs = getattr(linear_model, name)(**options, **exactly).fit(X, y, WEIGHTS)
    assert_same(ours, theirs, *attributes)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize("y", [NAMES, SPECIES == 1])
@pytest.mark.parametrize("options", [{"C": 5}, {"class_weight": "balanced"}])
def test_logistic_regression(options, y):
    ours = estimators.LogisticRegression(**options).fit(X, y, WEIGHTS)
    theirs = linear_model.LogisticRegression(**options, solver="newton-cg", **EXACT).fit(
        X, y, WEIGHTS
    )
    assert_same(ours, theirs)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_alpha_is_the_inverse_of_c():
    by_alpha, by_c = estimators.LogisticRegression(alpha=0.2), estimators.LogisticRegression(C=5)
    assert_same(by_alpha.fit(X, NAMES), by_c.fit(X, NAMES))
    with pytest.raises(ValueError, match="not both"):
        by_alpha.set_params(C=2).fit(X, NAMES)


def test_multinomial_lasso():
    scaled = StandardScaler().fit_transform(X)
    ours = estimators.LogisticRegression(penalty="l1").fit(scaled, NAMES)
    theirs = linear_model.LogisticRegression(l1_ratio=1, solver="saga", **EXACT).fit(scaled, NAMES)
    assert_same(ours, theirs, tolerance=1e-5)


def test_cross_validated_penalty_in_a_pipeline_and_a_grid_search():
    Cs, scoring = [0.01, 1, 100, 1e4], "neg_log_loss"
    peer = linear_model.LogisticRegression(solver="newton-cg", **EXACT)
    expected = GridSearchCV(peer, {"C": Cs}, scoring=scoring).fit(X, NAMES)
    scores = expected.cv_results_["mean_test_score"]
    ours = estimators.LogisticRegressionCV(Cs=Cs, scoring=scoring).fit(X, NAMES)
    np.testing.assert_allclose(ours.scores_.mean(axis=(0, 1)), scores, rtol=1e-5)
    assert pytest.approx(expected.best_params_["C"]) == ours.C_
    pipeline = make_pipeline(StandardScaler(with_std=False), estimators.LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": Cs}, scoring=scoring).fit(X, NAMES)
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], scores, rtol=1e-5)


def test_a_users_loss_is_used_by_its_shape():
    def softmax(z, y):
        return jax.nn.logsumexp(z) - z[y]

    joint = linear_model.LogisticRegression(solver="newton-cg", **EXACT)
    ours = estimators.Classifier(softmax).fit(X, NAMES)
    np.testing.assert_allclose(
        ours.predict_proba(X), joint.fit(X, NAMES).predict_proba(X), atol=1e-7
    )
    against_rest = np.vstack([joint.fit(X, k == SPECIES).coef_ for k in range(3)])
    np.testing.assert_allclose(
        estimators.Classifier(users_logistic).fit(X, NAMES).coef_, against_rest, atol=1e-6
    )


def test_a_regressor_predicts_the_mean_and_pickles():
    ours = pickle.loads(pickle.dumps(estimators.Regressor(losses.poisson).fit(X, TARGETS[:, 0])))
    theirs = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)
    np.testing.assert_allclose(ours.predict(X), theirs.fit(X, TARGETS[:, 0]).predict(X), rtol=1e-7)
