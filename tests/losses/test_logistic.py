import jax
import mpmath
import numpy as np
import pytest

import jaxreg
from jaxreg import losses
from tests.references import LOGISTIC_FIT, K, Y, users_logistic


@pytest.mark.parametrize("y", [0.0, 0.3, 1.0])
def test_logistic_and_its_derivatives_keep_both_tails(y):
    points = [-700, -40, -1, 0, 1e-9, 3, 40, 700]
    with mpmath.workdps(400):
        exact = [
            [
                float(mpmath.diff(lambda z: mpmath.log1p(mpmath.exp(z)) - y * z, z, n))
                for z in points
            ]
            for n in range(3)
        ]
    derivatives = [losses.logistic, jax.grad(losses.logistic), jax.grad(jax.grad(losses.logistic))]
    with jax.enable_x64(True):
        found = [np.asarray(jax.vmap(d, (0, None))(np.array(points), y)) for d in derivatives]
    np.testing.assert_allclose(found, exact, rtol=1e-13)


def test_far_tail():
    problem = jaxreg.Problem(losses.logistic, [[1.0]], [0], intercept=False)
    assert problem.hessian([40])[0, 0] == pytest.approx(4.24835426e-18, rel=1e-8, abs=0)
    assert losses.logistic(np.inf, 1) == 0
    assert losses.logistic(-np.inf, 0) == 0


def test_called_directly_a_loss_works_in_float64():
    assert losses.squared(1 / 3, 0) == pytest.approx(1 / 18, rel=1e-15)
    assert not jax.config.read("jax_enable_x64")


def test_declared_facts_reach_the_fit():
    declared = jaxreg.loss(mean=jax.nn.sigmoid, domain=lambda y: y <= 1)(users_logistic)
    fit = jaxreg.fit(declared, K, Y)
    assert fit.predict([[0]]) == pytest.approx(1 / (1 + np.exp(-LOGISTIC_FIT[1])), rel=1e-6)
    with pytest.raises(ValueError, match="row 2 has 2"):
        jaxreg.fit(declared, K, 2 * Y)
