"""Functions and parameters of every kind that optax, optimistix or SciPy can minimise."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from statsmodels.api import Logit

import jaxreg

pytestmark = pytest.mark.slow  # most of these compile a program of their own

LBFGS = jaxreg.LBFGS()


def outside(value, gradient):
    """NumPy's code, with its gradient as a backward rule."""

    @jax.custom_vjp
    def f(x):
        return jax.pure_callback(value, jax.ShapeDtypeStruct((), x.dtype), x)

    f.defvjp(
        lambda x: (f(x), x),
        lambda x, up: (
            up * jax.pure_callback(gradient, jax.ShapeDtypeStruct(x.shape, x.dtype), x),
        ),
    )
    return f


def on_numpy(function):
    return lambda x: function(np.asarray(x))


rosenbrock = outside(on_numpy(scipy.optimize.rosen), on_numpy(scipy.optimize.rosen_der))


@jax.custom_vjp
def softplus(x):
    return jnp.logaddexp(0, x)


softplus.defvjp(lambda x: (softplus(x), x), lambda x, up: (up * jax.nn.sigmoid(x),))


def root(a):
    """By Heron's method, which only forward mode can differentiate."""
    unsettled = lambda s: abs(s[0] - s[1]) > 1e-15 * s[0]  # noqa: E731
    return lax.while_loop(unsettled, lambda s: ((s[0] + a / s[0]) / 2, s[0]), (a + 1, 0 * a))[0]


@pytest.mark.parametrize("optimizer", [None, LBFGS, jaxreg.NewtonCG()])
def test_a_callback_to_outside_code(optimizer):
    result = jaxreg.minimize(rosenbrock, [-1.2, 1.0, 0.5], optimizer=optimizer)
    assert result.converged
    assert "differences of gradients" in result.message
    np.testing.assert_allclose(result.params, 1, rtol=1e-6)


@pytest.mark.parametrize("optimizer", [None, jaxreg.GradientDescent(2.0)])
def test_a_backward_rule(optimizer):
    shares = np.array([0.2, 0.5, 0.7])
    result = jaxreg.minimize(
        lambda x: jnp.sum(softplus(x) - shares * x), np.ones(3), optimizer=optimizer
    )
    assert result.converged
    np.testing.assert_allclose(result.params, scipy.special.logit(shares), rtol=1e-6, atol=1e-12)


def in_units(x, units):
    return jnp.sum(softplus(x / units) - 0.2 * x / units) + (x[0] / units[0] - x[1] / units[1]) ** 2


@settings(max_examples=15)
@given(st.tuples(st.integers(-9, 9), st.integers(-9, 9)))
def test_differences_hold_in_any_units(powers):
    units = 10.0 ** np.array(powers)
    result = jaxreg.minimize(in_units, units * [1, 2], args=(units,))
    assert result.converged
    np.testing.assert_allclose(result.params / units, np.log(0.25), rtol=1e-6)


@pytest.mark.parametrize(
    ("value", "gradient"),
    [
        (lambda x: x[0] ** 2 - x[1] ** 2, lambda x: 2 * x * [1, -1]),
        (lambda x: x[0] ** 2 + x[1] ** 3, lambda x: np.array([2 * x[0], 3 * x[1] ** 2])),
    ],
    ids=["saddle", "inflection"],
)
def test_differences_take_no_other_flat_point_for_a_minimum(value, gradient):
    f = outside(on_numpy(value), on_numpy(gradient))
    assert not jaxreg.minimize(f, [0.0, 0.0], max_steps=0).converged


@pytest.mark.parametrize("optimizer", [None, LBFGS])
def test_a_while_loop(optimizer):
    def f(x):
        return (root(x[0]) - 3) ** 2 + (root(x[0] + x[1]) - 4) ** 2

    result = jaxreg.minimize(f, [5.0, 5.0], optimizer=optimizer)
    assert result.message == "Converged."
    np.testing.assert_allclose(result.params, [9, 7], rtol=1e-6)


def test_a_rows_loss_may_have_a_backward_rule(cancer):
    X, y = cancer[0][:, :3], cancer[1]
    fit = jaxreg.fit(lambda z, y: softplus(z) - y * z, X, y)
    peer = Logit(y, np.column_stack([X, np.ones(len(y))])).fit(disp=0, tol=1e-12)
    assert "differences of gradients" in fit.message
    np.testing.assert_allclose(fit.params, peer.params, rtol=1e-6)
    np.testing.assert_allclose(fit.summary("model").std_error, peer.bse, rtol=1e-6)


@pytest.mark.parametrize("link", [root, softplus])
def test_a_rows_model_may_go_one_way(link):
    x = np.arange(1.0, 7.0)
    y = np.sqrt(2 + 0.5 * x) if link is root else np.logaddexp(0, 2 + 0.5 * x)
    fit = jaxreg.fit(
        jaxreg.losses.squared, x, y, model=lambda p, x: link(p[0] + p[1] * x), init=[1, 1]
    )
    np.testing.assert_allclose(fit.params, [2, 0.5], rtol=1e-6)


def test_a_function_with_no_derivative_is_refused():
    def f(x):
        return jax.pure_callback(np.sum, jax.ShapeDtypeStruct((), x.dtype), x)

    with pytest.raises(TypeError, match=r"cannot differentiate f .* jax\.custom_vjp"):
        jaxreg.minimize(f, [1.0, 2.0])


TIMES = np.linspace(0, 2, 9)
OBSERVED = 3 * np.exp(-0.7 * TIMES) + 0.05 * np.cos(7 * TIMES)


def decay(t, y, rate):
    return -rate * y


@pytest.mark.parametrize(
    ("adjoint", "call"),
    [
        ("RecursiveCheckpointAdjoint", "minimize"),
        pytest.param("BacksolveAdjoint", "minimize", marks=pytest.mark.slow),
        ("ForwardMode", "least_squares"),
    ],
)
def test_a_differential_equation(adjoint, call):
    def residuals(p):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(decay),
            diffrax.Tsit5(),
            *(0, 2, 0.1, p[0], p[1]),
            saveat=diffrax.SaveAt(ts=TIMES),
            stepsize_controller=diffrax.PIDController(1e-8, 1e-8),
            adjoint=getattr(diffrax, adjoint)(),
        )
        return solution.ys - OBSERVED

    f = residuals if call == "least_squares" else lambda p: jnp.sum(residuals(p) ** 2)
    result = getattr(jaxreg, call)(f, [1.0, 0.2])
    exact = scipy.optimize.curve_fit(
        lambda t, a, b: a * np.exp(-b * t), TIMES, OBSERVED, xtol=1e-14, ftol=1e-14
    )[0]
    assert result.converged
    np.testing.assert_allclose(result.params, exact, rtol=1e-6)


class Neuron(eqx.Module):
    layer: eqx.nn.Linear
    gain: jax.Array
    activation: object
    shift: float
    order: np.ndarray

    def __call__(self, x):
        return self.activation(self.layer(x[self.order]))[0] + self.shift + 0 * self.gain


@pytest.mark.parametrize("optimizer", [None, jaxreg.Optax(optax.lbfgs)])
def test_an_equinox_module_keeps_its_other_leaves(optimizer):
    X = np.random.default_rng(0).normal(size=(30, 2))
    y = np.tanh(X @ [0.5, -0.3] + 0.1) + 2
    layer = eqx.nn.Linear(2, 1, key=jax.random.key(0))
    start = Neuron(layer, jnp.array(1.0), jnp.tanh, 2.0, np.array([1, 0]))

    def f(model):
        return jnp.sum((jax.vmap(model)(X) - y) ** 2) + (model.gain - 4) ** 2

    result = jaxreg.minimize(f, start, optimizer=optimizer)
    fitted = result.params
    assert result.converged
    assert (fitted.activation, fitted.shift, fitted.order.tolist()) == (jnp.tanh, 2.0, [1, 0])
    assert eqx.is_inexact_array(fitted.gain)
    np.testing.assert_allclose([*fitted.layer.weight[0], fitted.gain], [-0.3, 0.5, 4], rtol=1e-6)


def test_a_kept_function_is_read_afresh():
    target = [1.0]
    start = {"x": 0.0, "miss": lambda x: x - target[0], "name": "a", "on": True}
    for target[0] in (1.0, 2.0):
        found = jaxreg.minimize(lambda p: p["miss"](p["x"]) ** 2, start).params
        assert found == start | {"x": pytest.approx(target[0])}


@pytest.mark.parametrize("optimizer", [None, jaxreg.Optax(optax.sgd, learning_rate=0.02)])
def test_complex_parameters(optimizer):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(6, 2, 2)) @ [1, 1j], rng.normal(size=(6, 2)) @ [1, 1j]
    result = jaxreg.least_squares(lambda z: A @ z - b, [0j, 0j], optimizer=optimizer)
    assert result.converged
    np.testing.assert_allclose(result.params, np.linalg.lstsq(A, b)[0], rtol=1e-6)


def test_aux_is_that_of_the_solution():
    def f(x, b):
        return jnp.exp(x) - b * x, {"exp": jnp.exp(x), "count": 3}

    assert jaxreg.minimize(f, 0.0, (2.0,), has_aux=True).aux == {
        "exp": pytest.approx(2),
        "count": 3,
    }
    traced = jax.jit(lambda b: jaxreg.minimize(f, 0.0, (b,), has_aux=True).aux["exp"])
    assert traced(5.0) == pytest.approx(5, rel=1e-3)
    with pytest.raises(TypeError, match="pass has_aux=True"):
        jaxreg.minimize(f, 0.0, (2.0,))
    with pytest.raises(TypeError, match="must return a pair"):
        jaxreg.minimize(jnp.cosh, 1.0, has_aux=True)


@pytest.mark.parametrize("optimizer", [None, jaxreg.GaussNewton(), jaxreg.LevenbergMarquardt()])
def test_least_squares_of_a_pytree(optimizer):
    def residuals(p, y):
        return {"data": p["a"] * jnp.exp(-p["b"] * TIMES) - y, "prior": 0.1 * p["b"]}

    def flat(p):
        return np.append(p[0] * np.exp(-p[1] * TIMES) - OBSERVED, 0.1 * p[1])

    result = jaxreg.least_squares(residuals, {"a": 1, "b": 1}, (OBSERVED,), optimizer=optimizer)
    exact = scipy.optimize.least_squares(flat, [1, 1], "cs", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    assert result.converged
    np.testing.assert_allclose(
        [*result.params.values(), result.value], [*exact.x, exact.cost], 1e-6
    )


def test_least_squares_with_a_backward_rule_or_too_few_residuals():
    result = jaxreg.least_squares(lambda x: softplus(x) - np.array([1.0, 2.0]), [0.0, 0.0])
    np.testing.assert_allclose(result.params, np.log(np.expm1([1, 2])), rtol=1e-6)
    result = jaxreg.least_squares(lambda x: x @ x - 4, [1.0, 2.0, 3.0])
    assert result.converged
    assert np.linalg.norm(result.params) == pytest.approx(2)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_the_default_factorises_a_matrix(seed, noise):
    rng = np.random.default_rng(seed)
    M = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 15)) + noise * rng.normal(size=(20, 15))
    start = rng.normal(size=(20, 3)), rng.normal(size=(3, 15))
    result = jaxreg.minimize(lambda p, M: jnp.sum((p[0] @ p[1] - M) ** 2), start, (M,))
    left, values, right = np.linalg.svd(M)
    assert result.converged
    assert result.steps < 100
    np.testing.assert_allclose(
        np.dot(*result.params), left[:, :3] * values[:3] @ right[:3], atol=1e-6
    )


@pytest.mark.parametrize(
    "f",
    [
        lambda x: jnp.sum((x**3) ** 2),
        lambda x: (x[0] ** 3 + x[1] ** 3) ** 2 + (x[0] * x[1] ** 2) ** 2 + x[2] ** 6,
        lambda x: jnp.sum((np.array([[1, 2, 0], [0, 1, -1], [3, 0, 1], [1, 1, 1]]) @ x**3) ** 2),
        lambda x: jnp.sum(((np.tri(3) @ x) ** 3) ** 2),
        lambda x: (x @ x) ** 2,
    ],
)
def test_the_default_ends_promptly_where_the_hessian_vanishes(f):
    result = jaxreg.minimize(f, [1.0, -0.5, 2.0])
    assert result.converged
    assert result.steps < 200
    np.testing.assert_allclose(result.params, 0, atol=1e-6)
