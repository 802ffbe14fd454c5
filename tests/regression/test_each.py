import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares

import jaxreg
from jaxreg import Status, losses
from tests.references import LOGISTIC_FIT, K, Y, logistic_by_irls


def test_curves_agree_with_scipy():
    def decay(params, x, library=jnp):
        return params["height"] * library.exp(-params["rate"] * x)

    generator, x = np.random.default_rng(0), K[:, 0]
    curves = generator.uniform(1, 3, (40, 1)) * np.exp(-x / 2) + generator.normal(0, 0.02, (40, 8))
    fits = jaxreg.fit_each(losses.squared, x, curves, model=decay, init={"height": 1, "rate": 1})

    def residuals(p, y):
        return decay({"height": p[0], "rate": p[1]}, x, np) - y

    expected = [
        least_squares(residuals, [1, 1], "cs", args=(y,), xtol=1e-14, ftol=None, gtol=None).x
        for y in curves
    ]
    assert fits.converged.all()
    np.testing.assert_allclose(
        np.c_[fits.params["height"], fits.params["rate"]], expected, rtol=1e-6
    )


def test_one_failure_is_reported_and_spoils_no_other():
    targets = np.array([Y, K[:, 0] > 3, 1 - Y, Y])
    weights = np.ones((4, 8))
    weights[3] = [2, 0, 1, 3, 1, 1, 0, 2]
    with pytest.warns(jaxreg.ConvergenceWarning, match="1 of 4 fits failed.*separates"):
        fits = jaxreg.fit_each(losses.logistic, K, targets, weights=weights)
    assert fits.status.tolist() == [0, Status.NO_FINITE_MINIMUM, 0, 0]
    expected = [LOGISTIC_FIT, -LOGISTIC_FIT, logistic_by_irls(K, Y, weights=weights[3])]
    np.testing.assert_allclose(fits.params[[0, 2, 3]], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (Y, "a row of targets for each fit"),
        ([Y, -Y], "Y must be 0 or 1.*row 1"),
        ([Y, Y * np.nan], "NaN at row 1"),
    ],
)
def test_bad_targets(targets, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit_each(losses.logistic, K, targets)
