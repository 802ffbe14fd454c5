"""The quick ways to a solution give the answer of the careful one, or step aside."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import losses
from jaxreg.objectives.composite import Nonsmooth
from jaxreg.optimizers.active_set import minimise_model
from jaxreg.runtime.doubled import Doubled, Sliced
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


@given(st.integers(0, 10**6))
def test_sliced_products_keep_twice_the_digits(seed):
    generator = np.random.default_rng(seed)
    whole = generator.integers(-(2**52), 2**52, (4, 300))
    matrix, vector = whole[:3] / 2**52, whole[3] / 2**52
    high, low = Sliced.of(matrix, 1).times(Doubled(vector[:, None]))
    exact = whole[:3].astype(object) @ whole[3].astype(object)
    found = [int(a * 2**104) + int(b * 2**104) for a, b in zip(high[:, 0], low[:, 0], strict=True)]
    assert np.abs(found - exact).max() < 2**20  # of 2¹⁰⁴ and more


@pytest.mark.parametrize("power", [3, 5])
def test_an_inflection_earns_nothing(power):
    problem = jaxreg.Problem(lambda z, y: -((z - y) ** power), K[:, :0], np.ones(8))
    assert not jaxreg.minimize(problem, tol=1e-3).converged


def test_the_value_of_a_nearly_exact_fit_keeps_its_digits():
    errors = 1e-6 * np.array([1, -1, -1, 1, 1, -1, -1, 1])  # orthogonal to 1 and k
    assert jaxreg.fit(losses.squared, K, 3 * K[:, 0] + errors).value == pytest.approx(
        4e-12, rel=1e-8, abs=0
    )
