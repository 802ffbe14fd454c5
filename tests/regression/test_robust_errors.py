"""HC1, HC3 and their clustered forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold

import jaxreg
from jaxreg import losses
from tests.references import K, L, with_ones
from tests.studies import coverage

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3))
COUNTS, WEIGHTS = (
    RANDOM.poisson(np.exp(1 + X[:, 0] / 2 + X[:, 2] ** 2 / 4)),
    RANDOM.random(60) + 0.2,
)
#: Clusters of one row to forty, in no order.
CLUSTERS = RANDOM.permutation(np.repeat(np.arange(9), [1, 1, 2, 2, 3, 3, 3, 5, 40]))


def bare_squared(z, y):
    return (z - y) ** 2


def one_step_jackknife(problem, params, units, weights, copies=1):
    """From the Hessian and gradient of the problem without each unit in turn.

    If each unit is split into `copies`, only one of them is left out, and each of them once.
    """
    shares = (1 - (units == unit) / copies for unit in np.unique(units))
    rests = [problem.varied(weights=weights * share) for share in shares]
    steps = [np.linalg.pinv(rest.hessian(params), 1e-12) @ rest.grad(params) for rest in rests]
    return copies * np.transpose(steps) @ np.array(steps)


def test_small_samples_get_hc3_and_students_t():
    fit = jaxreg.fit(bare_squared, K, L)
    assert fit.summary("HC1").std_error[0] == pytest.approx(0.0886821, abs=1e-7)
    summary, expected = fit.summary(), sm.OLS(L, with_ones(K)).fit(cov_type="HC3", use_t=True)
    assert summary.std_error[0] == pytest.approx(0.1021762, abs=1e-7)
    np.testing.assert_allclose(np.c_[summary.lower, summary.upper], expected.conf_int())
    assert "Standard errors: HC3" in str(summary)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_slope_that_few_rows_dominate_has_their_degrees_of_freedom(copies, tmp_path):
    x, weights = np.exp(4 * X[:, :1]), {"weights": np.full(60, copies), "weight_kind": "counts"}
    fit = jaxreg.fit(bare_squared, x, COUNTS, **weights)
    shares = (x - x.mean()).repeat(copies) ** 2
    summary, freedom = fit.summary(), shares.sum() ** 2 / np.sum(shares**2)
    margin = scipy.stats.t.ppf(0.975, freedom) * summary.std_error[0]
    assert summary.upper[0] - summary.estimate[0] == pytest.approx(margin)
    assert f"fewer degrees of freedom: x0 ({freedom:.1f})." in str(summary)
    assert fit.summary("HC3").upper[0] < summary.upper[0]
    fit.save(tmp_path / "model")
    assert str(jaxreg.load(tmp_path / "model").summary()) == str(summary)


@pytest.mark.slow
@pytest.mark.parametrize("name", list(coverage.CASES))
def test_default_intervals_cover_in_small_samples(name):
    case = coverage.CASES[name]
    default = coverage.coverage(case, case.few_rows, repeats=100)[0]
    assert default >= 0.84  # two standard errors of 100 draws below 90%


def test_few_clusters_get_statas_factor():
    fit = jaxreg.fit(losses.squared, K, L, clusters=K[:, 0] // 2)
    assert fit.summary().std_error[0] == pytest.approx(0.0774072, abs=1e-7)
    assert fit.summary("sandwich").std_error[0] == pytest.approx(0.0620638, abs=1e-7)
    assert fit.summary().freedom == 3


def test_a_cluster_of_no_weight_is_not_counted():
    kept = CLUSTERS != 4
    fit = jaxreg.fit(losses.squared, X, COUNTS, weights=WEIGHTS * kept, clusters=CLUSTERS)
    peer = sm.WLS(COUNTS[kept], with_ones(X[kept]), WEIGHTS[kept])
    expected = peer.fit(cov_type="cluster", cov_kwds={"groups": CLUSTERS[kept]}, use_t=True)
    np.testing.assert_allclose(fit.summary().p_value, expected.pvalues, rtol=1e-7)


@given(st.lists(st.integers(0, 11), min_size=60, max_size=60))
def test_clustered_hc3_is_the_jackknife_of_least_squares(labels):
    clusters, A = np.where(np.arange(60) < 16, np.arange(60) % 2, labels), with_ones(X)
    fit = jaxreg.fit(losses.squared, X, COUNTS)
    rests = (clusters != label for label in np.unique(clusters))
    steps = np.array([np.linalg.lstsq(A[rest], COUNTS[rest])[0] for rest in rests]) - fit.params
    np.testing.assert_allclose(fit.covariance("HC3", clusters=clusters), steps.T @ steps, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("clusters", [None, CLUSTERS])
@pytest.mark.parametrize(
    ("loss", "y", "options"),
    [
        (losses.poisson, COUNTS, {"l2": 3}),
        (losses.student_t(4), COUNTS, {}),
        (losses.multinomial, COUNTS % 3, {"l2": 0.5}),
        (losses.squared, np.c_[COUNTS, COUNTS % 3], {"outputs": 2}),
    ],
)
def test_hc3_of_any_loss(loss, y, options, clusters, is_large):
    """When large, rows are split into so many copies that one cluster overflows a batch."""
    problem = jaxreg.Problem(loss, X, y, **options)
    copies = 2**21 // (60 * problem.size) if is_large else 1
    rows = np.tile(np.arange(60), copies)
    given = {
        "weights": WEIGHTS[rows] / copies,
        "clusters": clusters if clusters is None else clusters[rows],
    }
    fit = jaxreg.fit(loss, X[rows], y[rows], tol=1e-12, **given, **options)
    units, parts = (np.arange(60), copies) if clusters is None else (clusters, 1)
    expected = one_step_jackknife(problem, fit.params, units, WEIGHTS, parts)
    np.testing.assert_allclose(fit.covariance("HC3"), expected, rtol=1e-5, atol=1e-9 / parts)


@pytest.mark.parametrize("clusters", [None, CLUSTERS])
def test_a_nonlinear_model_that_is_a_linear_one_in_other_units(clusters):
    def line(params, x):
        return x @ params[:3] + jnp.exp(params[3])

    curved = jaxreg.fit(losses.squared, X, COUNTS, model=line, init=np.zeros(4), clusters=clusters)
    straight = jaxreg.fit(losses.squared, X, COUNTS, clusters=clusters)
    units = np.array([1, 1, 1, straight.intercept])
    for kind in "HC1", "HC3":
        found = curved.covariance(kind) * np.outer(units, units)
        np.testing.assert_allclose(found, straight.covariance(kind), rtol=1e-5)


@pytest.mark.parametrize(
    "stored",
    [
        scipy.sparse.csr_array,
        lambda X: jaxreg.shard(X, jax.devices("cpu")[:4]),
        lambda X: jaxreg.stream(X, block_rows=16),
    ],
)
def test_every_storage_gives_the_same_errors(stored):
    rows = slice(59)  # which no number of devices divides
    ours, dense = (
        jaxreg.fit(losses.huber(0.1), form(X[rows]), COUNTS[rows], weights=WEIGHTS[rows], l2=1)
        for form in (stored, np.asarray)
    )
    for kind in None, "HC1", "HC3":
        for clusters in None, CLUSTERS[rows]:
            found, expected = (fit.covariance(kind, clusters=clusters) for fit in (ours, dense))
            np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("kind", ["HC1", "HC3"])
@pytest.mark.parametrize("loss", [losses.squared, losses.poisson, losses.student_t(4)])
def test_a_row_of_leverage_one_gives_a_reason_for_what_it_determines(kind, loss):
    fit = jaxreg.fit(loss, np.c_[X, np.arange(60) == COUNTS.argmax()], COUNTS)
    summary = fit.summary(kind)
    assert np.flatnonzero(np.isnan(summary.std_error)).tolist() == [3]
    assert "row of leverage 1, whose error no residual shows: x3." in str(summary)


def test_the_other_errors_are_those_without_the_row_of_leverage_one():
    fit = jaxreg.fit(bare_squared, np.c_[X, np.arange(60) == 0], COUNTS)
    expected = sm.OLS(COUNTS[1:], with_ones(X[1:])).fit().HC3_se
    for clusters in None, np.arange(60):
        errors = fit.summary("HC3", clusters=clusters).std_error
        np.testing.assert_allclose(errors, np.insert(expected, 3, np.nan), rtol=1e-7)


@pytest.mark.parametrize("kind", ["HC1", "HC3"])
def test_a_treatment_of_one_cluster_has_no_clustered_error(kind):
    summary = jaxreg.fit(losses.squared, np.c_[X, CLUSTERS == 7], COUNTS).summary(
        kind, clusters=CLUSTERS
    )
    assert np.flatnonzero(np.isnan(summary.std_error)).tolist() == [3]
    assert "cluster of leverage 1" in str(summary)


@pytest.mark.parametrize(
    "loss",
    [
        losses.huber(),
        lambda z, y: jnp.sqrt(1 + (z - y) ** 2),
        jaxreg.loss(lambda z, y: jnp.logaddexp(z - y, y - z), likelihood=True),
    ],
)
def test_few_rows_with_curvature_get_the_error_of_a_median(loss, tmp_path):
    """For normal noise of deviation σ, a median regression's error is σ·√(π/2n)."""
    random, errors = np.random.default_rng(1), []
    for _ in range(8):
        x = random.normal(size=(400, 1))
        fit = jaxreg.fit(loss, x, 300 * random.normal(size=400))
        errors.append(fit.summary().std_error / (300 * np.sqrt(np.pi / 800)))
    assert 0.6 < np.min(errors) < np.max(errors) < 1.6
    assert np.mean(errors) == pytest.approx(1, abs=0.15)
    assert "Few rows have curvature" in str(fit.summary("sandwich"))
    fit.save(tmp_path / "model")
    assert str(jaxreg.load(tmp_path / "model").summary()) == str(fit.summary())


def test_ordinary_residuals_keep_hubers_own_curvature():
    fit = jaxreg.fit(losses.huber(1.345), X, X[:, 0] + np.random.default_rng(2).normal(size=60))
    np.testing.assert_array_equal(fit.covariance(), fit.covariance("HC3"))


def test_clusters_by_name_after_the_fit(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "n": COUNTS, "firm": CLUSTERS.astype(str)})
    frame.to_parquet(tmp_path / "firms.parquet")
    streamed = jaxreg.fit(losses.squared, jaxreg.stream(tmp_path / "firms.parquet", ["a"]), "n")
    np.testing.assert_allclose(
        streamed.covariance(clusters="firm"), streamed.covariance(clusters=CLUSTERS)
    )
    frame.loc[3, "a"] = np.nan
    options = {"formula": "n ~ a", "missing": "drop"}
    expected = jaxreg.fit(losses.squared, frame, clusters="firm", **options).covariance()
    fit = jaxreg.fit(losses.squared, frame, **options)
    frame["firm"] = frame["firm"].to_numpy()[::-1]
    np.testing.assert_allclose(fit.covariance(clusters="firm"), expected)
    with pytest.raises(ValueError, match="clusters names the column 'farm'"):
        fit.summary(clusters="farm")


def test_cross_validation_keeps_clusters_whole_and_hands_them_on():
    options = {"l2": [0.1, 10], "cv": 3, "weights": WEIGHTS, "weight_kind": "precision"}
    found = jaxreg.cross_validate(losses.squared, X, COUNTS, clusters=CLUSTERS, **options)
    grouped = jaxreg.cross_validate(losses.squared, X, COUNTS, groups=CLUSTERS, **options)
    np.testing.assert_array_equal(found.loss, grouped.loss)
    assert "HC1, with 9 clusters" in str(found.fit.summary())
    assert "Weights: precision" in str(found.fit.summary())
    for cv in GroupKFold(3).split(X, groups=np.arange(60)), "loo":
        with pytest.raises(ValueError, match="clusters"):
            jaxreg.cross_validate(losses.squared, X, COUNTS, clusters=CLUSTERS, cv=cv)
