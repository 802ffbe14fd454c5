import io
import itertools
import signal
import subprocess
import sys
import time

import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import GradientDescent, Newton, Status, Stop, minimize
from tests.references import rosenbrock


def halving(**options):
    """Its iterates are 2⁻ᵏ."""
    return minimize(lambda x: 0.5 * x**2, 1, optimizer=GradientDescent(0.5), **options)


def test_pytrees_keep_their_shape_and_args_pass_through():
    def f(p, target, power, label):
        assert (power, label) == (2, "text")
        return jnp.sum((p["w"] - target) ** power) + (p["b"][0] - 1) ** 2

    target = np.arange(6.0).reshape(2, 3)
    result = minimize(f, {"w": np.zeros((2, 3), int), "b": (0,)}, (target, 2, "text"), history=True)
    assert result.converged
    np.testing.assert_allclose(result.params["w"], target, atol=1e-12)
    assert result.params["b"] == (pytest.approx(1),)
    assert result.history.params["w"].shape == (result.steps + 1, 2, 3)


@pytest.mark.parametrize(
    ("stop", "steps"), [(Stop(grad=0.1), 4), (Stop(step=0.01), 7), (Stop(value=0.01), 4)]
)
def test_the_textbooks_stopping_tests(stop, steps):
    result = halving(stop=stop)
    assert (result.status, result.steps, result.params) == (Status.STOPPED, steps, 2.0**-steps)
    assert not result.converged


def test_a_smaller_tol_is_stricter():
    assert halving(tol=1e-3).params > halving().params > halving(tol=1e-12).params > 0


def test_history_spans_bursts_and_the_default_budget_is_ample():
    result = minimize(lambda x: 0.5 * x**2, 1, optimizer=GradientDescent(1e-5), history=True)
    assert result.steps >= 10_000
    np.testing.assert_allclose(result.history.params, (1 - 1e-5) ** np.arange(result.steps + 1))
    assert np.all(np.diff(result.history.seconds) >= 0)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(is_terminal, monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(time, "monotonic", itertools.count(time.monotonic(), 60).__next__)
    halving()
    assert ("Ctrl-C stops" in stream.getvalue()) == is_terminal


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_run():
    program = """
import signal, threading, jaxreg
signal.signal(signal.SIGINT, signal.default_int_handler)
def run(steps):
    crawl = jaxreg.GradientDescent(1e-13)
    jaxreg.minimize(lambda x: (x**2).sum(), [1.0] * 5000, optimizer=crawl, max_steps=steps)
run(1)
threading.Timer(1, lambda: print(flush=True)).start()
run(10**9)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x0": None}, "x0 is needed"),
        ({"x0": [np.nan, 1]}, "x0 has NaN"),
        ({"x0": {}}, "no parameters"),
        ({"x0": "ab"}, "it must hold numbers or arrays"),
        ({"f": 3}, "f must be a function"),
        ({"f": lambda x: x}, "must return a scalar"),
        ({"f": lambda x: np.sum(np.exp(x))}, "use jax.numpy"),
        ({"optimizer": Newton}, "optimizer must be an Optimizer"),
        ({"tol": -1}, "tol must be"),
        ({"max_steps": 2.5}, "max_steps must be a whole number"),
        ({"stop": 1e-3}, "stop must be a Stop"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        minimize(**{"f": rosenbrock, "x0": [0, 0], **arguments})
