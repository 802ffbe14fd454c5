import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, Ridge, enet_path
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

import jaxreg
from jaxreg import losses
from tests.references import K, L, Y


def test_elastic_net_path_agrees_with_scikit_learn(election):
    frame, X = election
    y, alphas = frame["PID"].to_numpy(), np.array([0.01, 3, 0.3])
    found = jaxreg.path(losses.squared, X, y, l1=0.7 * len(y) * alphas, l2=0.3 * len(y) * alphas)
    _, expected, _ = enet_path(X - X.mean(0), y - y.mean(), l1_ratio=0.7, alphas=alphas, tol=1e-14)
    np.testing.assert_allclose(found.coef[[1, 2, 0]], expected.T, atol=1e-9)
    assert len(found.plot().axes[0].lines) == 5


def test_the_automatic_l1_path_starts_where_the_last_coefficient_vanishes():
    found = jaxreg.path(losses.logistic, K, Y, l1="auto")
    assert found.l1[0] == pytest.approx(abs(K[:, 0] @ (Y - 0.5)))
    assert abs(found.coef[0, 0]) < 1e-12 < found.coef[1, 0]


@pytest.mark.parametrize("splitter", [KFold(4), GroupKFold(4)])
def test_held_out_loss_is_scikit_learns(election, splitter):
    frame, X = election
    y, l2 = frame["vote"].to_numpy(), [0.1, 1e4, 10]
    groups = np.arange(len(y)) % 4 if isinstance(splitter, GroupKFold) else None
    found = jaxreg.cross_validate(losses.logistic, X, y, l2=l2, cv=splitter, groups=groups)
    peers = [LogisticRegression(C=1 / value, solver="newton-cholesky", tol=1e-10) for value in l2]
    expected = [
        -cross_val_score(p, X, y, cv=splitter, groups=groups, scoring="neg_log_loss").mean()
        for p in peers
    ]
    np.testing.assert_allclose(found.loss, expected, rtol=1e-7)
    assert found.fit.l2 == l2[np.argmin(expected)]
    np.testing.assert_allclose(
        found.fit.coef, peers[np.argmin(expected)].fit(X, y).coef_[0], rtol=1e-6
    )
    assert found.plot().axes[0].get_xlabel() == "l2"


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("columns", "spread", "form"),
    [(2, 1, np.asarray), (2, 1e7, np.asarray), (30, 1, np.asarray), (2, 1, sp.csr_array)],
)
def test_leave_one_out_equals_refitting(columns, spread, form, intercept):
    generator = np.random.default_rng(0)
    X = (generator.normal(size=(8, columns)) + 3) * np.geomspace(1, spread, columns)
    weights, offset, l2 = (
        np.array([2, 0, 1, 3, 1, 1, 1, 2]),
        generator.normal(size=8),
        [1e-8, 1, 100],
    )

    def left_out(row, value):
        peer = Ridge(value, fit_intercept=intercept, solver="svd")
        peer.fit(X, L - offset, np.where(np.arange(8) == row, 0, weights))
        return 0.5 * (peer.predict(X)[row] + offset[row] - L[row]) ** 2

    expected = [
        np.average([left_out(row, value) for row in range(8)], weights=weights) for value in l2
    ]
    options = {"weights": weights, "offset": offset, "intercept": intercept}
    found = jaxreg.cross_validate(losses.squared, form(X), L, l2=l2, cv="loo", **options)
    np.testing.assert_allclose(found.loss, expected, rtol=1e-6)


def test_a_penalty_that_fails_is_never_chosen():
    with pytest.warns(jaxreg.ConvergenceWarning, match="2 of 4 fits failed"):
        found = jaxreg.cross_validate(losses.logistic, K, K[:, 0] > 3, l2=[0, 5], cv=2)
    assert np.isnan(found.loss[0])
    assert found.fit.l2 == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l2": [1, -1]}, "l2 must be at least 0"),
        ({"l2": [1, 2], "l1": [1, 2, 3]}, "pairs"),
        ({"l2": []}, "1 to 10,000"),
        ({"l2": 1, "cv": 1}, "cv must be"),
        ({"l1": 1, "cv": "loo"}, "takes no l1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.cross_validate(losses.logistic, K, Y, **options)


def test_residuals_are_pearsons():
    fit = jaxreg.fit(losses.poisson, K, L)
    points = fit.plot_residuals().axes[0].collections[0].get_offsets()
    mean = fit.predict(K)
    np.testing.assert_allclose(points[:, 1], np.sort((L - mean) / np.sqrt(mean)))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", [jaxreg.losses.logistic, jaxreg.losses.hinge])
def test_automatic_penalties_run_from_nothing_to_the_free_fit(loss, intercept):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 2))
    y = X[:, 0] + generator.logistic(size=300) > 0
    free = jaxreg.fit(loss, X, y, intercept=intercept).coef
    lasso, ridge = (
        jaxreg.path(loss, X, y, intercept=intercept, **{name: "auto"}) for name in ("l1", "l2")
    )
    assert not lasso.coef[0].any()
    np.testing.assert_allclose([lasso.coef[-1], ridge.coef[-1]], [free, free], atol=0.01)


def test_automatic_l1_with_only_extra_parameters_free():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 2))
    y, loss = 9 * X[:, 0] + generator.normal(size=300), jaxreg.losses.student_t()
    found = jaxreg.path(loss, X, y, intercept=False, l1="auto")
    assert not found.coef[0].any()
    assert jaxreg.fit(loss, X, y, intercept=False, l1=0.99 * found.l1[0]).coef.any()


@pytest.mark.parametrize("optimizer", [None, jaxreg.ProximalNewton()])
def test_a_lasso_on_many_copies_of_one_column(optimizer):
    """Copies share their coefficient at no cost, so the minimum is that of a single one."""
    x, y = np.array([-1.0, 0, 1, 0]), np.array([1.0, 3, 5, 3])
    X = np.repeat(x[:, None], 40, axis=1)
    fit = jaxreg.fit(losses.squared, X, y, l1=1, optimizer=optimizer)
    assert fit.converged
    assert fit.coef.sum() == pytest.approx((x @ y - 1) / (x @ x))
