"""y as a dict: censored times and binomial counts."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize

import jaxreg

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 2))
LIFE = np.exp(X @ [0.5, -0.3]) * rng.weibull(1.5, 120)
Y = {"time": np.minimum(LIFE, 1.5), "event": LIFE < 1.5}


def exponential(z, y):
    return y["time"] * jnp.exp(z) - y["event"] * z


@jaxreg.loss(
    domain=lambda y: y["time"] > 0,
    targets="positive times",
    extra=lambda y: {"log_shape": -np.log(np.log(y["time"]).std())},
    likelihood=True,
)
def weibull(z, y, extra):
    u = jnp.exp(extra["log_shape"]) * (jnp.log(y["time"]) - z)
    return jnp.exp(u) - y["event"] * (u + extra["log_shape"])


def test_censored_exponential_is_poisson_regression_with_exposure():
    family = sm.families.Poisson()
    design = sm.add_constant(X, prepend=False)
    peer = sm.GLM(1.0 * Y["event"], design, family, exposure=Y["time"]).fit(tol=1e-13)
    fit = jaxreg.fit(exponential, X, Y)
    np.testing.assert_allclose(fit.params, peer.params, rtol=1e-7)
    np.testing.assert_allclose(fit.covariance("model"), peer.cov_params(), rtol=1e-5)
    errors = np.sqrt(fit.covariance("bootstrap").diagonal())
    np.testing.assert_allclose(errors, peer.bse, rtol=0.45)
    assert "x0" in str(fit.summary())


def test_extra_and_domain_get_the_dict():
    def by_hand(p):
        u = np.exp(p[3]) * (np.log(Y["time"]) - X @ p[:2] - p[2])
        return np.sum(np.exp(u) - Y["event"] * (u + p[3]))

    fit = jaxreg.fit(weibull, X, Y)
    np.testing.assert_allclose(fit.params, optimize.minimize(by_hand, np.zeros(4)).x, atol=1e-5)
    assert np.isfinite(fit.covariance()).all()
    with pytest.raises(ValueError, match=r"positive times, but row 0 has .*'time': -1"):
        jaxreg.fit(weibull, X, Y | {"time": -np.ones(120)})


def test_named_columns_are_no_features_and_missing_rows_are_dropped(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "t": Y["time"], "b": X[:, 1], "d": Y["event"]})
    names = {"time": "t", "event": "d"}
    frame[1:].to_parquet(tmp_path / "rows.parquet", index=False)
    frame.loc[0, "t"] = np.nan
    with pytest.raises(ValueError, match=r"y\['time'\] \(column 't'\) has a missing value"):
        jaxreg.fit(exponential, frame, names)
    expected = jaxreg.fit(exponential, X[1:], {key: value[1:] for key, value in Y.items()})
    for fit in (
        jaxreg.fit(exponential, frame, names, missing="drop"),
        jaxreg.fit(exponential, frame, names, formula="~ .", missing="drop"),
        jaxreg.fit(exponential, tmp_path / "rows.parquet", names),
    ):
        assert fit.columns == ("a", "b")
        np.testing.assert_allclose(fit.params, expected.params, rtol=1e-7)


def test_paths_folds_and_jit_agree_with_the_same_model_as_a_table():
    table = np.column_stack([Y["time"], Y["event"]])

    def by_position(z, y):
        return y[0] * jnp.exp(z) - y[1] * z

    for run, field in (jaxreg.path, "params"), (jaxreg.cross_validate, "loss"):
        ours, theirs = (
            run(*model, l2=[1, 9]) for model in ((exponential, X, Y), (by_position, X, table))
        )
        np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field), rtol=1e-9)
    traced = jax.jit(lambda y: jaxreg.Problem(exponential, X, y).value(jnp.zeros(3)))(Y)
    np.testing.assert_allclose(traced, Y["time"].sum(), rtol=1e-5)


def test_fit_each_takes_a_dict_of_tables():
    tables = {key: np.array([value, value[::-1]]) for key, value in Y.items()}
    reversed_rows = jaxreg.fit(exponential, X[::-1], Y)
    fits = jaxreg.fit_each(exponential, X, tables)
    np.testing.assert_allclose(fits.params[1], reversed_rows.params, rtol=1e-6)


def test_a_value_may_be_a_vector_or_an_index():
    classes = (X[:, 0] + rng.normal(size=120) > 0).astype(int)

    def softmax(z, y):
        return jax.nn.logsumexp(z + y["shift"]) - z[y["class"]]

    fit = jaxreg.fit(softmax, X, {"class": classes, "shift": np.zeros((120, 2))}, outputs=2)
    expected = sm.Logit(classes, sm.add_constant(X)).fit(disp=0).params[1:]
    np.testing.assert_allclose(fit.coef[1] - fit.coef[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ({}, "one key or more"),
        (Y | {"event": Y["event"][1:]}, "an entry for each row"),
        (Y | {"time": np.full(120, np.nan)}, r"y\['time'\] has NaN at row 0"),
        (Y | {"time": "t"}, "needs X to be a data frame"),
    ],
)
def test_bad_dicts_are_refused(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxreg.fit(exponential, X, y)
