import json

import jax
import numpy as np
import pytest
import scipy.optimize

import jaxreg
from jaxreg import suite


@pytest.mark.slow
@pytest.mark.parametrize("case", suite.classics(), ids=lambda case: case.name)
def test_scipy_finds_the_published_minimum_of_each_formula(case):
    with jax.enable_x64(True):
        evaluate = jax.jit(jax.value_and_grad(case.f))
        found = scipy.optimize.minimize(evaluate, case.x0, jac=True, method="BFGS", tol=1e-12).fun
    assert any(found == pytest.approx(minimum, rel=1e-5, abs=1e-12) for minimum in case.minima)


def test_far_starts():
    near, far = ({case.name: case.x0 for case in suite.classics(factor)} for factor in (1, 10))
    np.testing.assert_array_equal(far["wood-x10"], 10 * near["wood"])
    np.testing.assert_array_equal(far["watson-x10"], 10)


def test_quadratic_has_the_chosen_condition_number():
    (root,) = suite.quadratic(1e4, size=7).args
    assert np.linalg.cond(root.T @ root) == pytest.approx(1e4)


@pytest.mark.slow
def test_profiles(tmp_path):
    cases = [suite.quadratic(condition, size=3) for condition in (2, 1e6)]
    optimizers = {"newton": jaxreg.Newton(), "descent": jaxreg.GradientDescent(0.5)}
    runs = jaxreg.compare_suite(cases, optimizers)
    assert runs.costs("steps")["newton"].tolist() == [1, 1]
    ratios = runs.ratios("steps")["descent"]
    assert ratios[0] > 1
    assert ratios[1] == np.inf
    assert [row["solved"] for row in runs.rows()] == [2, 1]
    assert runs.plot().axes[0].lines[1].get_ydata()[-1] == 0.5
    runs.save(tmp_path)
    assert len(json.loads((tmp_path / "runs.json").read_text())["runs"]) == 4
