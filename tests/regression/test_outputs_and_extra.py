import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import jaxreg
from jaxreg import Status, losses
from tests.references import K, L, with_ones

THREE = np.array([0, 1, 0, 2, 1, 0, 2, 2])
HEAVY = 1000 * np.array([1, 3, 4, 8, 9, 10, 14, 60])


def users_softmax(z, y):
    return jax.nn.logsumexp(z) - z[y]


def users_student_t(z, y, log_scale):
    return log_scale + 2.5 * jnp.log1p(((y - z) / jnp.exp(log_scale)) ** 2 / 4)


def test_derivatives_follow_the_flat_order():
    def scaled(z, y, extra):
        return users_softmax(z * extra["gain"][0], y) + extra["gain"][1] ** 2 * z[0]

    X, generator = np.c_[K, K**2 % 5], np.random.default_rng(0)
    offset, weights, (p, v) = generator.normal(size=(8, 3)), L % 3, generator.normal(size=(2, 11))
    problem = jaxreg.Problem(
        scaled,
        X,
        THREE,
        outputs=3,
        extra={"gain": np.ones(2)},
        l2=2,
        offset=offset,
        weights=weights,
    )

    def whole(p):
        z = X @ p[:6].reshape(3, 2).T + p[6:9] + offset
        return weights @ jax.vmap(scaled, (0, 0, None))(z, THREE, {"gain": p[9:]}) + p[:6] @ p[:6]

    with jax.enable_x64(True):
        value, grad, hessian = (
            np.asarray(jax.jit(d)(p)) for d in (whole, jax.grad(whole), jax.hessian(whole))
        )
    assert problem.value(p) == pytest.approx(value, rel=1e-12)
    np.testing.assert_allclose(problem.grad(p), grad, rtol=1e-10)
    np.testing.assert_allclose(problem.hessian(p), hessian, atol=1e-10)
    np.testing.assert_allclose(problem.hvp(p, v), hessian @ v, rtol=1e-10)
    coef, intercept, extra = problem.unravel(p)
    np.testing.assert_array_equal(np.concatenate([coef.ravel(), intercept, extra["gain"]]), p)


@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize(
    ("loss", "options"), [(losses.multinomial, {}), (users_softmax, {"outputs": 3})]
)
def test_any_softmax_sums_to_zero_as_in_scikit_learn(loss, options, l2):
    fit = jaxreg.fit(loss, K + 1.7e9, THREE, l2=l2, **options)
    peer = LogisticRegression(C=1 / l2 if l2 else np.inf, tol=1e-12, solver="newton-cg").fit(
        K, THREE
    )
    np.testing.assert_allclose(fit.coef, peer.coef_, atol=1e-7)
    np.testing.assert_allclose(fit.predict_proba(K + 1.7e9), peer.predict_proba(K), atol=1e-6)
    np.testing.assert_array_equal(fit.predict_class(K + 1.7e9), peer.predict(K))


def test_multinomial_with_dependent_columns_splits_the_slopes():
    single, double = (jaxreg.fit(losses.multinomial, X, THREE) for X in (K, np.c_[K, K]))
    np.testing.assert_allclose(double.coef, np.tile(single.coef / 2, 2), atol=1e-8)
    assert double.rank == 1


def test_large_multinomial_takes_the_sampled_path():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(24_000, 2)) * [1, 100] + [0, 1000]
    y = np.argmax(
        (X - [0, 1000]) @ [[1, 0, -1], [0, 0.01, 0]] + generator.gumbel(size=(24_000, 3)), 1
    )
    fit, A = jaxreg.fit(losses.multinomial, X, y), with_ones(X)
    grad = (softmax(X @ fit.coef.T + fit.intercept, axis=1) - np.eye(3)[y]).T @ A
    np.testing.assert_allclose(grad / np.linalg.norm(A, axis=0), 0, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "options"), [(losses.student_t(4), {}), (users_student_t, {"extra": 0.0})]
)
def test_heavy_tails_from_the_default_start(loss, options):
    fit = jaxreg.fit(loss, K, HEAVY, **options)
    np.testing.assert_allclose(fit.params, [2099.031, 752.927, 7.058096], rtol=1e-6)


@pytest.mark.parametrize(("unit", "level"), [(1e-12, 0), (1e9, 0), (1, 1e9)])
def test_a_fitted_scale_does_not_depend_on_units(unit, level):
    fit = jaxreg.fit(losses.student_t(4), K, unit * HEAVY + level)
    found = (
        fit.coef[0] / unit,
        (fit.intercept - level) / unit,
        fit.extra["log_scale"] - np.log(unit),
    )
    np.testing.assert_allclose(found, [2099.031, 752.927, 7.058096], rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "X", "y", "options", "message"),
    [
        (losses.multinomial, K, [0, 1, 0, 1, 0, 1, 2, 2], {}, "column 0 separates"),
        (
            losses.multinomial,
            np.c_[K % 2, K + 9 * (K % 2)],
            [0, 1, 0, 1, 2, 2, 0, 1],
            {},
            "column 0 separates",
        ),
        (losses.multinomial, K, THREE % 2, {"outputs": 3, "l2": 1}, "lacks class 2"),
        (losses.ordinal, K, [0, 0, 0, 1, 1, 1, 2, 2], {}, "column 0 separates"),
        (losses.poisson, K > 5, [1, 2, 0, 3, 1, 1, 0, 0], {}, "column 0 separates"),
        (losses.probit, K, K[:, 0] > 3, {}, "column 0 separates"),
        (losses.logistic, K, np.ones(8), {"l1": 1}, "only one class"),
        (losses.logistic, K, K[:, 0] > 3, {"bounds": ([0, None], None)}, "column 0 separates"),
        (losses.negative_binomial, K, L, {}, "log_alpha"),
    ],
)
def test_no_finite_minimum_is_explained(loss, X, y, options, message):
    with pytest.warns(jaxreg.ConvergenceWarning, match=message):
        assert jaxreg.fit(loss, X, y, **options).status == Status.NO_FINITE_MINIMUM


def test_a_bound_can_make_a_separated_minimum_finite():
    fit = jaxreg.fit(losses.logistic, K, K[:, 0] > 3, bounds=(None, [2, None]))
    np.testing.assert_allclose(fit.params, [2, -7], rtol=1e-7)  # by symmetry about 3.5


def test_labels_of_any_kind():
    names = np.array(["low", "mid", "high"])
    for loss in losses.multinomial, losses.ordinal:
        base = jaxreg.fit(loss, K, THREE)
        for labels in 10 * THREE + 1, pd.Categorical(names[THREE], names, ordered=True):
            fit = jaxreg.fit(loss, K, labels)
            np.testing.assert_allclose(fit.params, base.params)
            np.testing.assert_array_equal(fit.predict_class(K), fit.classes[base.predict_class(K)])
    with pytest.raises(ValueError, match="no known order"):
        jaxreg.fit(losses.ordinal, K, names[THREE])
    with pytest.raises(ValueError, match=r"3 classes.*multinomial"):
        jaxreg.fit(losses.logistic, K, names[THREE])


@pytest.mark.parametrize(
    ("loss", "y", "options", "message"),
    [
        (losses.squared, np.c_[L, L], {}, "outputs=2"),
        (losses.multinomial, THREE, {"outputs": 2}, "from 0 to 1, but row 3"),
        (
            losses.multinomial,
            THREE,
            {"offset": np.ones((8, 2))},
            "one column for each of the 3 outputs",
        ),
        (losses.student_t(), L, {"extra": [1, 2]}, "extra must be shaped like"),
        (losses.squared, L, {"outputs": 10**9}, "limit of 1,000"),
    ],
)
def test_bad_input(loss, y, options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.Problem(loss, K, y, **options)


def censored_exponential(z, y):
    return y[0] * jnp.exp(z) - y[1] * z


def known_errors(z, y):
    return 0.5 * ((z - y[0]) / y[1]) ** 2


def test_data_beside_the_target_counts_each_row_once():
    events = np.array([1, 1, 0, 1, 1, 0, 1, 1])
    fit = jaxreg.fit(censored_exponential, K, np.column_stack([L, events]))
    expected = sm.GLM(events, with_ones(K), sm.families.Poisson(), exposure=L).fit(tol=1e-13)
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-6)
    np.testing.assert_allclose(fit.summary("model").std_error, expected.bse, rtol=1e-6)

    fit = jaxreg.fit(known_errors, K, np.column_stack([L, 1 + K]))
    expected = sm.WLS(L, with_ones(K), 1 / (1 + K[:, 0]) ** 2).fit(cov_type="HC3")
    np.testing.assert_allclose(fit.summary("HC3").std_error, expected.bse, rtol=1e-6)


@pytest.mark.parametrize("loss", [censored_exponential, known_errors])
def test_outputs_may_not_count_a_row_twice(loss):
    with pytest.raises(ValueError, match="count each row 2 times"):
        jaxreg.fit(loss, K, np.column_stack([L, 1 + K]), outputs=2)


@pytest.mark.parametrize("offset", [K[:, 0], K])
@pytest.mark.parametrize(
    ("loss", "y"),
    [(lambda z, y: jnp.exp(z[0]) - y * z[0] + z[1] ** 2, L), (losses.poisson, np.c_[L, L])],
)
def test_one_offset_may_not_shift_every_output(loss, y, offset):
    with pytest.raises(ValueError, match="one column for each of the 2 outputs"):
        jaxreg.fit(loss, K, y, outputs=2, offset=offset)


def test_a_problem_refuses_rows_out_of_step():
    frame = pd.DataFrame({"k": K[:, 0], "L": L})
    with pytest.raises(ValueError, match="order"):
        jaxreg.Problem(losses.squared, frame[["k"]][::-1], frame["L"])
