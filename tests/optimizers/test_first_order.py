"""Each method against its recurrence written out in NumPy, its proven rate, or a peer."""

import numpy as np
import optax
import pytest
import scipy.sparse.linalg

import jaxreg
from jaxreg import BFGS, LBFGS, BarzilaiBorwein, ConjugateGradient, Exact, Nesterov, Optax, minimize
from tests.references import conditioned_matrix, quadratic, rosenbrock

pytestmark = pytest.mark.slow  # most of these compile a program of their own

A, B = conditioned_matrix(5, 30), np.arange(5.0)
SOLUTION = np.linalg.solve(A, B)


def iterates(optimizer, steps):
    options = {"optimizer": optimizer, "max_steps": steps, "history": True}
    return minimize(quadratic, np.ones(5), (A, B), **options).history.params


def test_heavy_ball_has_polyaks_rate():
    root = np.sqrt(30)
    rate = (root - 1) / (root + 1)
    errors = np.linalg.norm(
        iterates(jaxreg.HeavyBall(4 / (1 + root) ** 2, rate**2), 40) - SOLUTION, axis=1
    )
    # At the best momentum the extreme modes are critically damped, and decay as k·rateᵏ.
    assert (errors[40] / 40 / (errors[20] / 20)) ** (1 / 20) == pytest.approx(rate, rel=0.01)


def test_nesterovs_recurrence():
    x, ahead, t = [np.ones(5)], np.ones(5), 1
    for _ in range(30):
        x.append(ahead - (A @ ahead - B) / 30)
        following = (1 + np.sqrt(1 + 4 * t**2)) / 2
        ahead, t = x[-1] + (t - 1) / following * (x[-1] - x[-2]), following
    np.testing.assert_allclose(iterates(Nesterov(1 / 30, restart=False), 30), x, rtol=1e-10)


def test_restart_speeds_nesterov_up():
    assert len(iterates(Nesterov(1 / 30), 5000)) < 0.7 * len(
        iterates(Nesterov(1 / 30, False), 5000)
    )


@pytest.mark.parametrize("method", [ConjugateGradient, BFGS])
def test_with_exact_searches_the_iterates_are_linear_conjugate_gradients(method):
    expected = [np.ones(5)]
    scipy.sparse.linalg.cg(
        A, B, np.ones(5), rtol=1e-13, callback=lambda x: expected.append(x.copy())
    )
    np.testing.assert_allclose(iterates(method(Exact()), 5), expected[:6], atol=1e-8)


def test_lbfgs_is_the_two_loop_recursion():
    points = iterates(LBFGS(0.5, memory=3), 8)
    grads = points @ A - B
    s, y = np.diff(points, axis=0), np.diff(grads, axis=0)
    for k in range(1, 8):
        inverse = s[k - 1] @ y[k - 1] / (y[k - 1] @ y[k - 1]) * np.eye(5)
        for i in range(max(k - 3, 0), k):
            left = np.eye(5) - np.outer(s[i], y[i]) / (s[i] @ y[i])
            inverse = left @ inverse @ left.T + np.outer(s[i], s[i]) / (s[i] @ y[i])
        np.testing.assert_allclose(s[k], -0.5 * inverse @ grads[k], atol=1e-12)


def test_barzilai_borwein_step_lengths():
    points = iterates(BarzilaiBorwein(), 6)
    s = np.diff(points, axis=0)
    lengths = np.sum(s * s, axis=1) / np.sum(s * (s @ A), axis=1)
    np.testing.assert_allclose(s[1:], -lengths[:-1, None] * (points[1:-1] @ A - B), rtol=1e-9)


@pytest.mark.parametrize(
    "optimizer", [BFGS(), ConjugateGradient(), BarzilaiBorwein(), Nesterov()], ids=repr
)
def test_rosenbrock(optimizer):
    result = minimize(rosenbrock, [-1.2, 1], optimizer=optimizer)
    assert result.converged
    np.testing.assert_allclose(result.params, 1, rtol=1e-6)


def test_optax_takes_adams_steps_and_a_new_rate_does_not_recompile(compilations):
    def adam(rate):
        x, mean, square = [np.ones(5)], 0, 0
        for k in range(1, 11):
            g = A @ x[-1] - B
            mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
            x.append(x[-1] - rate * mean / (1 - 0.9**k) / (np.sqrt(square / (1 - 0.999**k)) + 1e-8))
        return x

    np.testing.assert_allclose(
        iterates(Optax(optax.adam, learning_rate=0.1), 10), adam(0.1), atol=1e-9
    )
    with compilations() as compiled:
        np.testing.assert_allclose(
            iterates(Optax(optax.adam, learning_rate=0.2), 10), adam(0.2), atol=1e-9
        )
    assert compiled == []


def test_optax_with_a_line_search():
    result = minimize(quadratic, np.ones(5), (A, B), optimizer=Optax(optax.lbfgs()))
    assert result.converged
    np.testing.assert_allclose(result.params, SOLUTION, rtol=1e-6)
