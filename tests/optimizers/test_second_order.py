import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import GaussNewton, LevenbergMarquardt, NewtonCG, Problem, TrustRegion, losses, minimize
from tests.references import K, Y, conditioned_matrix, quadratic, rosenbrock

pytestmark = pytest.mark.slow  # most of these compile a program of their own

LEAVE_SADDLES = [NewtonCG(), TrustRegion(), TrustRegion(exact=False)]
OBSERVED = np.array([2.1, 1.1, 0.8, 0.4, 0.3, 0.1, 0.12, 0.05])


def decay(params, x):
    return params["height"] * jnp.exp(-params["rate"] * x)


def decay_problem(loss=losses.squared, y=OBSERVED, **options):
    return Problem(loss, K[:, 0], y, model=decay, init={"height": 1, "rate": 1}, **options)


@pytest.mark.parametrize("optimizer", LEAVE_SADDLES, ids=["newton-cg", "exact", "steihaug"])
def test_leaves_saddles_and_solves_rosenbrock(optimizer):
    def f(x, mix):
        return mix * rosenbrock(x) + (1 - mix) * (x[0] ** 2 - x[1] ** 2 + x[1] ** 4)

    for start, mix, minimum in (
        ([0, 0], 0.0, [0, 0.5**0.5]),
        ([1, 0], 0.0, [0, 0.5**0.5]),
        ([-1.2, 1], 1.0, [1, 1]),
    ):
        result = minimize(f, start, (mix,), optimizer=optimizer)
        assert result.converged
        np.testing.assert_allclose(np.abs(result.params), minimum, atol=1e-6)


@given(st.integers(0, 1000), st.floats(0, 8), st.booleans())
def test_exact_step_meets_the_conditions_for_the_subproblems_global_minimum(seed, shift, hard):
    """(A + λI)s = b, with A + λI semidefinite, λ ≥ 0, and λ = 0 or ‖s‖ = radius."""
    A = conditioned_matrix(4, 10, seed) - shift * np.eye(4)
    values, vectors = np.linalg.eigh(A)
    b = vectors @ (np.random.default_rng(seed).standard_normal(4) * [not hard, 1, 1, 1])
    s = minimize(quadratic, np.zeros(4), (A, b), optimizer=TrustRegion(2.0), max_steps=1).params
    multiplier = (b - A @ s) @ s / (s @ s)
    np.testing.assert_allclose(A @ s + multiplier * s, b, atol=1e-6)
    assert multiplier >= max(0, -values[0]) - 1e-6
    assert abs(multiplier) < 1e-6 or np.linalg.norm(s) == pytest.approx(2, rel=1e-6)


def test_newton_cg_needs_no_matrix():
    result = minimize(rosenbrock, np.full(20_000, 1.2), optimizer=NewtonCG())
    assert result.converged
    np.testing.assert_allclose(result.params, 1, rtol=1e-6)


def test_gauss_newton_step_is_linearised_least_squares():
    step = minimize(
        decay_problem(), optimizer=GaussNewton(1.0), max_steps=1, history=True
    ).history.params
    z = np.exp(-K[:, 0])
    expected = 1 + np.linalg.lstsq(np.column_stack([z, -K[:, 0] * z]), OBSERVED - z)[0]
    np.testing.assert_allclose([step["height"][1], step["rate"][1]], expected, rtol=1e-12)


@pytest.mark.parametrize("optimizer", [None, LevenbergMarquardt()])
def test_nonlinear_fit_matches_scipy(optimizer):
    tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    peer = scipy.optimize.least_squares(
        lambda p: p[0] * np.exp(-p[1] * K[:, 0]) - OBSERVED, [1, 1], **tight
    ).x
    start = {"height": 1, "rate": 1}
    fit = jaxreg.fit(
        losses.squared, K[:, 0], OBSERVED, model=decay, init=start, optimizer=optimizer
    )
    assert fit.params == pytest.approx({"height": peer[0], "rate": peer[1]}, rel=1e-6)
    np.testing.assert_allclose(
        fit.predict([0, 2]), peer[0] * np.exp(-peer[1] * np.array([0, 2])), rtol=1e-6
    )


def test_tiny_residuals():
    result = minimize(decay_problem(y=2e-9 * np.exp(-K / 2)), {"height": 1e-9, "rate": 1})
    assert result.converged
    assert result.params == pytest.approx({"height": 2e-9, "rate": 0.5}, rel=1e-6, abs=0)


def test_any_loss_weights_and_a_wild_row_of_no_weight():
    X, weights = K.copy(), np.array([2, 0, 1, 3, 1, 1, 0, 2])
    X[1] = 1e18

    def model(p, x):
        return jnp.exp(p[0]) * x + p[1]

    fit = jaxreg.fit(losses.logistic, X, Y, model=model, init=[0, 0], weights=weights)
    linear = jaxreg.fit(losses.logistic, K, Y, weights=weights).params
    np.testing.assert_allclose(fit.params, [np.log(linear[0]), linear[1]], rtol=1e-6)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: minimize(rosenbrock, [0, 0], optimizer=LevenbergMarquardt()), "need a Problem"),
        (lambda: Problem(losses.squared, K, Y, model=decay), "both model=.*and init="),
        (
            lambda: Problem(losses.squared, K, Y, model=lambda p, x: p, init=[1, 2]).value([1, 2]),
            "The model must return a scalar",
        ),
        (lambda: TrustRegion(units="metres"), "units must be"),
    ],
)
def test_refusals(attempt, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        attempt()
