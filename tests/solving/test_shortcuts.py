"""The quick ways to a solution give the answer of the careful one, or step aside."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import losses
from jaxreg.matrices.base import Block
from jaxreg.matrices.host_sparse import _SciPyBlock
from jaxreg.matrices.sliced import Sliced
from jaxreg.objectives.composite import Nonsmooth
from jaxreg.optimizers.active_set import minimise_model
from jaxreg.runtime.doubled import Doubled
from jaxreg.runtime.linalg import Subsystems
from tests.references import K


@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 25), st.floats(1e-3, 1))
def test_the_sign_search_meets_the_optimality_conditions(seed, rows, columns, share):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns)) + 3 * generator.normal(size=(rows, 1))
    X /= np.linalg.norm(X, axis=0)
    pull = generator.normal(size=rows) @ X
    l1 = np.full(columns, share * np.abs(pull).max())
    system = Subsystems(X.T @ X + 1e-13 * np.eye(columns))
    with np.errstate(all="ignore"):
        found = minimise_model(system, -pull, np.zeros(columns), Nonsmooth(l1, -np.inf, np.inf))
    slope = X.T @ X @ found - pull
    assert np.all(np.abs(slope) <= l1 * (1 + 1e-6))
    np.testing.assert_allclose(slope[found != 0], -(l1 * np.sign(found))[found != 0], rtol=1e-6)


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_sliced_products_keep_twice_the_digits(seed, is_sparse, intercept):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(40, 30)) * (generator.random((40, 30)) < 0.5)
    X *= 10.0 ** generator.integers(-9, 9, 30)
    X[0], counted = 1e30, np.arange(40) > 0
    whole = np.c_[X, np.ones((40, int(intercept)))] * counted[:, None]
    vector = generator.normal(size=(whole.shape[1], 1)) / abs(whole).max(axis=0)[:, None]
    per_row = generator.normal(size=(40, 1))
    block = _SciPyBlock(scipy.sparse.csr_array(X), intercept) if is_sparse else Block(X, intercept)
    sliced, exactly = Sliced.of(block, counted), np.vectorize(Fraction)
    for (high, low), left, right in [
        (sliced.times(vector), whole, vector),
        (sliced.transposed_times(Doubled(per_row)), whole.T, per_row),
    ]:
        error = exactly(high) + exactly(low) - exactly(left) @ exactly(right)
        assert np.all(abs(error) <= 1e-26 * abs(left) @ abs(right))
    assert all(scipy.sparse.issparse(part.stored) == is_sparse for part in sliced.parts)


@pytest.mark.parametrize("power", [3, 5])
def test_an_inflection_earns_nothing(power):
    problem = jaxreg.Problem(lambda z, y: -((z - y) ** power), K[:, :0], np.ones(8))
    assert not jaxreg.minimize(problem, tol=1e-3).converged


def test_the_value_of_a_nearly_exact_fit_keeps_its_digits():
    errors = 1e-6 * np.array([1, -1, -1, 1, 1, -1, -1, 1])  # orthogonal to 1 and k
    assert jaxreg.fit(losses.squared, K, 3 * K[:, 0] + errors).value == pytest.approx(
        4e-12, rel=1e-8, abs=0
    )
