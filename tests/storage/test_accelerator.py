import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import jaxreg
from jaxreg.matrices import placing, resident

pytestmark = pytest.mark.skipif(jax.default_backend() == "cpu", reason="there is no GPU")


@pytest.fixture(scope="module")
def large():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((100_003, 70)).astype(np.float32)
    y = (generator.random(len(X)) < expit(X @ np.linspace(0.1, 0.4, 70))).astype(np.float32)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(X.astype(float), y)
    return X, y, peer.coef_[0]


@pytest.mark.parametrize(("dtype", "rtol"), [(None, 1e-6), (np.float32, 1e-3)])
def test_data_on_the_device_stays_there(large, fetched, dtype, rtol):
    X, y = jax.device_put(large[:2])
    problem = jaxreg.Problem(jaxreg.losses.logistic, X, y, l2=1, dtype=dtype)
    assert problem.data.X.array.unsafe_buffer_pointer() == X.unsafe_buffer_pointer()
    result = jaxreg.minimize(problem)
    assert result.converged
    assert_allclose(result.params[:-1], large[2], rtol=rtol)
    assert X.shape not in fetched


def test_float32_products_are_not_tf32(large):
    X, y, _ = large
    problem = jaxreg.Problem(jaxreg.losses.squared, X[:64], y[:64], intercept=False, dtype="f4")
    expected = X[:64].T.astype(float) @ X[:64]
    assert_allclose(problem.hessian(np.zeros(70)), expected, atol=1e-4)  # tf32 is off by 1e-2


def test_many_steps_take_few_calls(large):
    problem = jaxreg.Problem(jaxreg.losses.logistic, *large[:2])
    result = jaxreg.minimize(
        problem, optimizer=jaxreg.GradientDescent(1e-9), max_steps=1000, history=True
    )
    assert result.steps == 1000
    # The steps of one call share its time equally.
    assert np.sum(abs(np.diff(result.history.seconds, 2)) > 1e-12) < 20


@pytest.mark.parametrize("free", [0, 2**40])
def test_host_data_streams_only_if_it_does_not_fit(large, monkeypatch, free):
    monkeypatch.setattr(placing, "free_bytes", lambda device: free)
    monkeypatch.setattr(placing, "rows_per_block", lambda *_: 30_000)
    problem = jaxreg.Problem(jaxreg.losses.logistic, *large[:2], l2=1)
    with jax.enable_x64(True):
        assert isinstance(problem.objective().matrix, resident.ResidentMatrix) == bool(free)
    assert_allclose(jaxreg.minimize(problem).params[:-1], large[2], rtol=1e-6)
