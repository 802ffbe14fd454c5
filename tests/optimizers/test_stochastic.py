import numpy as np
import optax
import pytest

from jaxreg import SGD, SVRG, Optax, Problem, losses, minimize
from tests.references import K, Y, logistic_by_irls, logistic_derivatives, rosenbrock

X = K / 4
PROBLEM = Problem(losses.logistic, X, Y, l2=1)
SOLUTION = logistic_by_irls(X, Y, 1)


def history(optimizer, epochs):
    return minimize(PROBLEM, optimizer=optimizer, max_steps=epochs, history=True).history


def test_an_epoch_uses_each_row_once_scaled_to_the_whole_sum():
    """For a tiny rate, the updates of four batches add up to four full gradient steps."""
    run = history(SGD(1e-9, batch_size=2), 1)
    grad, _ = logistic_derivatives(X, Y, np.zeros(2), 1)
    np.testing.assert_allclose(run.params[1] / 1e-9, -4 * grad, atol=1e-6)
    assert run.passes.tolist() == [1, 2]


def test_seeds_fix_the_shuffle_without_recompiling(compilations):
    first = history(SGD(0.05, 2, seed=1), 5).params
    with compilations() as compiled:
        np.testing.assert_array_equal(history(SGD(0.05, 2, seed=1), 5).params, first)
        assert np.abs(history(SGD(0.05, 2, seed=2), 5).params - first).max() > 1e-3
    assert compiled == []
    minibatch_optax = Optax(optax.sgd, learning_rate=0.05, batch_size=2, seed=1)
    np.testing.assert_allclose(history(minibatch_optax, 5).params, first, rtol=1e-12)


@pytest.mark.slow
def test_a_constant_rate_hovers_a_schedule_closes_in_and_svrg_converges():
    hovering = minimize(PROBLEM, optimizer=SGD(0.05, 2), max_steps=2000, history=True)
    assert not hovering.converged
    error = np.abs(hovering.history.params[-100:] - SOLUTION).mean()
    closing = history(SGD(lambda k: 2 / (40 + k), 2), 2000).params[-100:]
    assert np.abs(closing - SOLUTION).mean() < error / 20
    reduced = minimize(PROBLEM, optimizer=SVRG(0.05, 2))
    assert reduced.converged
    assert reduced.passes == 1 + 3 * reduced.steps
    np.testing.assert_allclose(reduced.params, SOLUTION, rtol=1e-6)


def test_minibatches_need_rows():
    with pytest.raises(TypeError, match="Minibatches need a Problem"):
        minimize(rosenbrock, [0, 0], optimizer=SGD(0.1))
