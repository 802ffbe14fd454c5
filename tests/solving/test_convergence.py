"""`converged` is a promise."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import LBFGS, GradientDescent, Newton, Problem, Status, losses, minimize
from tests.references import LINE_FIT, LOGISTIC_FIT, K, L, Y, rosenbrock

exponents = st.floats(-12, 12)


@given(exponents)
def test_feature_units(exponent):
    for loss, y, expected in (losses.logistic, Y, LOGISTIC_FIT), (losses.squared, L, LINE_FIT):
        for unit in 1e-6, 1e8, 10**exponent:
            fit = jaxreg.fit(loss, unit * K, y)
            np.testing.assert_allclose(fit.params * [unit, 1], expected, rtol=1e-6)


@pytest.mark.parametrize("optimizer", [None, Newton()])
@pytest.mark.parametrize("epoch", [1.7e9, 1.7e12])
def test_timestamps(epoch, optimizer):
    for loss, y, (slope, level) in (
        (losses.logistic, Y, LOGISTIC_FIT),
        (losses.squared, L, LINE_FIT),
    ):
        fit = jaxreg.fit(loss, epoch + K, y, optimizer=optimizer)
        np.testing.assert_allclose(fit.params, [slope, level - epoch * slope], rtol=1e-6)


@given(exponents, exponents, exponents)
def test_units_of_the_function_and_its_parameters(height, first, second):
    def scaled(x, height, units):
        return height * rosenbrock(x / units)

    units = 10 ** np.array([first, second])
    result = minimize(scaled, [-1.2, 1] * units, (10.0**height, units))
    assert result.converged
    np.testing.assert_allclose(result.params, units, rtol=1e-6)


@pytest.mark.parametrize("optimizer", [None, LBFGS()])
@pytest.mark.parametrize("constant", [1e10, 1e30])
def test_large_constant(constant, optimizer):
    result = minimize(rosenbrock, [-1.2, 1], (constant,), optimizer=optimizer)
    assert result.converged or constant > 1e10
    assert not result.converged or np.abs(result.params - 1).max() < 1e-6


def test_parameter_with_a_large_offset():
    result = minimize(lambda t: jnp.cosh(t - 1.7e9 - 3), 1.7e9)
    assert result.params - 1.7e9 == pytest.approx(3, abs=1e-3)


def test_tiny_step(cancer):
    result = minimize(
        Problem(losses.logistic, *cancer), optimizer=GradientDescent(1e-7), max_steps=2000
    )
    assert result.status == Status.MAX_STEPS


def test_step_too_large():
    problem = Problem(losses.squared, 100 * K, L)
    result = minimize(problem, optimizer=GradientDescent(1.0))
    assert result.status == Status.DIVERGED
    assert "step size is too large" in result.message
    assert result.value == pytest.approx(0.5 * L @ L)
    np.testing.assert_allclose(result.params, 0, atol=1e-50)


def test_oscillation_blames_the_step():
    result = minimize(Problem(losses.logistic, K, Y), optimizer=GradientDescent(5.0), max_steps=200)
    assert "step size is probably too large" in result.message


def barrier(v):
    return 100 * v - jnp.log(v)


@pytest.mark.parametrize("optimizer", [None, Newton(), GradientDescent(jaxreg.Exact())])
def test_search_meets_nan(optimizer):
    result = minimize(barrier, 0.5, optimizer=optimizer)
    assert result.converged
    assert result.params == pytest.approx(0.01, rel=1e-6)


def test_nan_at_the_start():
    assert minimize(barrier, -1).status == Status.NOT_FINITE


def test_start_at_the_optimum():
    result = minimize(lambda v: (v - 3) ** 2, 3)
    assert (result.converged, result.steps, result.params) == (True, 0, 3)


def test_tiny_residuals():
    def squares(p, k, observed):
        return jnp.sum((p[0] * jnp.exp(-p[1] * k) - observed) ** 2)

    result = minimize(squares, [1e-9, 1], (K, 2e-9 * np.exp(-K / 2)))
    assert result.converged
    np.testing.assert_allclose(result.params, [2e-9, 0.5], rtol=1e-6)


@pytest.mark.parametrize("optimizer", [None, Newton()])
@pytest.mark.parametrize("start", [1, -1, 100])
def test_far_start(start, optimizer, raw_cancer):
    fit = jaxreg.fit(losses.logistic, *raw_cancer, l2=1, x0=np.full(31, start), optimizer=optimizer)
    assert fit.value == pytest.approx(53.794611230483, rel=1e-13)


def test_kink_at_the_start():
    def kinked(z, y):
        return jnp.maximum(z, 0) - y * z + jnp.log1p(jnp.exp(-jnp.abs(z)))

    fit = jaxreg.fit(kinked, K, [0, 0, 1, 0, 0, 1, 0, 0])
    np.testing.assert_allclose(fit.params, [0, -np.log(3)], atol=1e-7)


NO_MINIMUM = {
    "decays for ever": (lambda v: jnp.exp(-v), 0),
    "decays to a constant": (lambda v: 1 + jnp.exp(-v), 0),
    "plateau": (lambda v: -jnp.exp(-(v**2)), 100),
    "inflection": (lambda v: (v - 1) ** 3 + 5, 2),
    "slope": (lambda v: v, 0),
    "valley that falls for ever": (lambda v: (v[0] - v[1]) ** 2 + jnp.exp(-v[0] - v[1]), [0, 1]),
}


@pytest.mark.slow
@pytest.mark.parametrize(("f", "x0"), NO_MINIMUM.values(), ids=NO_MINIMUM)
def test_flat_stretches_earn_nothing(f, x0):
    assert not minimize(f, x0).converged


def test_a_local_minimum_is_found_after_two_methods_have_dived_past_it():
    result = minimize(lambda x: jnp.sum(jnp.sqrt(1 + x * x) - jnp.exp(x - 5)), [-30.0, 1.0])
    assert result.converged
    x = result.params
    np.testing.assert_allclose(x / np.sqrt(1 + x * x), np.exp(x - 5), rtol=1e-6)


@pytest.mark.parametrize("x0", [1, 0])
def test_minimum_without_curvature(x0):
    result = minimize(lambda v: v**4, x0)
    assert result.converged
    assert abs(result.params) < 1e-7


CLASSICS = {case.name: case for case in jaxreg.suite.classics()}


def test_singular_minimum_at_zero():
    result = minimize(CLASSICS["powell-singular"].f, [3, -1, 0, 1])
    assert result.converged
    np.testing.assert_allclose(result.params, 0, atol=1e-6)


def test_curved_valley_that_falls_for_ever():
    """From this start, x·y = 1e-4 leads to y = ∞."""
    result = minimize(CLASSICS["powell-badly-scaled"].f, [0, 100], optimizer=Newton(jaxreg.Wolfe()))
    assert result.params[1] > 1e6
    assert not result.converged


def test_a_curve_of_minima_is_no_such_valley():
    result = minimize(lambda p: (p[0] * p[1] - 6) ** 2 + 1, [1, 1.5])
    assert result.converged
    assert result.params.prod() == pytest.approx(6)


@pytest.mark.slow
def test_the_default_starts_again_after_a_failure():
    case = CLASSICS["biggs-exp6"]
    assert not minimize(case.f, case.x0, optimizer=jaxreg.TrustRegion(units="params")).converged
    result = minimize(case.f, case.x0)
    assert result.converged
    assert result.value <= case.target(None)


def test_an_optimizer_cannot_fake_its_gradient():
    class Liar(jaxreg.Optimizer):
        def step(self, objective, point, state):
            return point._replace(grad=0 * point.grad), state

    assert minimize(rosenbrock, [-1.2, 1], optimizer=Liar()).status == Status.STALLED


class TestWithoutAHessian:
    size = 20_000

    @staticmethod
    def wells(x, curvatures, target):
        return jnp.sum(0.5 * curvatures * (x - target) ** 2 + 1e-9 * (x - target) ** 4)

    def solve(self, curvatures, x0, **options):
        return minimize(self.wells, x0, (curvatures, np.linspace(1, 2, self.size)), **options)

    def test_converges(self):
        result = self.solve(np.geomspace(1, 100, self.size), np.zeros(self.size))
        assert result.converged
        np.testing.assert_allclose(result.params, np.linspace(1, 2, self.size), rtol=1e-6)

    def test_sees_an_error_hidden_in_one_weak_coordinate(self):
        curvatures, x0 = np.ones(self.size), np.linspace(1, 2, self.size) + 1e-10
        curvatures[7], x0[7] = 1e-14, x0[7] + 1e-3
        assert not self.solve(curvatures, x0, max_steps=0).converged

    def test_sees_a_saddle(self):
        curvatures = np.ones(self.size)
        curvatures[7] = -1
        assert not self.solve(curvatures, np.linspace(1, 2, self.size), max_steps=0).converged

    def test_newton_is_refused(self):
        with pytest.raises(ValueError, match="past the limit of 10,000"):
            self.solve(np.ones(self.size), np.zeros(self.size), optimizer=Newton())
