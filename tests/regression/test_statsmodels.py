"""Coefficients and standard errors on unscaled real data, to 1e-4 of a standard error."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_hess3

import jaxreg
from jaxreg import losses
from tests.references import with_ones

LOG = sm.families.links.Log()
NEWTON = {"method": "newton", "maxiter": 200, "tol": 1e-12, "disp": 0}


def assert_agrees(params, covariance, expected_params, expected_covariance):
    errors = np.sqrt(np.diagonal(expected_covariance))
    np.testing.assert_allclose((params - expected_params) / errors, 0, atol=1e-4)
    np.testing.assert_allclose(
        (covariance - expected_covariance) / np.outer(errors, errors), 0, atol=1e-4
    )


@pytest.mark.parametrize(
    ("loss", "target", "model"),
    [
        (losses.squared, "popul", lambda y, A: sm.OLS(y, A).fit),
        (losses.logistic, "vote", lambda y, A: lambda **k: sm.Logit(y, A).fit(**NEWTON, **k)),
        (losses.probit, "vote", lambda y, A: lambda **k: sm.Probit(y, A).fit(**NEWTON, **k)),
        (losses.poisson, "popul", lambda y, A: lambda **k: sm.Poisson(y, A).fit(**NEWTON, **k)),
        (
            losses.gamma,
            "ClinLR",
            lambda y, A: lambda **k: sm.GLM(y, A, sm.families.Gamma(LOG)).fit(**NEWTON, **k),
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_one_output(election, loss, target, model):
    frame, X = election
    y = frame[target].to_numpy()
    fit, peer = jaxreg.fit(loss, X, y), model(y, with_ones(X))
    expected, summary = peer(), fit.summary()
    assert_agrees(fit.params, fit.covariance(), expected.params, expected.cov_params())
    assert_agrees(
        fit.params, fit.covariance("sandwich"), expected.params, peer(cov_type="HC0").cov_params()
    )
    assert summary.log_likelihood == pytest.approx(expected.llf, rel=1e-9)
    assert summary.aic == pytest.approx(expected.aic, rel=1e-9)
    if loss is not losses.gamma:  # whose estimated dispersion earns a t-test here, as in R
        np.testing.assert_allclose(summary.p_value, expected.pvalues, rtol=1e-4)
        np.testing.assert_allclose(
            np.c_[summary.lower, summary.upper], expected.conf_int(), rtol=1e-5
        )

    groups = frame["PID"].to_numpy(int) * 7 + frame["DoleLR"].to_numpy(int)
    clustered = peer(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": True})
    assert_agrees(
        fit.params, fit.covariance(clusters=groups), expected.params, clustered.cov_params()
    )


def test_multinomial(election):
    frame, X = election
    fit = jaxreg.fit(losses.multinomial, X, frame["PID"])
    expected = sm.MNLogit(frame["PID"].to_numpy(), with_ones(X)).fit(**NEWTON)
    np.testing.assert_allclose(fit.coef.sum(axis=0), 0, atol=1e-14)
    np.testing.assert_allclose(fit.intercept.sum(), 0, atol=1e-13)
    # statsmodels gives each class's difference from the first.
    places = np.column_stack([np.arange(35).reshape(7, 5), 35 + np.arange(7)])
    contrasts = np.eye(42)[places[1:].ravel()] - np.eye(42)[np.tile(places[0], 6)]
    covariance = contrasts @ fit.covariance() @ contrasts.T
    assert_agrees(
        contrasts @ fit.params, covariance, expected.params.T.ravel(), expected.cov_params()
    )
    np.testing.assert_allclose(fit.predict(X), expected.predict(), atol=1e-8)
    assert fit.summary().aic == pytest.approx(expected.aic)


def test_negative_binomial(election):
    frame, X = election
    y = frame["popul"].to_numpy()
    fit = jaxreg.fit(losses.negative_binomial, X, y)
    model = sm.NegativeBinomial(y, with_ones(X))
    expected = model.fit(model.fit(method="bfgs", maxiter=500, disp=0).params, **NEWTON)
    alpha = np.exp(fit.extra["log_alpha"])
    units = np.append(np.ones(6), alpha)
    covariance = fit.covariance() * np.outer(units, units)
    assert_agrees(
        np.append(fit.params[:-1], alpha), covariance, expected.params, expected.cov_params()
    )
    assert fit.summary().log_likelihood == pytest.approx(expected.llf, rel=1e-10)


def test_ordinal(election):
    frame, X = election
    fit = jaxreg.fit(losses.ordinal, X, frame["PID"])
    model = OrderedModel(frame["PID"].to_numpy(int), X, distr="logit")
    expected = model.fit(**NEWTON | {"tol": 1e-8})
    signs = np.where(np.arange(11) == 5, -1, 1)  # the intercept is minus the first threshold
    covariance = fit.covariance() * np.outer(signs, signs)
    assert_agrees(signs * fit.params, covariance, expected.params, expected.cov_params())
    np.testing.assert_allclose(fit.predict(X), expected.predict(), atol=1e-6)


def test_student_t_against_scipy(election):
    frame, X = election
    y, A = frame["ClinLR"].to_numpy(), with_ones(X)

    def total(p):
        return -stats.t.logpdf(y, 4, A @ p[:-1], np.exp(p[-1])).sum()

    fit = jaxreg.fit(losses.student_t(4), X, y)
    expected = optimize.minimize(total, np.zeros(7), method="BFGS", jac="3-point", tol=1e-7).x
    covariance = np.linalg.inv(
        approx_hess3(expected, total, 1e-4 / np.append(A.std(axis=0) + 1, 1))
    )
    assert_agrees(fit.params, fit.covariance(), expected, covariance)
    assert fit.summary().log_likelihood == pytest.approx(-total(expected), rel=1e-10)


def test_huber_against_scipy(election):
    frame, X = election
    y, A = frame["ClinLR"].to_numpy(), with_ones(X)
    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-14)
    expected = optimize.least_squares(
        lambda p: A @ p - y, np.zeros(6), lambda p: A, loss="huber", f_scale=1.3, **tight
    )
    inside, scores = A[np.abs(expected.fun) <= 1.3], A * expected.fun.clip(-1.3, 1.3)[:, None]
    bread = np.linalg.inv(inside.T @ inside)
    fit = jaxreg.fit(losses.huber(1.3), X, y)
    assert_agrees(
        fit.params, fit.covariance("sandwich"), expected.x, bread @ scores.T @ scores @ bread
    )
