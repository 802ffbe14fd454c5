"""Residuals, influence, the summary's figures, and separation in part."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxreg

sm = pytest.importorskip("statsmodels.api")
TARGETS = "event", "count", "size", "cost"


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("weight_kind", [None, "counts", "precision"])
@pytest.mark.parametrize("target", TARGETS)
def test_residuals_and_deviance(pair, target, weight_kind):
    fit, peer = pair(target, weight_kind=weight_kind)
    close(fit.residuals("response"), peer.model.endog - peer.mu)
    close(fit.residuals("pearson"), peer.resid_pearson)
    close(fit.residuals("deviance"), peer.resid_deviance)
    close(fit.summary().deviance, peer.deviance)


@pytest.mark.parametrize("weight_kind", [None, "precision"])
@pytest.mark.parametrize("target", TARGETS[:3])
def test_influence(pair, target, weight_kind):
    fit, peer = pair(target, weight_kind=weight_kind)
    found, expected = fit.influence(), peer.model.fit(tol=1e-13).get_influence(observed=False)
    close(found.leverage, expected.hat_matrix_diag)
    close(found.cooks_distance, expected.cooks_distance[0])


def test_influence_of_counted_and_weightless_rows(own, rows):
    frame = rows.assign(w=rows["w"] - 1)
    fit = jaxreg.fit(own.counts, frame, formula="count ~ a", weights="w", weight_kind="counts")
    repeats = np.repeat(frame.index, frame["w"])
    expected = sm.GLM.from_formula("count ~ a", frame.loc[repeats], family=sm.families.Poisson())
    expected = expected.fit(tol=1e-13).get_influence()
    close(fit.influence().cooks_distance[repeats], expected.cooks_distance[0])
    assert not fit.influence().leverage[frame["w"] == 0].any()
    close(fit.residuals(), frame["count"] - fit.predict(frame))


def test_several_classes(own, rows):
    fit = jaxreg.fit(own.choice, rows, formula="kind ~ a")
    peer = sm.MNLogit(rows["kind"], sm.add_constant(rows["a"])).fit(disp=0)
    close(fit.residuals(), peer.model.wendog - peer.predict())
    close([np.sum(fit.residuals("deviance") ** 2), fit.summary().aic], [-2 * peer.llf, peer.aic])
    close(fit.influence().leverage.sum(), 4)
    assert "Coefficients sum to zero over the classes" in str(fit.summary())


def test_residuals_that_have_no_meaning(own, rows):
    bare = jaxreg.fit(own.counts.function, rows, formula="count ~ a")
    close(
        bare.residuals("pearson"),
        jaxreg.fit(own.counts, rows, formula="count ~ a").residuals("pearson"),
    )
    with pytest.raises(ValueError, match="not on the scale of the target's mean"):
        bare.residuals("response")
    with pytest.raises(ValueError, match="kind must be one of"):
        bare.residuals("working")

    @jaxreg.loss(likelihood=True, outputs=2)
    def spread(z, y):
        return z[1] + ((y - z[0]) * jnp.exp(-z[1])) ** 2 / 2

    fit = jaxreg.fit(spread, rows, formula="size ~ a")
    assert fit.summary().deviance is None
    with pytest.raises(ValueError, match="can fall without end"):
        fit.residuals("deviance")


@pytest.mark.parametrize("formula", ["size ~ a + g", "size ~ 0 + a"])
def test_r_squared(own, rows, formula):
    summary = jaxreg.fit(own.normal, rows, formula=formula, weights="w").summary()
    close(summary.r_squared, sm.WLS.from_formula(formula, rows, weights=rows["w"]).fit().rsquared)


def test_a_likelihood_without_its_constant_is_marked(pair):
    for target in TARGETS[:3]:
        (small, less), (large, more) = pair(target, "a"), pair(target)
        if target == "size":
            less, more = (sm.OLS(peer.model.endog, peer.model.exog).fit() for peer in (less, more))
        close(small.summary().aic - large.summary().aic, less.aic - more.aic)
        assert ("lacks a constant" in str(large.summary())) == (target != "count")


def test_overdispersion(pair, rows):
    assert "Overdispersion" not in str(pair("count")[0].summary())
    fit, peer = pair("count", frame=rows.assign(count=3 * rows["count"]))
    assert f"vary {peer.pearson_chi2 / peer.df_resid:.1f} times" in str(fit.summary())
    assert "losses.negative_binomial" in str(fit.summary())


def test_thresholds(own, rows):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    fit = jaxreg.fit(own.grade, rows, formula="kind ~ a")
    model = OrderedModel(rows["kind"], rows[["a"]], distr="probit")
    peer = model.fit(method="newton", disp=0)
    slopes = np.array([[0, 1, 0], [0, 1, np.exp(peer.params.iloc[2])]])
    found = fit.summary().thresholds
    close(found.estimate, model.transform_threshold_params(peer.params.values)[1:3])
    close(found.std_error**2, np.diagonal(slopes @ peer.cov_params().values @ slopes.T))
    assert "threshold 1 | 2" in str(fit.summary())
    effects = fit.marginal_effects().estimate
    close(
        effects[0],
        -peer.params.iloc[0]
        * stats.norm.pdf(found.estimate[0] - peer.params.iloc[0] * rows["a"]).mean(),
    )


def test_many_levels_fold_and_no_p_is_zero(own, rows):
    frame = rows.assign(size=rows["size"] + 1e3 * rows["a"])
    summary = jaxreg.fit(own.normal, frame, formula="size ~ a + C(site)").summary()
    table = sm.stats.anova_lm(sm.OLS.from_formula("size ~ a + C(site)", frame).fit(), typ=2)
    assert f"19 coefficients; joint test: F(19, 219) = {table['F']['C(site)']:.2f}" in str(summary)
    assert "C(site)[3]" not in str(summary) + summary._repr_html_()
    assert "C(site)[3]" in summary.to_frame().index
    assert "<1e-300" in str(summary)


@pytest.mark.parametrize("rare", ["a", "z"], ids=["the reference", "another level"])
@pytest.mark.parametrize("target", ["event", "count"])
def test_separation_in_part(pair, rows, target, rare, tmp_path):
    frame = rows.copy()
    frame.loc[:2, ["g", target]] = rare, 0
    loss, peer = (found := pair(target, frame=frame[3:]))[0].loss, found[1]
    formula = f"{target} ~ a + b + g" + " + offset(log(time))" * (target == "count")
    with pytest.warns(jaxreg.ConvergenceWarning, match="separate"):
        fit = jaxreg.fit(loss, frame, formula=formula)
    assert fit.status == jaxreg.Status.NO_FINITE_MINIMUM
    table = fit.summary().to_frame()
    close([fit.coef[:2], table["std_error"][:2]], [peer.params[-2:], peer.bse[-2:]])
    lost = ["g[z]"] if rare == "z" else ["g[p]", "g[q]", "g[r]", "intercept"]
    assert table.index[table["estimate"].isna()].tolist() == lost
    assert f"No finite estimate: {', '.join(lost)}." in fit.summary().notes
    close(fit.summary("sandwich").std_error[:2], found[0].summary("sandwich").std_error[:2])
    effects, expected = fit.marginal_effects(), found[0].marginal_effects()
    close(effects.std_error[:2], expected.std_error[:2] * 237 / 240)
    assert np.isnan(effects.std_error[-1])
    close(fit.summary(intervals="profile").lower[0], found[0].summary(intervals="profile").lower[0])
    fit.save(tmp_path / "model")
    assert str(jaxreg.load(tmp_path / "model").summary()) == str(fit.summary())


def test_a_level_that_lacks_one_class(own, rows):
    frame = rows[(rows["g"] != "r") | (rows["kind"] != 2)]
    with pytest.warns(jaxreg.ConvergenceWarning):
        fit = jaxreg.fit(own.choice, frame, formula="kind ~ a + g")
    X = np.c_[frame["a"], frame["g"] == "q", frame["g"] == "r"]
    peer = sm.MNLogit(frame["kind"], np.c_[X, np.ones(len(X))]).fit(
        method="bfgs", gtol=1e-11, maxiter=500, disp=0
    )
    gap = fit.estimate(lambda p: p["1: a"] - p["0: a"])
    close([gap.estimate[0], gap.std_error[0]], [peer.params.values[0, 0], peer.bse.values[0, 0]])
    assert "No finite estimate: 0: g[r], 1: g[r], 2: g[r]." in fit.summary().notes


def test_deviance_of_a_cross_entropy_that_overflows_far_out():
    def textbook(z, y):
        return -y * jnp.log(jax.nn.sigmoid(z)) - (1 - y) * jnp.log(1 - jax.nn.sigmoid(z))

    for seed in range(10):
        random = np.random.default_rng(seed)
        X = random.standard_normal((200, 3))
        y = 1.0 * (random.random(200) < 1 / (1 + np.exp(-2 * X[:, 0])))
        fit = jaxreg.fit(textbook, X, y)
        assert np.sum(fit.residuals("deviance") ** 2) == pytest.approx(2 * fit.value)
