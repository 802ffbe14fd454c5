"""The same answers for a dict of targets, a loss with a kink, and a penalty."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import jaxreg

sm = pytest.importorskip("statsmodels.api")


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@jaxreg.loss(likelihood=True, extra=0.0, constant=lambda y, _: y["event"] * jnp.log(y["time"]))
def weibull(z, y, log_shape):
    log_hazard = jnp.exp(log_shape) * (jnp.log(y["time"]) - z)
    return jnp.exp(log_hazard) - y["event"] * (log_shape + log_hazard)


def test_censored_times(rows):
    time, event, a = rows["cost"].clip(upper=5).values, rows["cost"].values < 5, rows["a"].values

    def by_scipy(slope, level, log_shape):
        law = stats.weibull_min(np.exp(log_shape), scale=np.exp(slope * a + level))
        return -np.where(event, law.logpdf(time), law.logsf(time)).sum()

    def least(slope):
        return optimize.minimize(lambda p: by_scipy(slope, *p), [1, 0]).fun

    y = {"time": time, "event": event}
    small, fit = (jaxreg.fit(weibull, rows, y, formula=terms) for terms in ("~ 1", "~ a"))
    summary = fit.summary(intervals="profile")
    close(summary.log_likelihood, -by_scipy(*fit.params))
    close(jaxreg.likelihood_ratio(small, fit).statistic, 2 * (least(0) + summary.log_likelihood))
    close(2 * (least(summary.lower[0]) + summary.log_likelihood), stats.chi2.ppf(0.95, 1))

    hazard = (time / np.exp(fit.linear_predictor(rows))) ** np.exp(fit.extra)
    martingale = event - hazard
    expected = -np.sign(martingale) * np.sqrt(-2 * (martingale + event * np.log(hazard)))
    close(fit.residuals("deviance"), expected)
    with pytest.raises(ValueError, match="y is a dict"):
        fit.residuals("response")


def test_a_median(rows):
    fit = jaxreg.fit(lambda z, y: jnp.abs(y - z), rows, formula="size ~ a + g")
    peer = sm.QuantReg.from_formula("size ~ a + g", rows).fit(0.5, p_tol=1e-10, max_iter=5000)
    summary, effects = fit.summary(), fit.marginal_effects()
    close(np.abs(fit.residuals()).sum(), np.abs(peer.resid).sum())
    close([effects.estimate, effects.std_error], [summary.estimate[:3], summary.std_error[:3]])
    assert fit.test("g").residual_freedom == summary.freedom == peer.df_resid
    assert np.isfinite(fit.influence().cooks_distance).all()
    with pytest.raises(ValueError, match="smooth likelihood"):
        fit.residuals("pearson")


def test_a_weighted_penalty(own, rows):
    X = rows[["a", "b"]]
    fit = jaxreg.fit(own.normal, X, rows["size"], l2=30, penalty_weights={"a": 0})
    A = np.c_[X, np.ones(len(X))]
    spreads = np.vecdot(A @ np.linalg.inv(A.T @ A + np.diag([0, 30, 0])), A)
    close(fit.influence().leverage, spreads)
    freedom = len(A) - spreads.sum()
    margins = stats.t.ppf(0.975, freedom) * np.sqrt(
        spreads * np.sum(fit.residuals() ** 2) / freedom
    )
    close(fit.predict_interval(X)[1] - fit.predict(X), margins)


def test_a_free_column_separates_under_a_penalty(own, rows):
    X = rows[["a"]].assign(rare=np.arange(len(rows)) < 3)
    y = rows["event"].where(~X["rare"], 1)
    with pytest.warns(jaxreg.ConvergenceWarning, match="'rare' separates"):
        fit = jaxreg.fit(own.bernoulli, X, y, l2=5, penalty_weights={"rare": 0})
    expected = jaxreg.fit(own.bernoulli, X[["a"]][3:], y[3:], l2=5).summary()
    found = fit.summary()
    close([found.estimate[::2], found.std_error[::2]], [expected.estimate, expected.std_error])


def test_a_likelihood_with_a_kink(rows):
    laplace = jaxreg.loss(lambda z, y: jnp.abs(y - z), likelihood=True, mean=lambda z: z)
    small, fit = (jaxreg.fit(laplace, rows, formula=f"size ~ {t}") for t in ("a", "a + g"))
    bare = jaxreg.fit(laplace.function, rows, formula="size ~ a + g")
    close(fit.summary().std_error, bare.summary().std_error)
    assert jaxreg.likelihood_ratio(small, fit).freedom == 2
    with pytest.raises(ValueError, match="curves at most rows"):
        fit.summary(intervals="profile")


def test_a_mean_that_falls_as_z_rises(rows):
    inverse = jaxreg.loss(
        lambda z, y: y * z - jnp.log(z), likelihood=True, dispersion=True, mean=lambda z: 1 / z
    )
    X = rows[["a"]].to_numpy()
    fit = jaxreg.fit(inverse, X, rows["cost"])
    family = sm.families.Gamma()
    expected = family.resid_dev(rows["cost"].to_numpy(), fit.predict(X))
    close(fit.residuals("deviance"), expected)
    close(fit.residuals("pearson"), rows["cost"] / fit.predict(X) - 1)

    near_pole = np.array([-0.999 * fit.intercept / fit.coef[0], 1])
    error = np.sqrt(near_pole @ fit.covariance() @ near_pole)
    far_end = near_pole @ fit.params + stats.t.ppf(0.975, len(X) - 2) * error
    close(fit.predict_interval([near_pole[:1]]), [[1 / far_end], [np.inf]])


def test_the_bootstrap_of_a_median(rows):
    X, y = rows[["a"]].to_numpy(), rows["size"].to_numpy()
    summary = jaxreg.fit(lambda z, y: jnp.abs(y - z), X, y).summary("bootstrap", draws=40)
    expected = sm.QuantReg(y, np.c_[X, np.ones(len(y))]).fit().bse
    # Forty draws give an error to about 11%, and a median's estimated density is rougher still.
    np.testing.assert_allclose(summary.std_error, expected, rtol=0.4)
    assert not summary.notes


@pytest.mark.parametrize("kind", ["model", "sandwich", "HC1", "HC3"])
def test_a_penalty_is_not_taken_for_a_kinked_loss_s_hessian(rows, kind):
    fit = jaxreg.fit(jaxreg.losses.quantile(0.8), rows[["a"]], rows["size"], l2=0.1)
    with pytest.raises(ValueError, match="cannot see a loss's kinks"):
        fit.summary(kind)


@pytest.mark.slow
@pytest.mark.parametrize("loss", [jaxreg.losses.quantile(0.8), jaxreg.losses.huber(1)])
def test_automatic_l2_spans_a_straight_loss(rows, loss):
    X, y = rows[["a"]], 1e4 * rows["size"]
    shares = jaxreg.path(loss, X, y, l2="auto").coef[:, 0] / jaxreg.fit(loss, X, y).coef[0]
    assert shares[0] < 0.2
    assert shares[-1] == pytest.approx(1, abs=0.01)
