"""`minimize` under `jit`, `vmap` and `grad`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg import Problem, Status, losses, minimize
from tests.references import LINE_FIT, K, L, Y, logistic_by_irls, logistic_derivatives


def test_jit_and_vmap_follow_the_callers_precision_and_keep_each_status():
    def solve(rate):
        return minimize(
            lambda x: (x - 3) ** 2, 0, optimizer=jaxreg.GradientDescent(rate), max_steps=200
        )

    results = jax.jit(jax.vmap(solve))(jnp.array([0.3, 1e-6, 5.0]))
    assert results.status.tolist() == [Status.CONVERGED, Status.MAX_STEPS, Status.DIVERGED]
    assert results.converged.tolist() == [True, False, False]
    assert results.params.dtype == jnp.float32
    np.testing.assert_allclose(results.params[::2], [3, 0], atol=1e-3)


def test_grad_passes_through_arguments_and_closures():
    def solution(a, b):
        return minimize(lambda x, a: a * jnp.exp(x) - b * x, 0.5, (a,)).params  # log(b/a)

    with jax.enable_x64(True):
        np.testing.assert_allclose(
            jax.jit(jax.grad(solution, (0, 1)))(2.0, 5.0), [-0.5, 0.2], rtol=1e-6
        )


@pytest.mark.slow
def test_derivative_of_a_fit_with_respect_to_its_penalty():
    def fitted(l2):
        return minimize(Problem(losses.logistic, K, Y, l2=l2)).params

    params = logistic_by_irls(K, Y, 2)
    expected = -np.linalg.solve(logistic_derivatives(K, Y, params, 2)[1], params * [1, 0])
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(jax.jacfwd(fitted))(2.0), expected, rtol=1e-6)


@pytest.mark.slow
def test_derivative_with_respect_to_an_active_bound():
    def solution(cap):
        def f(x):
            return (x[0] - 5) ** 2 + (x[1] - 3 * x[0]) ** 2

        return minimize(f, jnp.zeros(2), bounds=(None, jnp.array([cap, jnp.inf]))).params

    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(jax.jacrev(solution))(1.0), [1, 3], rtol=1e-6)


def test_what_cannot_be_traced_says_so():
    with pytest.raises(ValueError, match="history=True"):
        jax.jit(lambda x: minimize(jnp.cosh, x, history=True))(1.0)
    with pytest.raises(TypeError, match="use minimize"):
        jax.jit(lambda l2: jaxreg.fit(losses.logistic, K, Y, l2=l2))(1.0)


def test_an_offset_column_of_traced_data_in_float32():
    solve = jax.jit(lambda X, y: minimize(Problem(losses.squared, X, y)))
    result = solve(K + 1e5, L)
    assert result.converged
    np.testing.assert_allclose(
        result.params, [LINE_FIT[0], LINE_FIT[1] - 1e5 * LINE_FIT[0]], rtol=1e-4
    )
