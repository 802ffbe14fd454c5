import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model

from jaxreg import estimators

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(103, 4))
AMOUNTS = RANDOM.gamma(8, np.exp(X @ [0.2, -0.1, 0, 0] + 1) / 8)
WEIGHTS = RANDOM.uniform(0.2, 3, len(X))
TIGHT = {"tol": 1e-12, "max_iter": 10_000}


def both(name, options, peers_options):
    ours = getattr(estimators, name)(**options).fit(X, AMOUNTS, WEIGHTS)
    peer = getattr(linear_model, name)(**options, **peers_options).fit(X, AMOUNTS, WEIGHTS)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-5)
    assert ours.score(X, AMOUNTS, WEIGHTS) == pytest.approx(
        peer.score(X, AMOUNTS, WEIGHTS), abs=1e-6
    )
    return ours, peer


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PoissonRegressor", {}),
        ("GammaRegressor", {"alpha": 0.1}),
        ("TweedieRegressor", {}),
        ("TweedieRegressor", {"power": 1.5, "alpha": 0}),
        ("TweedieRegressor", {"power": 3, "fit_intercept": False}),
        ("TweedieRegressor", {"link": "log"}),
        ("TweedieRegressor", {"power": 1, "link": "identity"}),
    ],
)
def test_deviances_agree_with_scikit_learn(name, options):
    both(name, options, TIGHT)


@pytest.mark.parametrize("options", [{"alpha": 0}, {"quantile": 0.8, "alpha": 0.03}])
def test_quantiles_agree_with_scikit_learn(options):
    both("QuantileRegressor", options, {})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"positive": True, "alphas": np.geomspace(1e-3, 1, 5)}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "cv": 3, "eps": 0.01}),
        ("ElasticNetCV", {"alphas": [0.01, 1, 0.1], "fit_intercept": False}),
    ],
)
def test_chosen_penalties_agree_with_scikit_learn(name, options):
    ours, peer = both(name, options, TIGHT)
    np.testing.assert_allclose(ours.alphas_, peer.alphas_)
    np.testing.assert_allclose(ours.mse_path_, peer.mse_path_, rtol=1e-6)
    assert ours.alpha_ == pytest.approx(peer.alpha_)
    assert getattr(ours, "l1_ratio_", None) == getattr(peer, "l1_ratio_", None)


def test_a_sparse_x_chooses_the_same_penalty():
    dense, sparse = (
        estimators.LassoCV(alphas=8).fit(x, AMOUNTS) for x in (X, scipy.sparse.csr_array(X))
    )
    np.testing.assert_allclose(sparse.mse_path_, dense.mse_path_, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (estimators.QuantileRegressor(quantile=1), "quantile must be"),
        (estimators.TweedieRegressor(link="logit"), "link must be"),
        (estimators.TweedieRegressor(power=np.nan), "power must be"),
        (estimators.ElasticNetCV(l1_ratio=0), "list alphas"),
        (estimators.LassoCV(alphas=[1, -1]), "alphas must"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, AMOUNTS)
