"""Wald's and likelihood-ratio tests, and profile intervals."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import jaxreg

sm = pytest.importorskip("statsmodels.api")


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("target", ["event", "count", "size"])
def test_a_term_stands_for_its_columns(pair, target):
    fit, peer = pair(target, "a * g + b")
    for names, restrictions in [
        ("g", "g[T.q] = 0, g[T.r] = 0"),
        (["a:g", "b"], "a:g[T.q] = 0, a:g[T.r] = 0, b = 0"),
    ]:
        found, expected = fit.test(names), peer.wald_test(restrictions, scalar=True)
        close([found.statistic, found.p_value], [expected.statistic, expected.pvalue])
        assert found.freedom == restrictions.count("=")


def test_a_term_may_be_spelled_as_in_the_formula(pair):
    fit, peer = pair("count", "a * b + I(a**2)")
    close(fit.test("I(a**2)").p_value, peer.pvalues["I(a ** 2)"])
    close(fit.test("b:a").p_value, peer.pvalues["a:b"])


def test_classes_have_one_restriction_fewer(own, rows):
    small, fit = (jaxreg.fit(own.choice, rows, formula=f"kind ~ {t}") for t in ("1", "a"))
    peer = sm.MNLogit(rows["kind"], sm.add_constant(rows["a"])).fit(disp=0)
    slopes, covariance = peer.params.values[1], peer.cov_params().values[1::2, 1::2]
    close(fit.test("a").statistic, slopes @ np.linalg.solve(covariance, slopes))
    ratio = jaxreg.likelihood_ratio(small, fit)
    close([ratio.statistic, ratio.p_value], [peer.llr, peer.llr_pvalue])
    assert fit.test("a").freedom == ratio.freedom == 2


@pytest.mark.parametrize("weight_kind", [None, "counts", "precision"])
@pytest.mark.parametrize("target", ["event", "count", "size", "cost"])
def test_likelihood_ratio(pair, rows, target, weight_kind):
    (small, less), (large, more) = (pair(target, t, weight_kind) for t in ("a", "a + I(a**2) + g"))
    expected = (less.deviance - more.deviance) / more.scale
    if target == "size":
        count = rows["w"].sum() if weight_kind == "counts" else len(rows)
        expected = count * np.log(less.deviance / more.deviance)
    found = jaxreg.likelihood_ratio(small, large)
    close(
        [found.statistic, found.freedom, found.p_value], [expected, 3, stats.chi2.sf(expected, 3)]
    )


def test_senseless_ratios_are_refused(own, rows):
    def fit(terms, frame=rows, loss=own.bernoulli, **options):
        return jaxreg.fit(loss, frame, formula=f"event ~ {terms}", **options)

    for large, reason in [
        (fit("a + b", rows[1:]), "different rows: 240 and 239"),
        (fit("a + b", rows[::-1]), "targets or weights differ"),
        (fit("a + b", weights="w"), "targets or weights differ"),
        (fit("a + g"), "not nested"),
        (fit("a"), "fewer parameters"),
        (fit("a + b", l2=1), "unpenalised"),
        (fit("a + b", clusters="site"), "not clusters"),
        (fit("a + b", weights="w", weight_kind="sampling"), "sampling weights"),
        (fit("a + b", loss=own.counts), "different losses"),
        (fit("a + b", loss=own.bernoulli.function), "declared a likelihood"),
    ]:
        with pytest.raises(ValueError, match=reason):
            jaxreg.likelihood_ratio(fit("b"), large)


def test_senseless_wald_tests_are_refused(own, rows):
    fit = jaxreg.fit(own.normal, rows, formula="size ~ a + I(2 * a) + C(site)")
    for names, options, reason in [
        ("a", {}, "no standard error for a"),
        ("sight", {}, "no parameter 'sight'"),
        ([], {}, "empty"),
        ("site", {"clusters": "g"}, "too few clusters"),
    ]:
        with pytest.raises(ValueError, match=reason):
            fit.test(names, **options)


@pytest.mark.parametrize("target", ["event", "count", "cost"])
def test_profile_intervals_against_refits(pair, target):
    fit, peer = pair(target, "a + b", "precision")
    model, summary = peer.model, fit.summary(intervals="profile", level=0.9)
    critical = stats.t.ppf(0.95, peer.df_resid if fit.loss.dispersion else np.inf)
    for ours, theirs in (0, 1), (2, 0):
        for end in summary.lower[ours], summary.upper[ours]:
            offset = end * model.exog[:, theirs] + model._offset_exposure
            others = np.delete(model.exog, theirs, axis=1)
            refit = sm.GLM(model.endog, others, model.family, offset, var_weights=model.var_weights)
            close((refit.fit(tol=1e-13).deviance - peer.deviance) / peer.scale, critical**2)
        assert summary.lower[ours] < summary.estimate[ours] < summary.upper[ours]


def test_profile_of_a_contrast_of_classes(own, rows):
    fit = jaxreg.fit(own.choice, rows, formula="kind ~ a")
    end = fit.summary(intervals="profile").upper[0]
    peer = sm.MNLogit(rows["kind"], sm.add_constant(rows["a"]))
    # The first class's slope is minus a third of the sum of the others' differences from it.
    refit = optimize.minimize(lambda p: -peer.loglike(np.r_[p, -3 * end - p[1]]), np.zeros(3))
    close(2 * (refit.fun - fit.value), stats.chi2.ppf(0.95, 1))


def test_profile_of_a_curve_that_levels_off(own):
    x = np.arange(1.0, 9)
    y = np.array([0.7, 0.95, 1.15, 0.9, 1.1, 0.85, 1.05, 1.0]) + np.eye(8)[0] * 0.15

    def rise(p, x):
        return p["top"] * (1 - jnp.exp(-p["rate"] * x))

    fit = jaxreg.fit(own.normal, x, y, model=rise, init={"top": 1.0, "rate": 1.0})
    summary = fit.summary(intervals="profile")
    shape = 1 - np.exp(-summary.lower[0] * x)
    squares = y @ y - (shape @ y) ** 2 / (shape @ shape)
    close((squares - 2 * fit.value) / summary.dispersion, stats.t.ppf(0.975, 6) ** 2)
    assert summary.upper[0] == np.inf  # a constant fits well enough


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"kind": "HC3"}, "cannot go with HC3"),
        ({"clusters": "site"}, "not clusters"),
        ({"intervals": "score"}, "intervals must be one of"),
    ],
)
def test_senseless_profiles_are_refused(pair, options, reason):
    with pytest.raises(ValueError, match=reason):
        pair("event")[0].summary(**{"intervals": "profile"} | options)
