"""A method may keep to constraints of its own, outside which the value is lower."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxreg import Optax, Optimizer, Status, minimize

CENTRE = np.array([2.0, 1.5, -1.0])
NEAREST_ON_SIMPLEX = [0.75, 0.25, 0]


def distance(x):
    return jnp.sum((x - CENTRE) ** 2)


class OntoSimplex(Optimizer):
    #: Below 1, the iterates only approach the simplex.
    share: float

    def step(self, objective, point, state):
        target = optax.projections.projection_simplex(point.params - 0.25 * point.grad)
        return objective.at(point.params + self.share * (target - point.params)), state


@pytest.mark.parametrize("start", [CENTRE + 0.1, CENTRE], ids=["near", "at the free minimum"])
@pytest.mark.parametrize("share", [1, 0.5])
@pytest.mark.parametrize("steps", [80, None])
def test_the_result_is_feasible(start, share, steps):
    result = minimize(distance, start, optimizer=OntoSimplex(share), max_steps=steps)
    np.testing.assert_allclose(result.params, NEAREST_ON_SIMPLEX, atol=1e-8)
    assert result.value == pytest.approx(2 * 1.25**2 + 1)


@pytest.mark.slow
def test_under_jit_too():
    solve = jax.jit(
        lambda x0: minimize(distance, x0, optimizer=OntoSimplex(1), max_steps=80).params
    )
    for start in CENTRE + 0.1, CENTRE:
        np.testing.assert_allclose(solve(start), NEAREST_ON_SIMPLEX, atol=1e-5)


@pytest.mark.parametrize("rate", [0.25, np.inf])
def test_an_optax_rule_may_project(rate):
    rule = optax.chain(
        optax.sgd(lambda k: jnp.where(k < 60, 0.25, rate)), optax.keep_params_nonnegative()
    )
    result = minimize(distance, CENTRE + 0.1, optimizer=Optax(rule), max_steps=70)
    assert (result.status == Status.DIVERGED) == (rate == np.inf)
    np.testing.assert_allclose(result.params, [2, 1.5, 0], atol=1e-6)
