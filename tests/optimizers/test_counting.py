"""One rule counts passes for every optimizer, wherever in a step the requests are made."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

import jaxreg
from jaxreg import SGD, Optax, Optimizer, Problem, losses, minimize
from tests.references import K, Y, rosenbrock

PROBLEM = Problem(losses.logistic, K / 4, Y, l2=1)
BATCHES = np.arange(8).reshape(4, 2)


class OwnSGD(Optimizer):
    style: str

    def step(self, objective, point, state):
        source = objective.uncounted() if self.style == "uncounted" else objective

        def update(params, rows):
            return params - 0.05 * source.minibatch(rows).at(params).grad, None

        params = point.params
        if self.style == "unrolled":
            for rows in BATCHES:
                params = update(params, rows)[0]
        elif self.style == "averaged":
            params = jax.vmap(lambda rows: update(params, rows)[0])(BATCHES).mean(axis=0) + 0.1
        else:
            params = lax.scan(update, params, BATCHES)[0]
        if self.style in ("charged", "uncounted"):
            objective.charge(1)
        return objective.at(params), state


@pytest.mark.parametrize("style", ["scanned", "unrolled", "averaged", "charged", "uncounted"])
def test_a_users_sgd_costs_what_the_built_in_does(style):
    assert minimize(PROBLEM, optimizer=SGD(0.05, 2), max_steps=30).passes == 31
    assert minimize(PROBLEM, optimizer=OwnSGD(style), max_steps=30).passes == 31


class OwnSVRG(Optimizer):
    def step(self, objective, point, state):
        def update(index, params):
            batch = objective.minibatch(jnp.asarray(BATCHES)[index])
            return params - 0.05 * (
                point.grad + batch.at(params).grad - batch.at(point.params).grad
            )

        return objective.at(lax.fori_loop(0, 4, update, point.params)), state


def test_a_full_gradient_that_is_read_is_counted():
    assert minimize(PROBLEM, optimizer=OwnSVRG(), max_steps=5).passes == 1 + 3 * 5


class Halving(Optimizer):
    def step(self, objective, point, state):
        def too_long(rate):
            return objective.at(point.params - rate * point.grad).value >= point.value

        rate = lax.while_loop(too_long, lambda rate: rate / 2, 1.0)
        return objective.at(point.params - rate * point.grad), state


class Sometimes(Optimizer):
    def init(self, objective, point):
        return 0

    def step(self, objective, point, taken):
        ahead = jax.jit(lambda: objective.at(point.params - 1e-4 * point.grad).grad)
        grad = lax.cond(taken % 3 == 0, ahead, lambda: point.grad)
        return objective.at(point.params - 1e-4 * grad), taken + 1


SEARCHERS = {
    "while": Halving(),
    "cond": Sometimes(),
    "optax zoom": Optax(optax.lbfgs),
    "optax backtracking": Optax(optax.lbfgs(linesearch=optax.scale_by_backtracking_linesearch(20))),
}


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", SEARCHERS.values(), ids=SEARCHERS)
def test_passes_are_the_evaluations_that_ran(optimizer):
    calls = []

    def watched(x, note=lambda _: calls.append(1)):
        jax.debug.callback(note, x)
        return rosenbrock(x)

    def run(steps):
        calls.clear()
        result = minimize(watched, [-1.2, 1], optimizer=optimizer, max_steps=steps)
        jax.effects_barrier()
        return result.passes, len(calls)

    # Both runs make the same two tests for convergence, which the difference leaves out.
    passes, evaluations = np.subtract(run(12), run(2))
    assert passes == evaluations > 10


@pytest.mark.slow
def test_counts_hold_under_vmap():
    starts = np.array([[-1.2, 1], [3, 3]])
    solve = lambda x0: minimize(rosenbrock, x0, optimizer=Halving(), max_steps=5).passes  # noqa: E731
    assert jax.vmap(solve)(starts).tolist() == [solve(x0) for x0 in starts]


class OwnNewtonCG(Optimizer):
    def step(self, objective, point, state):
        product = lambda vector: objective.hvp(point.params, vector)  # noqa: E731
        move = jax.scipy.sparse.linalg.cg(product, point.grad, tol=0, maxiter=2)[0]
        return objective.at(point.params - move), state


def test_products_inside_jaxs_own_solver_are_counted():
    """Conjugate gradients takes one product for its first residual, and one for each iteration."""
    result = minimize(PROBLEM, optimizer=OwnNewtonCG(), max_steps=2)
    assert result.passes == 1 + 2 * (3 + 1)
    newton = minimize(PROBLEM, optimizer=jaxreg.Newton(1.0), max_steps=2)
    np.testing.assert_allclose(result.params, newton.params, rtol=1e-9)
