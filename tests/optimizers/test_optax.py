"""`Optax` gives optax's own iterates, on the user's pytree."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxreg import Optax, Problem, losses, minimize
from tests.references import K, L

pytestmark = pytest.mark.slow  # most of these compile a program of their own

RNG = np.random.default_rng(0)
START = {"a": RNG.normal(size=(3, 4)), "b": 5 * RNG.normal(size=(4, 2))}
STEPS = 5


def f(params):
    return jnp.sum((params["a"] @ params["b"] - 1) ** 2) / 20


def by_optax(rule, function=f, start=START):
    @jax.jit
    def step(params, state):
        move, state = rule.update(jax.grad(function)(params), state, params)
        return optax.apply_updates(params, move), state

    with jax.enable_x64(True):
        carry = jax.tree.map(jnp.array, start), rule.init(jax.tree.map(jnp.array, start))
        for _ in range(STEPS):
            carry = step(*carry)
        return jax.device_get(carry[0])


def assert_same(ours, theirs, tolerance=1e-9):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance), ours, theirs)


RULES = {
    "lamb": (optax.lamb, {}),
    "muon": (optax.contrib.muon, {}),
    "adafactor": (optax.adafactor, {"min_dim_size_to_factor": 2}),
    "masked": (optax.adamw, {"weight_decay": 0.5, "mask": {"a": True, "b": False}}),
    "keyed": (optax.noisy_sgd, {"key": jax.random.key(3)}),
}


@pytest.mark.parametrize(("factory", "settings"), RULES.values(), ids=RULES)
def test_iterates(factory, settings):
    optimizer = Optax(factory, learning_rate=0.05, **settings)
    result = minimize(f, START, optimizer=optimizer, max_steps=STEPS)
    assert_same(result.params, by_optax(factory(0.05, **settings)))


def test_the_seed_reaches_a_rule_that_draws():
    optimizer = Optax(optax.noisy_sgd, learning_rate=0.05, seed=3)
    result = minimize(f, START, optimizer=optimizer, max_steps=STEPS)
    assert_same(result.params, by_optax(optax.noisy_sgd(0.05, key=jax.random.key(3))))


def test_under_jit():
    optimizer = Optax(optax.lamb(0.05))
    solve = jax.jit(lambda x0: minimize(f, x0, optimizer=optimizer, max_steps=STEPS).params)
    assert_same(solve(jax.tree.map(np.float32, START)), by_optax(optax.lamb(0.05)), 1e-4)


def test_a_nonlinear_model_in_minibatches():
    def model(params, x):
        return params["out"] @ jnp.tanh(params["in"] @ x)

    def total(params):
        return 0.5 * jnp.sum((jax.vmap(model, (None, 0))(params, K / 8) - L) ** 2)

    start = {"in": np.array([[0.1], [0.3]]), "out": np.array([5.0, -2.0])}
    problem = Problem(losses.squared, K / 8, L, model=model, init=start)
    optimizer = Optax(optax.lamb, learning_rate=0.05, batch_size=8)
    result = minimize(problem, optimizer=optimizer, max_steps=STEPS)
    assert_same(result.params, by_optax(optax.lamb(0.05), total, start))


def test_it_prints_as_it_was_written():
    optimizer = Optax(optax.adam, learning_rate=0.1, batch_size=8)
    assert repr(optimizer) == "Optax(adam, learning_rate=0.1, batch_size=8, seed=0)"
