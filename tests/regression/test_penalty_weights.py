"""`penalty_weights` and `standardize`, against glum and the conditions for a minimum."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import jaxreg
from jaxreg import losses

rng = np.random.default_rng(1)
X = rng.normal(size=(200, 5)) * [1, 10, 0.1, 3, 1] + [0, 100, 0, -5, 1]
SIGNAL = (X - X.mean(axis=0)) / X.std(axis=0) @ [1, -1, 0.5, 0, 0]
Y, LABELS = SIGNAL + rng.normal(size=200), 1.0 * (SIGNAL + rng.logistic(size=200) > 0)
FACTORS, WEIGHTS = np.array([0, 1, 2, 0.5, 3]), rng.uniform(0.5, 2, 200)


def ridge(X, y, penalties):
    design = np.column_stack([X, np.ones(len(X))])
    stacked = np.vstack([design, np.diag(np.sqrt([*penalties, 0]))])
    return np.linalg.lstsq(stacked, np.append(y, np.zeros(design.shape[1])))[0]


@pytest.mark.parametrize("standardize", [False, True])
def test_agrees_with_glum(standardize):
    peer = pytest.importorskip("glum").GeneralizedLinearRegressor(
        family="binomial", alpha=10 / WEIGHTS.sum(), l1_ratio=0.6, P1=FACTORS, P2=FACTORS,
        scale_predictors=standardize, gradient_tol=1e-11,
    ).fit(X, LABELS, WEIGHTS)  # fmt: skip
    options = {"penalty_weights": FACTORS, "standardize": standardize, "weights": WEIGHTS}
    fit = jaxreg.fit(losses.logistic, X, LABELS, l1=6, l2=4, **options)
    np.testing.assert_allclose(fit.params, [*peer.coef_, peer.intercept_], rtol=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, jaxreg.stream, jaxreg.shard])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_storage_standardises_alike(store, intercept):
    design = np.column_stack([X, np.ones(200)])[:, : 5 + intercept]
    penalties = np.append(30 * FACTORS * X.var(axis=0), [0] * intercept)
    expected = np.linalg.solve(design.T @ design + np.diag(penalties), design.T @ Y)
    options = {"penalty_weights": FACTORS, "standardize": True, "intercept": intercept}
    fit = jaxreg.fit(losses.squared, store(X), Y, l2=30, **options)
    np.testing.assert_allclose(fit.params, expected, rtol=1e-8)


def test_named_optimizers_paths_and_jit_take_the_same_penalty():
    options = {"penalty_weights": FACTORS, "standardize": True}
    l2 = np.geomspace(1, 100, 16)
    expected = np.array([ridge(X, Y, value * FACTORS * X.var(axis=0)) for value in l2])
    found = jaxreg.path(losses.squared, X, Y, l2=l2, **options)
    np.testing.assert_allclose(found.params, expected, rtol=1e-6)
    fit = jaxreg.fit(losses.squared, X, Y, l2=1, optimizer=jaxreg.Newton(), **options)
    np.testing.assert_allclose(fit.params, expected[0], rtol=1e-6)
    value = jax.jit(
        lambda X: jaxreg.Problem(losses.squared, X, Y, l2=1, **options).value(fit.params)
    )
    np.testing.assert_allclose(value(X), fit.value, rtol=1e-4)


def test_wide_ridge_and_a_working_set_keep_free_columns_free():
    wide = rng.normal(size=(40, 300)) * rng.uniform(0.1, 10, 300)
    y, factors = Y[:40], np.append(rng.uniform(0.5, 2, 298), [0, 0])
    options = {"penalty_weights": factors, "standardize": True}
    fit = jaxreg.fit(losses.squared, wide, y, l2=5, **options)
    np.testing.assert_allclose(
        fit.params, ridge(wide, y, 5 * factors * wide.var(axis=0)), rtol=1e-6
    )
    fit = jaxreg.fit(losses.squared, wide, y, l1=8, **options)
    pulls, limits = wide.T @ (y - fit.predict(wide)), 8 * factors * wide.std(axis=0)
    active = fit.coef != 0
    assert active[-2:].all()
    assert np.all(abs(pulls[~active]) <= limits[~active])
    np.testing.assert_allclose(pulls[active], (limits * np.sign(fit.coef))[active], atol=1e-6)


def test_an_automatic_grid_starts_where_only_free_columns_are_left():
    options = {"penalty_weights": FACTORS, "standardize": True}
    found = jaxreg.path(losses.logistic, X, LABELS, l1="auto", **options)
    assert np.flatnonzero(found.coef[0]).tolist() == [0]
    just_below = jaxreg.fit(losses.logistic, X, LABELS, l1=0.999 * found.l1[0], **options)
    assert np.count_nonzero(just_below.coef) == 2


def test_standardised_validation_does_not_depend_on_units():
    first, second = (
        jaxreg.cross_validate(losses.logistic, X * units, LABELS, standardize=True)
        for units in (1, [1e3, 1, 1e-4, 7, 1])
    )
    np.testing.assert_allclose(first.l2, second.l2, rtol=1e-6)
    np.testing.assert_allclose(first.loss, second.loss, rtol=1e-6)


@pytest.mark.parametrize("penalty", [{"l2": 3}, {"l1": 3}])
def test_dependent_free_columns_share_their_coefficient(penalty):
    doubled = np.column_stack([X, X[:, 0], X[:, 4]])
    once = jaxreg.fit(
        losses.logistic, doubled[:, 1:], LABELS, penalty_weights=[1, 1, 1, 1, 0, 2], **penalty
    )
    fit = jaxreg.fit(
        losses.logistic, doubled, LABELS, penalty_weights=[0, 1, 1, 1, 1, 0, 2], **penalty
    )
    assert fit.converged
    np.testing.assert_allclose(fit.coef[[0, 5]], once.coef[4] / 2, rtol=1e-6)


def test_several_outputs_with_a_free_column():
    classes = np.digitize(Y, [-1, 1])
    fit = jaxreg.fit(losses.multinomial, X, classes, l2=5, penalty_weights=FACTORS)
    misses = np.eye(3)[classes] - special.softmax(fit.linear_predictor(X), axis=1)
    np.testing.assert_allclose(misses.T @ X, 5 * FACTORS * fit.coef, atol=1e-5)
    assert abs(fit.coef[:, 0].sum()) < 1e-9
    assert np.isfinite(fit.covariance()).all()


def test_covariance_and_freedom_are_those_of_the_weighted_ridge():
    design = np.column_stack([X, np.ones(200)])
    inverse = np.linalg.inv(design.T @ design + np.diag([*(40 * FACTORS), 0]))
    fit = jaxreg.fit(losses.squared, X, Y, l2=40, penalty_weights=FACTORS)
    freedom = 200 - np.trace(design @ inverse @ design.T)
    variance = np.sum((Y - fit.predict(X)) ** 2) / freedom
    np.testing.assert_allclose(fit.covariance("model"), variance * inverse, rtol=1e-6)


def test_a_term_stands_for_its_columns():
    frame = pd.DataFrame({"x": X[:, 0], "g": rng.choice(list("abc"), 200), "y": Y})
    options = {"formula": "y ~ x * C(g)", "l2": 20}
    named = {"C(g)[c]": 5, "g": 0, "x:C(g)": 2}
    fit = jaxreg.fit(losses.squared, frame, penalty_weights=named, **options)
    expected = jaxreg.fit(losses.squared, frame, penalty_weights=[1, 0, 5, 2, 2], **options)
    np.testing.assert_array_equal(fit.params, expected.params)
    with pytest.raises(ValueError, match="names 'z', which is no column or term"):
        jaxreg.fit(losses.squared, frame, penalty_weights={"z": 0}, **options)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 2], "5 numbers"), ([1, 1, 1, 1, -1], "negative"), ({0: np.nan}, r"penalty_weights\[0\]")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.Problem(losses.squared, X, Y, penalty_weights=weights)


@pytest.mark.parametrize("name", ["Problem", "path", "cross_validate", "fit_each"])
def test_a_mistyped_option_names_the_function_and_the_nearest(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) .* did you mean 'standardize'"):
        getattr(jaxreg, name)(losses.squared, X, Y, standardise=True)


def test_a_free_column_can_still_separate():
    marked = np.column_stack([X, LABELS * (np.arange(200) < 20)])
    with pytest.warns(jaxreg.ConvergenceWarning, match="column 5 separates"):
        jaxreg.fit(losses.logistic, marked, LABELS, l2=1, penalty_weights={5: 0})


def test_a_nonlinear_model_weighs_its_parameters_by_name():
    def line(params, x):
        return params["slope"] * x + params["level"]

    options = {"model": line, "init": {"slope": 0, "level": 0}, "penalty_weights": {"level": 0}}
    fit = jaxreg.fit(losses.squared, X[:, 0], Y, l2=50, **options)
    expected = ridge(X[:, :1], Y, [50])
    np.testing.assert_allclose([fit.params["slope"], fit.params["level"]], expected, rtol=1e-6)
