"""What newcomers get wrong is refused, with the way to put it right."""

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxreg
from jaxreg import losses

FRAME = pd.DataFrame({"x": [0.0, 1, 2, 3, 4, 5], "Grade": [1.0, 3, 4, 8, 9, 10]})


class Branching(jaxreg.Optimizer):
    def step(self, objective, point, state):
        return objective.at(point.params - (0.1 if point.value > 1 else 0.01) * point.grad), state


class Growing(jaxreg.Optimizer):
    def init(self, objective, point):
        return 0.0

    def step(self, objective, point, total):
        return objective.at(point.params - 0.1 * point.grad), total + point.grad**2


class Assigning(jaxreg.Optimizer):
    def __init__(self, rate):
        self.rate = rate


def fit(loss=losses.squared, y="Grade", X=FRAME, **options):
    return jaxreg.fit(loss, X, y, **options)


def minimize(optimizer):
    return jaxreg.minimize(jnp.cosh, 1.0, optimizer=optimizer)


MISTAKES = {
    "swap its arguments": lambda: fit(lambda y_true, y_pred: jnp.maximum(y_true - y_pred, 0)),
    r"takes \(y, z\)": lambda: jaxreg.loss(lambda y, z: jnp.exp(z) - y * z),
    "called for one row": lambda: fit(lambda w, X, y: jnp.sum((X @ w - y) ** 2)),
    "holds y itself.*y='Grade'": lambda: fit(y=FRAME.Grade),
    "Did you mean 'Grade'": lambda: fit(y="grade"),
    "goes in formula=": lambda: fit(y="Grade ~ x"),
    "pandas.read_csv": lambda: fit(X="grades.csv"),
    "did you mean 'l2'": lambda: fit(L2=1),
    r"Fit.summary\(\) has no option 'levle'.*'level'": lambda: fit().summary(levle=0.9),
    'HC0 is "sandwich"': lambda: fit().summary("HC0"),
    r"loss\(\) has no option 'maen'.*'mean'": lambda: jaxreg.loss(maen=jnp.exp),
    r"sweep\(\) has no.*'setting'": lambda: jaxreg.sweep(jnp.cosh, jaxreg.Newton, [1], settng="a"),
    "jaxreg.Optax": lambda: minimize(optax.adam(0.1)),
    "Call the class": lambda: minimize(jaxreg.Newton),
    "step branches.*jnp.where": lambda: minimize(Branching()),
    "annotated field, such as `rate: float`": lambda: Assigning(0.1),
    "must keep its shapes": lambda: minimize(Growing()),
    "grad=": lambda: jaxreg.check_derivatives(np.sin, lambda x: np.cos(x), 1.0),
}


@pytest.mark.parametrize("advice", MISTAKES)
def test_a_mistake_is_explained(advice):
    with pytest.raises((TypeError, ValueError, AttributeError), match=advice):
        MISTAKES[advice]()


def test_a_series_of_the_frame_is_a_fair_target_if_the_formula_leaves_it_out():
    found = fit(y=FRAME.Grade, formula="~ x").params
    np.testing.assert_allclose(found, np.polyfit(FRAME.x, FRAME.Grade, 1))


def test_model_errors_say_what_they_assume_of_a_bare_loss():
    assert "log-likelihood" in " ".join(fit(lambda z, y: (z - y) ** 2).summary("model").notes)
    assert not fit().summary("model").notes


def test_the_taylor_slope_is_right_at_a_minimum_of_value_zero():
    report = jaxreg.check_derivatives(lambda x: 100 * (x - x**2) ** 2 + (1 - x) ** 2, 1.0)
    slopes = [finding.remainder.slope for finding in report.findings.values()]
    np.testing.assert_allclose(slopes, [2, 3], atol=0.05)
