import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import jaxreg
from jaxreg import losses
from tests.references import K, L, Y, users_logistic, with_ones

TWO = np.column_stack([K, K**2 % 5])


@given(
    st.lists(st.integers(0, 3), min_size=8, max_size=8).filter(lambda w: np.count_nonzero(w) > 3)
)
def test_weights_count_rows_in_standard_errors_too(weights):
    weighted = jaxreg.fit(losses.squared, K, L**2, weights=weights, weight_kind="counts")
    A, y = with_ones(K).repeat(weights, axis=0), (L**2).repeat(weights)
    errors, bread = y - A @ np.linalg.lstsq(A, y)[0], np.linalg.inv(A.T @ A)
    np.testing.assert_allclose(weighted.covariance(), bread * (errors @ errors) / (len(y) - 2))
    sandwich = bread @ (A.T * errors**2) @ A @ bread
    np.testing.assert_allclose(weighted.covariance("sandwich"), sandwich, atol=1e-9)


def test_the_default_is_hc3_unless_the_loss_is_a_likelihood():
    built_in, own = (jaxreg.fit(loss, K, Y) for loss in (losses.logistic, users_logistic))
    assert not np.allclose(built_in.covariance("model"), built_in.covariance("sandwich"), rtol=0.1)
    np.testing.assert_array_equal(built_in.covariance(), built_in.covariance("model"))
    np.testing.assert_allclose(own.covariance(), built_in.covariance("HC3"), rtol=1e-6)
    assert own.summary().aic is None


def test_timestamps_keep_the_slopes_standard_error():
    shifted, plain = (jaxreg.fit(losses.logistic, K + start, Y) for start in (1.7e12, 0))
    for kind in "model", "sandwich":
        assert shifted.covariance(kind)[0, 0] == pytest.approx(
            plain.covariance(kind)[0, 0], rel=1e-3
        )


def test_clusters_may_span_batches(election):
    rows = np.arange(400_000) % len(election[1])  # a batch has about a million entries
    frame, X = election[0].iloc[rows], election[1][rows]
    y, A, groups = frame["popul"].to_numpy(), with_ones(X), frame["PID"].to_numpy().astype(str)
    fit = jaxreg.fit(losses.squared, X, y, clusters=groups)
    sums = pd.DataFrame(A * (y - fit.predict(X))[:, None]).groupby(groups).sum().to_numpy()
    half = sums @ np.linalg.inv(A.T @ A)
    np.testing.assert_allclose(fit.covariance("sandwich"), half.T @ half, rtol=1e-8)
    assert fit.summary().freedom == 6


def test_bootstrap_is_near_the_sandwich_and_repeats(election):
    frame, X = election
    fit = jaxreg.fit(losses.logistic, X, frame["vote"])
    drawn = fit.covariance("bootstrap", draws=200)
    ratios = np.sqrt(np.diagonal(drawn) / np.diagonal(fit.covariance("sandwich")))
    np.testing.assert_allclose(ratios, 1, atol=0.2)  # four times the error of 200 draws
    first, again, other = (fit.covariance("bootstrap", draws=3, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)  # noqa: PT018


def test_bootstrap_refuses_when_many_draws_separate():
    with pytest.raises(ValueError, match="of 20 bootstrap draws"):
        jaxreg.fit(losses.logistic, K, Y).covariance("bootstrap", draws=20)


@pytest.mark.slow
def test_intervals_cover():
    generator, truth = np.random.default_rng(0), np.array([0.02, -1.0])
    covered = []
    for _ in range(300):
        X = generator.normal(50, 30, (128, 1))
        summary = jaxreg.fit(
            losses.logistic, X, generator.random(128) < expit(with_ones(X) @ truth)
        ).summary()
        covered.append((summary.lower < truth) & (truth < summary.upper))
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)


def test_nonlinear_parameters_and_extra():
    def normal(z, y, extra):
        return extra + 0.5 * ((y - z) * jnp.exp(-extra)) ** 2

    def line(params, x):
        return jnp.exp(params["log_slope"]) * x + params["level"]

    init = {"level": 0.0, "log_slope": 0.0}
    fit = jaxreg.fit(normal, K[:, 0], L, model=line, init=init, extra=0.0)
    A = with_ones(K)[:, ::-1]
    (level, slope), (squares,) = np.linalg.lstsq(A, L)[:2]
    assert fit.params == pytest.approx({"level": level, "log_slope": np.log(slope)})
    assert fit.extra == pytest.approx(0.5 * np.log(squares / 8))
    variances = np.diagonal(np.linalg.inv(A.T @ A)) * squares / 8 / [1, slope**2]
    np.testing.assert_allclose(
        np.diagonal(fit.covariance("model")), [*variances, 1 / 16], rtol=1e-6
    )
    assert fit.summary().names == ["level", "log_slope", "extra"]


def test_several_targets_have_correlated_errors():
    targets, A = np.column_stack([L, L**2]), with_ones(K)
    fit = jaxreg.fit(losses.squared, K, targets, outputs=2)
    solution = np.linalg.lstsq(A, targets)[0]
    errors = targets - A @ solution
    np.testing.assert_allclose(fit.params, solution.ravel())
    np.testing.assert_allclose(
        fit.covariance(), np.kron(np.linalg.inv(A.T @ A), errors.T @ errors / 6)
    )


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize(
    ("loss", "X", "y", "options", "tested", "note"),
    [
        (losses.squared, np.c_[K, 2 * K], L, {}, [0, 0, 1], "Not determined.*x0, x1"),
        (losses.squared, np.c_[K, 2 * K], L, {"l2": 1}, [0, 0, 1], "Not determined"),
        (losses.squared, np.c_[Y, 1 - Y], L, {}, [0, 0, 0], "x0, x1, intercept"),
        (losses.squared, TWO, L, {"l1": 1}, [0, 0, 0], "l1 chose"),
        (losses.squared, TWO, L, {"bounds": (None, [1, None, None])}, [0, 1, 1], "On a bound.*x0"),
        (losses.logistic, K, K[:, 0] > 3, {}, [0, 0], "column 0 separates"),
        (losses.squared, K, L, {"weights": L / 64, "weight_kind": "counts"}, [0, 0], "count rows"),
    ],
)
def test_no_p_value_where_it_would_mislead(loss, X, y, options, tested, note):
    summary = jaxreg.fit(loss, X, y, **options).summary()
    np.testing.assert_array_equal(np.isfinite(summary.p_value), tested)
    assert pd.Series([str(summary)]).str.contains(note).all()


def test_changed_data_is_noticed_and_a_pickle_holds_none():
    X = np.random.default_rng(0).normal(size=(40_000, 1))  # too large to be copied
    fit = jaxreg.fit(losses.squared, X, X[:, 0] ** 2)
    assert X.tobytes() not in pickle.dumps(fit)
    with pytest.raises(ValueError, match="needs the training data"):
        pickle.loads(pickle.dumps(fit)).summary()
    X *= 2
    with pytest.raises(ValueError, match="changed since the fit"):
        fit.covariance()


def test_summary_keeps_names_as_text():
    summary = jaxreg.fit(losses.squared, pd.DataFrame({"<b>\x1b": K[:, 0]}), L).summary(level=0.9)
    assert "<b>" not in summary._repr_html_()
    assert "\x1b" not in str(summary)
    assert "5%" in str(summary)
    assert summary.to_frame().loc["intercept", "estimate"] == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "robust"}, "kind must be one of"),
        ({"clusters": [1, 2]}, "one label for each of the 8 rows"),
        ({"clusters": [1] * 8}, "at least two"),
        ({"clusters": ["a", None] * 4}, "no label at row 1"),
        ({"kind": "model", "clusters": Y}, "independent"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(losses.squared, K, L).covariance(**options)
