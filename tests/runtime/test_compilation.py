"""What recompiles, what does not, and that the caller's JAX is left alone."""

import gc
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg.runtime import compiling
from jaxreg.runtime.pinning import Pinned
from tests.references import K, L, Y, users_logistic

TARGET = 1.0


def test_new_numbers_never_recompile(compilations):
    def run(X, l2, step, tol):
        for optimizer in None, jaxreg.GradientDescent(step), jaxreg.Newton(jaxreg.Armijo(step)):
            problem = jaxreg.Problem(jaxreg.losses.logistic, X, Y, l2=l2)
            jaxreg.minimize(problem, optimizer=optimizer, tol=tol, max_steps=int(100 * step))

    run(K, 0, 0.1, None)
    with compilations() as compiled:
        run(K[::-1] / 3, 2.5, 1, 1e-4)
        run(K.astype(np.int32), np.float32(1), np.float64(0.2), 1e-9)
    assert compiled == []
    with compilations() as compiled:
        jaxreg.Problem(lambda z, y: z * y * 7, K, L).value([1, 1])
    assert compiled, "the listener must notice a real compilation"


def test_a_function_follows_the_variables_that_it_reads(monkeypatch):
    def f(x):
        return (x - TARGET) ** 2

    assert jaxreg.minimize(f, 0).params == pytest.approx(1)
    monkeypatch.setitem(globals(), "TARGET", 2.0)
    assert jaxreg.minimize(f, 0).params == pytest.approx(2)


def test_pinning_keys_on_code_and_captured_values():
    def make(value):
        return lambda x: x * value

    class Model:
        def __init__(self, scale):
            self.scale = scale

        def __call__(self, x):
            return x * self.scale

    array = np.ones(3)
    before = Pinned(make(array))
    assert before == Pinned(make(np.ones(3)))
    array[0] = 2
    assert before != Pinned(make(array))
    assert Pinned(make({"a": 1})) != Pinned(make({"a": 1.0}))
    assert Pinned(Model(1)) == Pinned(Model(1)) != Pinned(Model(2))


def test_a_loss_that_counts_its_calls_is_traced_once():
    calls = []

    def loss(z, y):
        calls.append(1)
        return users_logistic(z, y)

    jaxreg.Problem(loss, K, Y, l2=1).grad([0, 0])
    traced = len(calls)
    jaxreg.Problem(loss, -K, Y, l2=2).grad([1, 1])
    assert len(calls) == traced


def test_an_array_shared_with_float32_code_keeps_its_precision_for_both():
    target = np.array([1 / 3, 1 / 7])

    def f(x):
        return jnp.sum((x - target) ** 2)

    in_float32 = jax.jit(f)
    in_float32(jnp.ones(2))
    np.testing.assert_allclose(jaxreg.minimize(f, [0, 0]).params, target, rtol=1e-14)
    assert f(jnp.ones(2)).dtype == jnp.float32


@pytest.mark.skipif(sys.platform != "linux", reason="counts Linux's memory mappings")
def test_old_programs_are_released(monkeypatch):
    def mappings_after(power):
        jaxreg.Problem(lambda z, y: (z - y) ** power, K, L).hessian([1, 1])
        gc.collect()
        return len(Path("/proc/self/maps").read_text().splitlines())

    monkeypatch.setattr(compiling, "MAX_PROGRAMS", 0)
    first, *_, last = map(mappings_after, range(2, 7))
    monkeypatch.setattr(compiling, "MAX_PROGRAMS", 100)
    kept = max(map(mappings_after, range(7, 11)))
    assert last - first < (kept - last) / 2


def test_importing_loads_no_heavy_library():
    program = (
        "import sys, jaxreg; assert 'jax' not in sys.modules;"
        "[getattr(jaxreg, name) for name in jaxreg.__all__ if name != 'estimators'];"
        "assert not {'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
