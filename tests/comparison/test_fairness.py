"""What a comparison reports is what the optimizers did."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize

import jaxreg
from jaxreg import SGD, GradientDescent, SciPy, Status, compare
from tests.references import K, Y, rosenbrock

pytestmark = pytest.mark.slow  # most of these compile a program of their own

PROBLEM = jaxreg.Problem(jaxreg.losses.logistic, K / 4, Y, l2=1)
START = [-1.2, 1]


class Seeded(jaxreg.Optimizer):
    seed: int

    def step(self, objective, point, state):
        rate = 0.1 * jax.random.uniform(jax.random.key(self.seed), minval=0.5)
        return objective.at(point.params - rate * point.grad), state


class WeakState(jaxreg.Optimizer):
    def init(self, objective, point):
        return 0.1

    def step(self, objective, point, rate):
        return objective.at(point.params - rate * point.grad), rate + 0 * point.value


@pytest.fixture
def slow_compiler(monkeypatch):
    """On the clock, each compilation takes an hour."""
    now, hours = time.perf_counter, []

    def listen(event, duration, **details):
        hours.append(event.endswith("backend_compile_duration"))

    monkeypatch.setattr(time, "perf_counter", lambda: now() + 3600 * sum(hours))
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("entrant", [Seeded(0), WeakState(), None, SciPy("trust-ncg")], ids=repr)
def test_compiling_is_never_timed_as_running(entrant, slow_compiler):
    def new_loss(z, y):  # so that even the default method has something to compile
        return (1 + 1 / len(repr(entrant))) * jaxreg.losses.logistic(z, y)

    problem = jaxreg.Problem(new_loss, K[1:] / 4, Y[1:], l2=1)
    runs = compare(problem, {"it": entrant}, seeds=[1, 2], max_steps=100).trials["it"]
    assert max(run.seconds for run in runs) < 600
    assert max(run.history.seconds[-1] for run in runs) < 600
    assert runs[0].compile_seconds > 3000


def test_the_gap_is_the_last_iterates():
    runs = compare(PROBLEM, {"sgd": SGD(0.2, 1)}, max_steps=200)
    gaps = runs["sgd"].history.value - runs.reference.value
    (row,) = runs.rows()
    assert row["gap"] == gaps[-1] > 2 * gaps.min()
    assert row["status"] == "max steps"
    assert "last gap" in str(runs)


def bowl(x):
    return 5 * x**2 + 1


def test_a_finite_blow_up_is_diverged_in_tables_and_plots():
    """Each step multiplies x by 1 − 10·rate."""
    rates = np.array([0.001, 0.2, 0.201, 0.25])
    runs = jaxreg.sweep(bowl, GradientDescent, rates, x0=1, max_steps=20)
    gaps = 5 * (1 - 10 * rates) ** 40
    assert [row["status"] for row in runs.rows()] == ["max steps"] * 2 + ["diverged"] * 2
    np.testing.assert_allclose([row["gap"] for row in runs.rows()], gaps)
    drawn = np.concatenate([dots.get_offsets() for dots in runs.plot().axes[0].collections])
    np.testing.assert_allclose(drawn[:3, 1], gaps[:3])


def test_sgd_that_hovers_far_above_its_start_has_diverged():
    problem = jaxreg.Problem(jaxreg.losses.logistic, K, Y)
    runs = compare(problem, {"wild": SGD(1e3, 1)}, max_steps=50)
    assert np.isfinite(runs["wild"].history.value).all()
    assert runs["wild"].status == Status.DIVERGED
    assert runs.plot().legends[0].get_texts()[0].get_text() == "wild (diverged)"


def test_a_projection_from_outside_has_not_diverged():
    rule = jaxreg.Optax(optax.chain(optax.sgd(0.01), optax.keep_params_nonnegative()))
    f = lambda x: jnp.sum((x - np.array([-5, 1])) ** 2)  # noqa: E731
    runs = compare(f, {"projected": rule}, x0=[-5, 0.9], max_steps=20)
    assert runs["projected"].status == Status.MAX_STEPS


@pytest.mark.parametrize("method", ["L-BFGS-B", "BFGS", "SLSQP"])
@pytest.mark.parametrize("tol", [1e-2, 1e-14])
def test_scipys_tol_is_honoured(method, tol):
    run = compare(rosenbrock, {"it": SciPy(method, tol=tol)}, x0=START)["it"]
    peer = scipy.optimize.minimize(
        scipy.optimize.rosen, START, method=method, jac=scipy.optimize.rosen_der, tol=tol
    )
    np.testing.assert_allclose(run.params, peer.x, rtol=1e-9)


METHODS = "Nelder-Mead Powell CG BFGS Newton-CG L-BFGS-B TNC COBYLA COBYQA SLSQP trust-constr"
METHODS = [*METHODS.split(), "dogleg", "trust-ncg", "trust-exact", "trust-krylov"]


@pytest.mark.parametrize("method", METHODS)
def test_a_mistyped_option_is_an_error(method):
    with pytest.raises((ValueError, TypeError), match="ftoll"):
        SciPy(method, ftoll=0)


@pytest.mark.parametrize("method", METHODS)
def test_running_out_of_steps_is_max_steps(method):
    run = compare(rosenbrock, {"it": SciPy(method)}, x0=START, max_steps=4)["it"]
    assert (run.status, run.steps) == (Status.MAX_STEPS, 4)
    limited = SciPy(method, **{"maxfun" if method == "TNC" else "maxiter": 4})
    assert compare(rosenbrock, {"it": limited}, x0=START)["it"].status == Status.MAX_STEPS
