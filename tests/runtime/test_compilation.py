"""What recompiles, what does not, and that the caller's JAX is left alone."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jaxreg
from tests.references import K, L, Y

pytestmark = pytest.mark.slow  # most of these compile a program of their own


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


@pytest.mark.parametrize("name", ["squared", "logistic", "multinomial", "student_t"])
def test_a_new_size_of_x_compiles_nothing(compilations, name):
    loss, random = getattr(jaxreg.losses, name), np.random.default_rng(0)
    loss = loss() if name == "student_t" else loss

    def work(rows, columns, store=np.asarray):
        X = random.standard_normal((rows, columns))
        y = X[:, 0] + 2 * random.standard_normal(rows)
        y = {"logistic": y > 0, "multinomial": np.digitize(y, [-1, 1])}.get(name, y)
        fit = jaxreg.fit(loss, store(X), y, l2=1)
        assert fit.converged
        str(fit.summary()), fit.predict(X), fit.predict(X[:1])
        assert jaxreg.path(loss, store(X), y, l1=[10, 1]).converged.all()
        jaxreg.cross_validate(loss, store(X), y, l2=[1, 10], cv=2)

    work(100, 3)
    with compilations() as compiled:
        for shape in (61, 1), (777, 12), (5003, 70), (25_000, 4):
            work(*shape)
        work(300, 5, scipy.sparse.csr_array)
    assert compiled == []


def test_an_array_shared_with_float32_code_keeps_its_precision_for_both():
    target = np.array([1 / 3, 1 / 7])

    def f(x):
        return jnp.sum((x - target) ** 2)

    in_float32 = jax.jit(f)
    in_float32(jnp.ones(2))
    np.testing.assert_allclose(jaxreg.minimize(f, [0, 0]).params, target, rtol=1e-14)
    assert f(jnp.ones(2)).dtype == jnp.float32


@pytest.mark.skipif(sys.platform != "linux", reason="counts Linux's memory mappings")
def test_old_programs_are_released():
    def mappings_after(power):
        jaxreg.Problem(lambda z, y: (z - y) ** power, K / 8, Y).value([0.5, 0.25])
        return len(Path("/proc/self/maps").read_text().splitlines())

    # About 150 programs are kept, so some release drops over 50 of these, whatever ran before.
    changes = np.diff([mappings_after(power) for power in range(2, 212)])
    assert -changes.min() > 40 * np.median(changes) > 0


def test_importing_loads_no_heavy_library():
    program = (
        "import sys, jaxreg; assert 'jax' not in sys.modules;"
        "[getattr(jaxreg, name) for name in jaxreg.__all__ if name != 'estimators'];"
        "assert not {'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
