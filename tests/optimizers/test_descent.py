"""Named optimizers take the textbook's steps."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import LBFGS, Armijo, Exact, GradientDescent, Newton, Problem, Wolfe, losses, minimize
from tests.references import (
    LINE_FIT,
    K,
    L,
    Y,
    conditioned_matrix,
    logistic_derivatives,
    quadratic,
    rosenbrock,
    with_ones,
)

pytestmark = pytest.mark.slow  # most of these compile a program of their own

A, B = conditioned_matrix(5, 30), np.arange(5.0)
starts = st.lists(st.floats(-3, 3), min_size=2, max_size=2)


def iterates(f, x0, optimizer, steps, args=()):
    return minimize(f, x0, args, optimizer=optimizer, max_steps=steps, history=True).history.params


def on_quadratic(optimizer, steps):
    return iterates(quadratic, np.ones(5), optimizer, steps, (A, B))


@pytest.mark.parametrize("step", [0.01, lambda k: k / (250 + 50 * k)], ids=["fixed", "schedule"])
def test_gradient_step(step):
    x = [np.ones(5)]
    for k in range(20):
        x.append(x[-1] - (step(k) if callable(step) else step) * (A @ x[-1] - B))
    np.testing.assert_allclose(on_quadratic(GradientDescent(step), 20), x, rtol=1e-12)


def test_steps_minimise_the_taylor_models():
    x, rate = np.array([-0.5, 0.2]), 1e-3
    linear, parabola = (jaxreg.taylor(rosenbrock, x, order) for order in (1, 2))
    models = {
        GradientDescent(rate): lambda p: linear(p) + (p - x) @ (p - x) / (2 * rate),
        Newton(1.0): parabola,
    }
    for optimizer, model in models.items():
        step = iterates(rosenbrock, x, optimizer, 1)[1]
        assert all(model(step) < model(step + h) for h in 1e-5 * np.vstack([np.eye(2), -np.eye(2)]))


def test_exact_search_has_the_closed_form_on_a_quadratic():
    x = [np.ones(5)]
    for _ in range(15):
        g = A @ x[-1] - B
        x.append(x[-1] - (g @ g) / (g @ A @ g) * g)
    np.testing.assert_allclose(on_quadratic(GradientDescent(Exact()), 15), x, rtol=1e-8)


def test_exact_search_makes_successive_gradients_orthogonal():
    points = iterates(Problem(losses.logistic, K, Y), [1, 1], GradientDescent(Exact()), 8)
    grads = np.array([logistic_derivatives(K, Y, p)[0] for p in points])
    grads /= np.linalg.norm(grads, axis=1, keepdims=True)
    assert np.abs(np.sum(grads[1:] * grads[:-1], axis=1)).max() < 1e-7


def test_armijo_takes_the_first_halving_that_is_enough():
    x = [np.array([-1.2, 1.0])]
    for _ in range(10):
        g, t = scipy.optimize.rosen_der(x[-1]), 1.0
        while scipy.optimize.rosen(x[-1] - t * g) > scipy.optimize.rosen(x[-1]) - 1e-4 * t * g @ g:
            t /= 2
        x.append(x[-1] - t * g)
    np.testing.assert_allclose(
        iterates(rosenbrock, x[0], GradientDescent(Armijo()), 10), x, rtol=1e-9
    )


@given(starts, st.sampled_from([0.1, 0.9]))
def test_wolfe_steps_meet_the_strong_conditions(x0, curvature):
    points = iterates(rosenbrock, x0, GradientDescent(Wolfe(curvature=curvature)), 10)
    f, grad = scipy.optimize.rosen, scipy.optimize.rosen_der
    for before, after in itertools.pairwise(points):
        step = after - before
        assert f(after) <= f(before) + 1e-4 * grad(before) @ step
        assert abs(grad(after) @ step) <= curvature * abs(grad(before) @ step)


@pytest.mark.parametrize("search", [Exact(), Armijo(), Wolfe()], ids=repr)
def test_no_search_goes_uphill_on_raw_data(search, raw_cancer):
    X, y = raw_cancer
    points = iterates(Problem(losses.logistic, X, y, l2=1), None, GradientDescent(search), 300)
    z = with_ones(X) @ points.T
    values = np.sum(np.logaddexp(0, z) - y[:, None] * z, axis=0) + 0.5 * np.sum(
        points[:, :-1] ** 2, 1
    )
    assert len(values) == 301
    assert np.all(np.diff(values) < 0)


def test_newton_on_logistic_regression_is_reweighted_least_squares():
    points = iterates(Problem(losses.logistic, K, Y), [0, 0], Newton(1.0), 3)
    for before, after in itertools.pairwise(points):
        z = with_ones(K) @ before
        p = 1 / (1 + np.exp(-z))
        root = np.sqrt(p * (1 - p))
        weighted = np.linalg.lstsq(with_ones(K) * root[:, None], root * z + (Y - p) / root)[0]
        np.testing.assert_allclose(after, weighted, rtol=1e-12)


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=2))
def test_one_newton_step_solves_least_squares_from_any_start(x0):
    step = iterates(Problem(losses.squared, K, L), x0, Newton(), 1)[-1]
    np.testing.assert_allclose(step, LINE_FIT, rtol=1e-10)


def test_undamped_newton_seeks_a_saddle_and_the_safe_one_a_minimum():
    def double_well(x):
        return x[0] ** 2 - x[1] ** 2 + x[1] ** 4

    undamped = minimize(double_well, [1, 0.1], optimizer=Newton(1.0), history=True)
    np.testing.assert_allclose(undamped.history.params[-1], 0, atol=1e-9)
    assert not undamped.converged
    for start in [1, 0.1], [1, 0], [0, 0]:
        safe = minimize(double_well, start, optimizer=Newton())
        assert safe.converged
        np.testing.assert_allclose(np.abs(safe.params), [0, 0.5**0.5], atol=1e-7)


def test_newton_with_a_singular_hessian():
    result = minimize(lambda x: jnp.cosh(x[0] + x[1] - 2), [4, 3, 7], optimizer=Newton())
    assert result.converged
    assert (result.params[:2].sum(), result.params[2]) == (pytest.approx(2), 7)


def test_lbfgs_with_exact_searches_solves_a_quadratic_in_as_many_steps_as_parameters():
    np.testing.assert_allclose(on_quadratic(LBFGS(Exact()), 5)[5], np.linalg.solve(A, B), rtol=1e-7)


def test_a_users_step_rule():
    class Halving(jaxreg.StepRule):
        first: float

        def choose(self, line, context):
            return line.at(self.first / 2**context.taken)

    points = iterates(lambda x: 0.5 * x**2, 1, GradientDescent(Halving(0.5)), 2)
    np.testing.assert_allclose(points, [1, 0.5, 0.375])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: GradientDescent(-1), "step must be positive"),
        (lambda: GradientDescent("big"), "step must be a number"),
        (lambda: GradientDescent(Exact), r"write Exact\(\)"),
        (lambda: Armijo(shrink=1), "shrink"),
        (lambda: Wolfe(decrease=0.5, curvature=0.1), "decrease"),
    ],
)
def test_bad_settings(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build()
