"""Functions of the parameters: estimates, intervals on predictions and marginal effects."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit, softmax

import jaxreg

sm = pytest.importorskip("statsmodels.api")
TARGETS = "event", "count", "size", "cost"


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)


def by_differences(function, params, covariance):
    """A function of the flat parameters, and its standard errors."""
    steps = 1e-4 * np.eye(len(params))
    slopes = np.array([(function(params + h) - function(params - h)) / 2e-4 for h in steps])
    return function(params), np.sqrt(np.einsum("i...,ij,j...->...", slopes, covariance, slopes))


def test_estimate_of_a_ratio_and_a_contrast(pair):
    fit, peer = pair("size")
    found = fit.estimate(lambda p: {"ratio": p["a"] / p["b"], "gap": p["g[q]"] - p["g[r]"]})
    ratio = by_differences(lambda p: p[3] / p[4], peer.params.values, peer.cov_params().values)
    gap = peer.t_test("g[T.q] - g[T.r] = 0")
    assert found.names == ["ratio", "gap"]
    close([found.estimate[0], found.std_error[0]], ratio)
    close([found.lower[1], found.upper[1], found.p_value[1]], [*gap.conf_int()[0], gap.pvalue])


def test_odds_ratios(pair):
    fit, peer = pair("event", "a + b")
    ratios = fit.summary(level=0.9).exponentiated()
    close(np.c_[ratios.lower, ratios.upper], np.exp(peer.conf_int(0.1).values[[1, 2, 0]]))
    close(ratios.std_error[0], fit.estimate(lambda p: jnp.exp(p["a"])).std_error)


@pytest.mark.parametrize("weight_kind", [None, "precision"])
@pytest.mark.parametrize("target", TARGETS)
def test_intervals_on_predictions(pair, rows, target, weight_kind):
    fit, peer = pair(target, "a * g + np.log(b)", weight_kind)
    exposure = {"exposure": rows["time"][:9]} if target == "count" else {}
    linear = peer.get_prediction(rows[:9], which="linear", **exposure)
    critical = stats.t.ppf(0.95, peer.df_resid if fit.loss.dispersion else np.inf)
    ends = [linear.predicted + side * critical * linear.se for side in (-1, 1)]
    close(fit.predict_interval(rows[:9], 0.9), peer.family.link.inverse(np.array(ends)))


def test_clusters_reach_every_figure(own, rows):
    fit = jaxreg.fit(own.bernoulli, rows, formula="event ~ a + b", clusters="site")
    options = {"cov_type": "cluster", "cov_kwds": {"groups": rows["site"]}, "disp": 0}
    peer = sm.Logit.from_formula("event ~ a + b", rows).fit(**options)
    close(fit.marginal_effects().std_error, peer.get_margeff().margeff_se)
    linear = peer.get_prediction(rows[:3], which="linear")
    upper = expit(linear.predicted + stats.t.ppf(0.975, 19) * linear.se)
    close(fit.predict_interval(rows[:3])[1], upper)
    expected = peer.wald_test("a = 0, b = 0", scalar=True).statistic / 2
    close(dataclasses.astuple(fit.test(["a", "b"])), [expected, 2, stats.f.sf(expected, 2, 19), 19])


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array, jaxreg.shard])
def test_marginal_effects_of_columns(own, rows, store):
    X = rows[["a", "b"]].to_numpy()
    fit = jaxreg.fit(own.bernoulli, store(X), rows["event"].to_numpy())
    expected = sm.Logit(rows["event"], sm.add_constant(X)).fit(disp=0).get_margeff()
    found = fit.marginal_effects()
    close([found.estimate, found.std_error], [expected.margeff, expected.margeff_se])
    close(np.c_[found.lower, found.upper], expected.conf_int())
    lower, upper = fit.predict_interval(store(X))
    close((logit(lower) + logit(upper)) / 2, fit.linear_predictor(X))


def test_several_classes(own, rows):
    X = rows[["a", "b"]].to_numpy()
    fit = jaxreg.fit(own.choice, X, rows["kind"])
    peer = sm.MNLogit(rows["kind"], sm.add_constant(X)).fit(disp=0)
    found, expected = fit.marginal_effects(), peer.get_margeff()
    assert found.names[:3] == ["0: x0", "0: x1", "1: x0"]
    close(
        [found.estimate, found.std_error],
        [expected.margeff.T.ravel(), expected.margeff_se.T.ravel()],
    )

    def log_odds(p):
        return logit(softmax(sm.add_constant(X)[:4] @ np.c_[np.zeros(3), p.reshape(2, 3).T], 1))

    centre, errors = by_differences(
        log_odds, peer.params.values.T.ravel(), peer.cov_params().values
    )
    close(fit.predict_interval(X[:4])[0], expit(centre - stats.norm.ppf(0.975) * errors))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "terms",
    [
        "a * g + log(b) + a:b + offset(log(b * time))",
        "poly(a, 2) + bs(b, df=4) + C(g, Sum)",
        "a + b + I(g == 'q') + I(g == 'r'):a",
    ],
)
def test_marginal_effects_through_a_formula(own, rows, terms, weights):
    fit = jaxreg.fit(own.counts, rows, formula=f"count ~ {terms}", weights=weights)
    low, high = rows["b"].min(), rows["b"].max()

    def effects(p):
        moved = dataclasses.replace(fit, coef=p[:-1], intercept=p[-1])

        def at(**columns):
            return moved.predict(rows.assign(**columns))

        down, up = (rows["b"] - 1e-5).clip(low, high), (rows["b"] + 1e-5).clip(low, high)
        slopes = (at(a=rows["a"] + 1e-5) - at(a=rows["a"] - 1e-5)) / 2e-5
        each = (
            slopes,
            (at(b=up) - at(b=down)) / (up - down),
            at(g="q") - at(g="p"),
            at(g="r") - at(g="p"),
        )
        return np.average(each, axis=1, weights=weights and rows[weights])

    found = fit.marginal_effects()
    assert found.names == ["a", "b", "g[q]", "g[r]"]
    close([found.estimate, found.std_error], by_differences(effects, fit.params, fit.covariance()))


def test_a_step_has_no_slope_and_dropped_rows_do_not_count(own, rows):
    gappy = rows.assign(a=rows["a"].where(rows.index % 7 > 0))
    formula = "event ~ I(a**2) + I(w > 2)"
    found = jaxreg.fit(own.bernoulli, gappy, formula=formula, missing="drop").marginal_effects()
    expected = jaxreg.fit(own.bernoulli, gappy.dropna(), formula=formula).marginal_effects()
    close(found.estimate, [expected.estimate[0], np.nan])
    assert "Has no slope here: w." in found.notes


def test_a_category_of_many_levels_in_a_sparse_matrix(own, rows):
    frame = rows.assign(site=np.arange(len(rows)) % 120)
    fit = jaxreg.fit(own.normal, frame, formula="size ~ a + C(site)")
    found, summary = fit.marginal_effects(), fit.summary()
    close([found.estimate, found.std_error], [summary.estimate[:-1], summary.std_error[:-1]])


def test_a_nonlinear_model(own, rows):
    def curve(p, x):
        return p[0] * jnp.exp(p[1] * x[0]) + p[2] * jnp.log(x[1])

    X = rows[["a", "b"]].to_numpy()
    fit = jaxreg.fit(own.counts, X, rows["count"], model=curve, init=np.array([1, 0.1, 0]))

    def mean(p):
        return np.exp(p[0] * np.exp(p[1] * X[:, 0]) + p[2] * np.log(X[:, 1]))

    def effects(p):
        return np.mean(mean(p) * [p[0] * p[1] * np.exp(p[1] * X[:, 0]), p[2] / X[:, 1]], axis=1)

    found, known = fit.marginal_effects(), (fit.params, fit.covariance())
    close([found.estimate, found.std_error], by_differences(effects, *known))
    z, errors = by_differences(lambda p: np.log(mean(p)), *known)
    close(fit.predict_interval(X)[1], np.exp(z + stats.norm.ppf(0.975) * errors))


def test_several_targets_and_a_falling_mean(own, rows):
    X, both = rows[["a", "b"]], rows[["size", "cost"]].to_numpy()
    fit = jaxreg.fit(own.normal, X, both, outputs=2)
    peer = sm.OLS(both[:, 1], sm.add_constant(X)).fit()
    close(np.array(fit.predict_interval(X))[..., 1].T, peer.get_prediction().conf_int())
    close(fit.marginal_effects().std_error[2:], peer.bse[1:])
    mirrored = jaxreg.loss(own.normal.function, likelihood=True, dispersion=True, mean=jnp.negative)
    lower, upper = jaxreg.fit(mirrored, X, both[:, 1]).predict_interval(X)
    close(np.c_[-upper, -lower], peer.get_prediction().conf_int())


def test_after_load(pair, rows, tmp_path):
    fit, small = pair("count")[0], pair("count", "a")[0]
    fit.save(tmp_path / "large"), small.save(tmp_path / "small")
    bare, loaded = jaxreg.load(tmp_path / "large"), jaxreg.load(tmp_path / "large", loss=fit.loss)
    close(loaded.predict_interval(rows, kind="HC3"), fit.predict_interval(rows, kind="HC3"))
    assert str(bare.estimate(lambda p: p["a"] ** 2)) == str(fit.estimate(lambda p: p["a"] ** 2))
    assert bare.test("g") == fit.test("g")
    ratio = jaxreg.likelihood_ratio(jaxreg.load(tmp_path / "small"), bare)
    assert ratio == jaxreg.likelihood_ratio(small, fit)
    with pytest.raises(ValueError, match="needs your own loss"):
        bare.predict_interval(rows)
    profile = lambda: loaded.summary(intervals="profile")  # noqa: E731
    for request in loaded.marginal_effects, loaded.residuals, loaded.influence, profile:
        with pytest.raises(ValueError, match="needs the training data"):
            request()


def test_a_new_size_of_x_compiles_nothing(own, compilations):
    def work(count, columns):
        random = np.random.default_rng(count)
        X, y = random.normal(size=(count, columns)), random.poisson(2, count)
        small, fit = jaxreg.fit(own.counts, X[:, :1], y), jaxreg.fit(own.counts, X, y)
        fit.marginal_effects(), fit.predict_interval(X), fit.influence(), fit.test("x0")
        [fit.residuals(kind) for kind in ("response", "pearson", "deviance")]
        fit.summary(intervals="profile"), jaxreg.likelihood_ratio(small, fit)

    work(100, 2)
    with compilations() as compiled:
        work(17_001, 3)
    assert compiled == []


def test_mistakes(pair, rows):
    fit = pair("event")[0]
    with pytest.raises(ValueError, match=r"no parameter 'g\[Q\]'; did you mean 'g\["):
        fit.estimate(lambda p: p["g[Q]"])
    with pytest.raises(TypeError, match=r"jax\.numpy"):
        fit.estimate(lambda p: np.exp(p["a"]))
    with pytest.raises(ValueError, match="level"):
        fit.predict_interval(rows, level=95)
    with pytest.raises(TypeError, match="did you mean 'clusters'"):
        fit.marginal_effects(cluster="site")
    with pytest.raises(TypeError, match=r"fit\(\) has no option 'weight'; did you mean 'weights'"):
        jaxreg.fit(fit.loss, rows, formula="event ~ a", weight="w")
    with pytest.raises(ValueError, match="l1 chose"):
        jaxreg.fit(fit.loss, rows, formula="event ~ a", l1=1).marginal_effects()


@pytest.mark.parametrize("kind", ["model", "HC3"])
def test_dependent_columns_leave_some_figures_sound(own, rows, kind, tmp_path):
    frame = rows.assign(twice=2e3 * rows["a"] + 1, size=1e9 * rows["size"])
    jaxreg.fit(own.normal, frame, formula="size ~ a + twice + b").save(tmp_path / "model")
    fit = jaxreg.load(tmp_path / "model")
    peer = sm.OLS.from_formula("size ~ a + b", frame).fit(
        use_t=True, cov_type=kind.replace("model", "nonrobust")
    )
    close(np.transpose(fit.predict_interval(frame, kind=kind)), peer.get_prediction().conf_int())
    assert np.isnan(fit.predict_interval(frame.assign(twice=0), kind=kind)).all()
    found = fit.estimate(lambda p: {"a": p["a"], "both": p["a"] + 2e3 * p["twice"]}, kind)
    close(found.std_error, [np.nan, peer.bse["a"]])
    assert np.isnan(fit.covariance(kind).diagonal()).tolist() == [True, True, False, True]


@given(power=st.integers(-6, 6), shift=st.sampled_from([0, 1e2, 1e4, 1e9]))
def test_units_change_no_answer(own, rows, power, shift):
    X, y = rows[["a", "b"]].to_numpy(), rows["event"]
    moved = (X + np.array([shift, 0])) * [10.0**power, 1]
    fit, other = (jaxreg.fit(own.bernoulli, columns, y) for columns in (X, moved))
    if shift == 1e9:  # the covariance has no digits left for it
        assert np.isnan(other.predict_interval(moved)).all()
    else:
        close(other.predict_interval(moved), fit.predict_interval(X))
        close(other.marginal_effects().statistic, fit.marginal_effects().statistic)


@pytest.mark.parametrize("loss", [jaxreg.losses.quantile(0.5), jaxreg.losses.huber(0.05)])
def test_a_dependent_column_changes_no_smoothed_interval(loss):
    random = np.random.default_rng(0)
    X = random.normal(size=(301, 3))
    y, wider = X[:, 0] + random.normal(size=301), np.c_[X, X[:, 0] + X[:, 1]]
    fit = jaxreg.fit(loss, wider, y)
    expected = jaxreg.fit(loss, X, y).predict_interval(X[:5], kind="smoothed")
    np.testing.assert_allclose(fit.predict_interval(wider[:5], kind="smoothed"), expected, 1e-5)
    assert np.isnan(fit.predict_interval([[1.0, 0, 0, 0]], kind="smoothed")).all()
    assert np.isnan(fit.covariance("smoothed").diagonal()).tolist() == [1, 1, 0, 1, 0]
