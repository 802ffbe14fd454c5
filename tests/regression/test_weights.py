"""What each kind of weight means for errors, degrees of freedom and the likelihood."""

import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxreg
from jaxreg import losses
from tests.references import K, L, Y, users_logistic, with_ones

A, FALLING = with_ones(K), 1 / (1 + K[:, 0])
COUNTS = np.array([2, 1, 0, 3, 1, 4, 1, 2])


def slope_error(fit, kind=None):
    return fit.summary(kind).std_error[0]


@pytest.mark.parametrize("scale", [1e4, 1 / FALLING.sum(), 1e-30])
@pytest.mark.parametrize("weight_kind", [None, "precision"])
def test_precision_weights_have_no_scale(scale, weight_kind):
    fit = jaxreg.fit(losses.squared, K, L, weights=scale * FALLING, weight_kind=weight_kind)
    errors = [slope_error(fit, kind) for kind in ("model", "sandwich", "HC3")]
    assert errors == pytest.approx([0.1085687, 0.0662164, 0.0918659], abs=1e-7)
    assert slope_error(fit) == errors[0 if weight_kind else 2]
    expected, summary = sm.WLS(L, A, FALLING).fit(), fit.summary()
    assert slope_error(fit, "HC1") == pytest.approx(expected.HC1_se[0])
    assert (summary.freedom, summary.log_likelihood) == pytest.approx((6, expected.llf))


@given(st.floats(-20, 20), st.sampled_from([None, "sampling"]))
def test_default_errors_ignore_the_scale_of_survey_weights(power, weight_kind):
    plain, scaled = (
        jaxreg.fit(losses.logistic, K, Y, weights=scale * L, weight_kind=weight_kind).summary()
        for scale in (1.0, 10**power)
    )
    np.testing.assert_allclose(scaled.upper, plain.upper, rtol=1e-6)


def test_the_summary_says_which_kind_it_took():
    fit = jaxreg.fit(losses.poisson, K, L, weights=FALLING)
    assert "taken as sampling" in str(fit.summary())
    assert "taken as precision" in str(fit.summary("model"))
    assert "Weights" not in str(jaxreg.fit(losses.poisson, K, L).summary())
    with pytest.raises(ValueError, match="weight_kind must be one of"):
        jaxreg.fit(losses.poisson, K, L, weights=FALLING, weight_kind="frequency")


def test_sampling_weights_give_no_likelihood_and_are_no_precisions():
    fit = jaxreg.fit(losses.poisson, K, L, weights=1e3 * FALLING, weight_kind="sampling")
    bread = np.linalg.inv((A.T * FALLING * fit.predict(K)) @ A)
    expected = bread @ (A.T * FALLING**2 * fit.predict(K)) @ A @ bread
    np.testing.assert_allclose(fit.covariance("model"), expected, rtol=1e-8)
    assert (fit.summary().log_likelihood, fit.summary().aic) == (None, None)
    even = jaxreg.fit(losses.squared, K, L, weights=np.full(8, 50), weight_kind="sampling")
    np.testing.assert_allclose(even.covariance("model"), sm.OLS(L, A).fit().cov_params())


@pytest.mark.parametrize("loss", [losses.squared, losses.poisson, losses.gamma])
@pytest.mark.parametrize("clusters", [None, K[:, 0] // 2])
def test_counts_are_repeated_rows(loss, clusters):
    rows = np.arange(8).repeat(COUNTS)
    counted = jaxreg.fit(loss, K, L, weights=COUNTS, weight_kind="counts", clusters=clusters)
    repeated = jaxreg.fit(loss, K[rows], L[rows], clusters=None if clusters is None else rows // 2)
    for kind in None, "model", "sandwich", "HC1", "HC3":
        ours, theirs = counted.summary(kind), repeated.summary(kind)
        np.testing.assert_allclose(ours.upper, theirs.upper, rtol=1e-6)
        assert (ours.freedom, ours.aic) == pytest.approx((theirs.freedom, theirs.aic))


def test_the_bootstrap_draws_counted_rows_one_by_one_and_other_rows_whole():
    X, y = np.arange(40.0)[:, None], np.sin(np.arange(40.0) ** 2)

    def error(**options):
        fit = jaxreg.fit(losses.squared, X, y, **options)
        return fit.summary("bootstrap", draws=100).std_error[0]

    plain, many = error(), np.full(40, 100)
    assert error(weights=many) == pytest.approx(plain)
    assert error(weights=many / 1e6, weight_kind="precision") == pytest.approx(plain)
    assert error(weights=many, weight_kind="counts") == pytest.approx(plain / 10, rel=0.3)


def test_grouped_trials():
    bare = jaxreg.fit(users_logistic, K, L / 20, weights=np.full(8, 20))
    assert slope_error(bare, "sandwich") == pytest.approx(0.0360101, abs=1e-7)
    declared = jaxreg.fit(losses.logistic, K, L / 20, weights=np.full(8, 20))
    assert slope_error(declared, "model") == pytest.approx(0.0912920, abs=1e-7)


@pytest.mark.parametrize(
    ("loss", "link"),
    [(losses.logistic, sm.families.links.Logit), (losses.probit, sm.families.links.Probit)],
)
def test_proportions_of_unequal_trials_are_binomial(loss, link):
    trials = L + np.array([9, 0, 7, 4, 6, 1, 3, 2])
    fit = jaxreg.fit(loss, K, L / trials, weights=trials, weight_kind="precision")
    peer = sm.GLM(np.c_[L, trials - L], A, sm.families.Binomial(link()))
    expected, summary = peer.fit(method="newton", tol=1e-12), fit.summary()
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-6)
    np.testing.assert_allclose(summary.std_error, expected.bse, rtol=1e-6)
    assert summary.log_likelihood == pytest.approx(expected.llf)


def test_rates_with_exposure_are_counts_with_an_offset():
    rates = jaxreg.fit(losses.poisson, K, L / FALLING, weights=FALLING, weight_kind="precision")
    expected = sm.GLM(L, A, sm.families.Poisson(), exposure=FALLING).fit(tol=1e-12)
    np.testing.assert_allclose(rates.summary().std_error, expected.bse, rtol=1e-6)
    assert rates.summary().aic == pytest.approx(expected.aic)


def test_gamma_precisions_divide_the_dispersion():
    fit = jaxreg.fit(losses.gamma, K, L, weights=FALLING, weight_kind="precision")
    means, summary = fit.predict(K), fit.summary()
    assert summary.dispersion == pytest.approx(FALLING @ (L / means - 1) ** 2 / 6)
    shapes = FALLING / summary.dispersion
    expected = stats.gamma.logpdf(L, shapes, scale=means / shapes).sum()
    assert summary.log_likelihood == pytest.approx(expected)


def test_a_dispersion_needs_no_declared_mean():
    declare = jaxreg.loss(likelihood=True, dispersion=True)
    gamma = jaxreg.fit(declare(lambda z, y: y * jnp.exp(-z) + z), K, L)
    assert gamma.summary().dispersion == pytest.approx(0.1029669, abs=1e-7)
    counts = jaxreg.fit(declare(lambda z, y: jnp.exp(z) - y * z), K, L)
    expected = sm.GLM(L, A, sm.families.Poisson()).fit(scale="X2", tol=1e-12)
    np.testing.assert_allclose(counts.summary().std_error, expected.bse, rtol=1e-6)


def test_a_dispersion_outside_the_exponential_families_asks_for_the_mean(tmp_path):
    loss = jaxreg.loss(lambda z, y: jnp.cosh(z - y), likelihood=True, dispersion=True)
    fit = jaxreg.fit(loss, K, L)
    with pytest.raises(ValueError, match="mean="):
        fit.summary()
    fit.save(tmp_path / "model")
    assert slope_error(jaxreg.load(tmp_path / "model"), "HC3") == slope_error(fit, "HC3")
