import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet

import jaxreg
from jaxreg import FISTA, Problem, ProximalNewton, losses, minimize
from tests.references import K, L, Y, logistic_derivatives, rosenbrock, with_ones

both = pytest.mark.parametrize("optimizer", [None, FISTA()], ids=["default", "fista"])


@both
@pytest.mark.parametrize(("l1", "l2"), [(10, 0), (1, 5), (1e4, 0)])
def test_lasso_and_elastic_net_match_scikit_learn_with_exact_zeros(optimizer, l1, l2, cancer):
    X, y = cancer
    peer = ElasticNet((l1 + l2) / len(y), l1_ratio=l1 / (l1 + l2), tol=1e-14, max_iter=10**6).fit(
        X, y
    )
    fit = jaxreg.fit(losses.squared, X, y, l1=l1, l2=l2, optimizer=optimizer)
    np.testing.assert_array_equal(fit.coef == 0, peer.coef_ == 0)
    np.testing.assert_allclose(fit.params, [*peer.coef_, peer.intercept_], rtol=1e-6, atol=1e-9)


@given(exponent=st.floats(-2, 3))
def test_sparse_logistic_regression_meets_the_optimality_conditions_on_raw_data(
    exponent, raw_cancer
):
    l1 = 10**exponent
    fit = jaxreg.fit(losses.logistic, *raw_cancer, l1=l1)
    grad, hessian = logistic_derivatives(*raw_cancer, fit.params)
    active = fit.params != 0
    pull = l1 * np.append(np.sign(fit.coef), 0)
    step = np.linalg.solve(hessian[np.ix_(active, active)], (grad + pull)[active])
    assert np.all(np.abs(step) <= 1e-6 * np.maximum(np.abs(fit.params[active]), 0.01))
    assert np.all(np.abs(grad[~active]) <= l1)


def test_the_value_includes_the_penalty():
    plain, penalised = (Problem(losses.squared, K, L, l1=l1) for l1 in (0, 3))
    assert penalised.value([-2, 5]) == plain.value([-2, 5]) + 6


@both
@pytest.mark.parametrize("intercept_bound", [np.inf, 0.5])
def test_bounded_least_squares_matches_scipy(optimizer, intercept_bound, cancer):
    X, y = cancer
    lower, upper = np.full(31, -0.1), np.append(np.zeros(30), intercept_bound)
    lower[-1] = -np.inf
    peer = scipy.optimize.lsq_linear(with_ones(X), y, (lower, upper), method="bvls", tol=1e-14)
    fit = jaxreg.fit(losses.squared, X, y, bounds=(lower, upper), optimizer=optimizer)
    np.testing.assert_allclose(fit.params, peer.x, rtol=1e-6, atol=1e-9)
    np.testing.assert_array_equal(
        (fit.params == lower) | (fit.params == upper), peer.active_mask != 0
    )


@pytest.mark.parametrize("optimizer", [ProximalNewton(), FISTA()], ids=repr)
def test_bounds_on_a_function_from_outside_them(optimizer):
    result = minimize(rosenbrock, [3, -3], bounds=(None, [0.5, None]), optimizer=optimizer)
    assert result.converged
    assert result.params.tolist() == [0.5, pytest.approx(0.25, rel=1e-6)]


def test_bounds_shaped_like_a_pytree():
    def f(p):
        return jnp.sum((p["a"] - 5) ** 2) + jnp.sqrt(p["b"] + 1)

    result = minimize(f, {"a": np.zeros(2), "b": 3}, bounds=(0, {"a": np.array([1, 9]), "b": None}))
    assert result.converged
    assert (result.params["a"].tolist(), result.params["b"]) == ([1, pytest.approx(5)], 0)


def test_a_bound_gives_separated_data_a_minimum():
    fit = jaxreg.fit(losses.logistic, K, K[:, 0] > 3, bounds=(None, [2, None]))
    np.testing.assert_allclose(fit.params, [2, -7], rtol=1e-6)


@pytest.mark.parametrize("constraint", [{"l1": 1}, {"bounds": (0, 1)}])
def test_other_optimizers_refuse(constraint):
    with pytest.raises(ValueError, match="LBFGS cannot honour l1 or bounds"):
        jaxreg.fit(losses.logistic, K, Y, optimizer=jaxreg.LBFGS(), **constraint)


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ((1, 0), "no room"),
        ((np.nan, 1), "no room"),
        (([0, 0, 0], 1), "shaped like"),
        (3, "must be"),
    ],
)
def test_bad_bounds(bounds, cause):
    with pytest.raises(ValueError, match=cause):
        minimize(rosenbrock, [0, 0], bounds=bounds)


def far_bowl(x):
    return sum(jnp.sum((leaf - 3) ** 2) for leaf in jax.tree.leaves(x))


@pytest.mark.parametrize(
    ("x0", "bounds"),
    [
        ([1, 1], [(0, 5), (1, 10)]),
        ([1, 1], ((0, 5), (1, 10))),
        ([1, 1], [[0, 5], [1, 10]]),
        ([1, 1], list(np.array([[0, 5], [1, 10]]))),
        ([1, 1], np.array([[0, 5], [1, 10]])),
        ((2.0, 0.0), ((0, None), (0, None))),
        ([1], [(0, 5)]),
        ([1, 1, 1], [(0, 5)] * 3),
    ],
)
def test_scipys_pairs_are_refused(x0, bounds):
    with pytest.raises(ValueError, match=r"\(lower, upper\)"):
        minimize(far_bowl, x0, bounds=bounds)


@pytest.mark.parametrize("x0", [[1, 1], (1.0, 1.0)])
def test_the_form_that_the_refusal_advises_works(x0):
    result = minimize(far_bowl, x0, bounds=([0, 4], [2, None]))
    np.testing.assert_allclose(result.params, [2, 4])
