import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

import jaxreg

pytestmark = pytest.mark.slow  # most of these compile a program of their own

RNG = np.random.default_rng(0)
A = RNG.normal(size=(40, 6)) * [1, 2, 0.5, 1, 3, 1]
B = A @ [0.7, 0, 0, -0.4, 0.5, 0] + RNG.normal(size=40)
METHODS = [None, jaxreg.FISTA(), jaxreg.ProximalNewton()]


def misfit(x, A=A, b=B):
    return 0.5 * jnp.sum((A @ x - b) ** 2)


def lasso(weight):
    return jaxreg.Penalty(
        lambda x: weight * jnp.abs(x).sum(),
        lambda x, rate: jnp.sign(x) * jnp.maximum(jnp.abs(x) - rate * weight, 0),
    )


LASSO = lasso(15.0)
LASSO_SOLUTION = Lasso(15 / 40, fit_intercept=False, tol=1e-14).fit(A, B).coef_


@pytest.mark.parametrize("optimizer", METHODS)
def test_a_penalty_gives_the_lasso(optimizer):
    result = jaxreg.minimize(misfit, np.ones(6), penalty=LASSO, optimizer=optimizer)
    assert result.converged
    np.testing.assert_allclose(result.params, LASSO_SOLUTION, rtol=1e-6)
    assert result.value == pytest.approx(
        0.5 * np.sum((A @ result.params - B) ** 2) + 15 * abs(result.params).sum(), 1e-6
    )


@pytest.mark.parametrize("options", [{"penalty": LASSO}, {"l1": 15.0}], ids=["penalty", "l1"])
def test_proximal_svrg(options):
    problem = jaxreg.Problem(jaxreg.losses.squared, A, B, intercept=False, l1=options.get("l1", 0))
    result = jaxreg.minimize(
        problem, optimizer=jaxreg.SVRG(1e-3, 8), penalty=options.get("penalty")
    )
    assert result.converged
    np.testing.assert_allclose(result.params, LASSO_SOLUTION, rtol=1e-6)


@pytest.mark.parametrize("optimizer", METHODS[:2])
def test_the_simplex(optimizer):
    project = optax.projections.projection_simplex
    result = jaxreg.minimize(misfit, np.zeros(6), projection=project, optimizer=optimizer)
    support = result.params > 0
    # The conditions of Karush, Kuhn and Tucker, solved on the support and checked off it.
    ones = np.ones((support.sum(), 1))
    system = np.block([[A[:, support].T @ A[:, support], ones], [ones.T, 0]])
    *exact, multiplier = np.linalg.solve(system, [*B @ A[:, support], 1])
    assert result.converged
    np.testing.assert_allclose(result.params[support], exact, rtol=1e-6)
    assert np.all(((A @ result.params - B) @ A)[~support] + multiplier > 0)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(0, 3))
def test_non_negative_least_squares(seed, decades):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(40, 6)) * np.logspace(0, decades, 6), rng.normal(size=40)
    project = optax.projections.projection_non_negative
    result = jaxreg.minimize(misfit, np.ones(6), (A, b), projection=project)
    assert result.converged
    np.testing.assert_allclose(result.params, scipy.optimize.nnls(A, b)[0], rtol=1e-6)


def test_the_sphere_tells_the_least_eigenvector_from_the_others():
    vectors = np.linalg.eigh(A.T @ A)[1].T
    options = {"args": (A, 0 * B), "projection": lambda x: x / jnp.linalg.norm(x)}
    result = jaxreg.minimize(misfit, np.ones(6), **options)
    assert result.converged
    np.testing.assert_allclose(abs(result.params), abs(vectors[0]), rtol=1e-6)
    assert not jaxreg.minimize(misfit, vectors[1], max_steps=0, **options).converged


def test_a_linear_function_on_a_ball():
    project = optax.projections.projection_l2_ball
    result = jaxreg.minimize(lambda x: 3 * x[0] + 4 * x[1], [0.0, 0.0], projection=project)
    assert result.converged
    np.testing.assert_allclose(result.params, [-0.6, -0.8], rtol=1e-6)


def test_groups_of_a_pytree():
    def shrink(group, rate):
        return group * jnp.maximum(1 - rate / jnp.linalg.norm(group), 0)

    groups = jaxreg.Penalty(
        lambda p: sum(map(jnp.linalg.norm, p.values())),
        lambda p, rate: {name: shrink(group, rate) for name, group in p.items()},
    )

    def f(p):
        return 0.5 * jnp.sum((p["a"] - np.array([3, 4])) ** 2 + (p["b"] - 0.5) ** 2)

    result = jaxreg.minimize(f, {"a": np.ones(2), "b": np.ones(2)}, penalty=groups)
    assert result.converged
    np.testing.assert_allclose([result.params["a"], result.params["b"]], [[2.4, 3.2], [0, 0]], 1e-6)


def test_a_penalty_that_rounding_hides_earns_no_convergence():
    def f(x):
        return 0.5 * (1e20 * (x[0] - 1) ** 2 + (x[1] - 20) ** 2)

    result = jaxreg.minimize(f, [1.0, 20.0], penalty=LASSO, max_steps=50)
    assert not result.converged or result.params[1] == pytest.approx(5)


def test_grad_passes_through_a_projection():
    def solution(target):
        project = optax.projections.projection_l2_ball
        f = lambda x: jnp.sum((x - target) ** 2)  # noqa: E731
        return jaxreg.minimize(f, jnp.ones(2), projection=project, optimizer=METHODS[1]).params[0]

    # The slopes of a/‖(a, b)‖.
    np.testing.assert_allclose(jax.grad(solution)(jnp.array([3.0, 4.0])), [0.128, -0.096], 1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": LASSO, "optimizer": jaxreg.LBFGS()}, "cannot honour a projection or penalty"),
        ({"penalty": LASSO, "bounds": (0, 1)}, "neither together nor with l1 or bounds"),
        ({"penalty": abs}, r"penalty must be a Penalty\(value, prox\)"),
        ({"projection": lambda x: x[:2]}, "result of projection must be shaped like"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxreg.minimize(misfit, np.ones(6), **options)


@pytest.mark.parametrize(
    "prox",
    [lasso(1.0).prox, lasso(30.0).prox, lambda x, rate: LASSO.prox(x, 1.0)],
    ids=["no weight", "twice the weight", "no rate"],
)
def test_a_prox_that_is_not_the_penalty_s_is_refused(prox):
    with pytest.raises(ValueError, match=r"penalty\.prox does not match penalty\.value"):
        jaxreg.minimize(misfit, np.zeros(6), penalty=jaxreg.Penalty(LASSO.value, prox))


@pytest.mark.parametrize("options", [{"bounds": (0, None)}, {"projection": jax.nn.relu}])
@pytest.mark.parametrize(("target", "is_minimum"), [(0.5, False), (-0.5, True)])
def test_a_corner_with_no_slope_is_a_minimum_only_if_the_function_rises_inward(
    options, target, is_minimum
):
    call = (lambda x, t: (x[0] * x[1] - t) ** 2), [0, 0], (target,)
    assert jaxreg.minimize(*call, max_steps=0, **options).converged == is_minimum
    result = jaxreg.minimize(*call, **options)
    assert result.converged
    assert result.params.prod() == pytest.approx(max(target, 0), 1e-6)


def test_a_plateau_whose_curvature_underflows_ends_the_run():
    result = jaxreg.minimize(
        lambda x: jnp.exp(-x).sum(), [700, 700], projection=jax.nn.relu, max_steps=50
    )
    assert not result.converged


def test_a_curved_valley_under_a_penalty_takes_few_steps():
    def rosenbrock(x):
        return (x[0] - 1) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    result = jaxreg.minimize(rosenbrock, [-1.2, 1], penalty=lasso(0.1), max_steps=50)
    assert result.converged
    # With both positive, y = x² − 0.1/200, and then 2(x − 1) + 0.2x + 0.1 = 0.
    np.testing.assert_allclose(result.params, [19 / 22, (19 / 22) ** 2 - 5e-4], rtol=1e-6)


def test_a_minimum_without_curvature_is_certified_but_not_an_inflection():
    def f(x, cubic):
        return jnp.sum((x - 3) ** 4 + cubic * (x - 3) ** 3)

    flat = jaxreg.minimize(f, [4, 4], (0.0,), projection=jax.nn.relu, max_steps=100)
    assert flat.converged
    np.testing.assert_allclose(flat.params, 3, rtol=1e-6)
    near = np.full(2, 3 + 1e-9)
    assert not jaxreg.minimize(f, near, (1.0,), projection=jax.nn.relu, max_steps=0).converged


def test_parameters_that_climb_hide_none_that_falls_from_its_bound():
    def f(x):
        return 100 * jnp.sum(x[1:] ** 2) + (x[0] ** 2 - 1) ** 2

    result = jaxreg.minimize(f, np.zeros(20), bounds=(0, None))
    assert result.converged
    np.testing.assert_allclose(result.params, np.eye(20)[0], atol=1e-6)
