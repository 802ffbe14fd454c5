import math
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import jaxreg
from jaxreg import check_derivatives
from jaxreg.testing import assert_derivatives
from tests.references import (
    LOGISTIC_FIT,
    K,
    L,
    Y,
    logistic_by_irls,
    logistic_derivatives,
    with_ones,
)


class Logistic:
    """Ridge logistic regression with an intercept, at its optimum."""

    def __init__(self, X, y):
        self.X, self.y, self.optimum = X, y, logistic_by_irls(X, y, l2=1.0)

    def f(self, w, xp=jnp):
        z = with_ones(self.X) @ w
        return xp.sum(xp.logaddexp(0, z) - self.y * z) + w[:-1] @ w[:-1] / 2

    def opaque(self, w):
        return self.f(np.asarray(w), np)

    def grad(self, w):
        return logistic_derivatives(self.X, self.y, w, l2=1.0)[0]

    def hessian(self, w):
        return logistic_derivatives(self.X, self.y, w, l2=1.0)[1]


@pytest.fixture(scope="module")
def model(raw_cancer):
    X, y = raw_cancer
    return Logistic(X[::4, [0, 3, 4]], y[::4])


def verdicts(report):
    return {name: finding.verdict.name for name, finding in report.findings.items()}


def test_right_derivatives_pass_on_raw_data_with_the_right_taylor_slopes(model):
    report = assert_derivatives(
        model.f,
        model.optimum,
        grad=model.grad,
        hessian=model.hessian,
        hvp=lambda w, v: model.hessian(w) @ v,
    )
    slopes = [finding.remainder.slope for finding in report.findings.values()]
    assert list(report.findings) == ["grad", "hessian", "hvp", "JAX's gradient", "JAX's Hessian"]
    assert slopes == pytest.approx([2, 3, 3, 2, 3], abs=0.1)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("argument", "spoil", "pattern"),
    [
        ("grad", lambda g, w: -g, "a flipped sign"),
        ("grad", lambda g, w: 2 * g, "a constant factor: 2 times"),
        ("grad", lambda g, w: g / 143, "a constant factor: 1/143 times"),
        ("grad", lambda g, w: g - np.append(w[:-1], 0), "a missing multiple of x: 1 times"),
        ("grad", lambda g, w: g + 3 * w, "an extra multiple of x: 3 times"),
        ("grad", lambda g, w: g[[2, 1, 0, 3]], "swapped coordinates: x[0] and x[2]"),
        ("grad", lambda g, w: g[:, None], "a wrong shape: it has shape (4, 1)"),
        ("hessian", lambda H, w: H - np.diag([1, 1, 1, 0]), "a missing multiple of the identity"),
        ("hessian", lambda H, w: np.triu(H), "an asymmetric Hessian"),
        ("hessian", lambda H, w: H[:3, :3], "a wrong shape"),
    ],
)
def test_patterns_are_named(model, argument, spoil, pattern):
    given = {"grad": model.grad, argument: lambda w: spoil(getattr(model, argument)(w), w)}
    report = check_derivatives(model.opaque, model.optimum, **given)
    assert verdicts(report)[argument] == "WRONG"
    assert pattern in report.findings[argument].pattern


def test_a_hessian_alone_is_checked_without_any_gradient(model):
    assert_derivatives(model.opaque, model.optimum, hessian=model.hessian)
    with pytest.raises(AssertionError, match="an extra multiple of the identity"):
        assert_derivatives(
            model.opaque, model.optimum, hessian=lambda w: model.hessian(w) + np.eye(4)
        )


def test_float32_is_no_alarm_and_no_excuse(model):
    def narrow(w):
        X, w = with_ones(model.X).astype(np.float32), w.astype(np.float32)
        return (expit(X @ w) - model.y.astype(np.float32)) @ X + w * np.float32([1, 1, 1, 0])

    assert "float32" in str(assert_derivatives(model.f, model.optimum, grad=narrow))

    def staircase(w):
        return np.float32(model.opaque(np.asarray(w, np.float32)))

    assert_derivatives(staircase, model.optimum, grad=model.grad)
    report = check_derivatives(
        staircase, model.optimum, grad=lambda w: model.grad(w) * [1, 0, 1, 1]
    )
    assert verdicts(report) == {"grad": "WRONG"}


def test_data_rounded_to_float32_on_one_side_is_named(model):
    rounded = Logistic(model.X.astype(np.float32).astype(float), model.y)
    report = check_derivatives(model.opaque, model.optimum, grad=rounded.grad)
    assert "float32 rounding" in report.findings["grad"].pattern


def test_a_small_entry_is_named_by_its_path_beside_a_large_one():
    x = {"big": 1.0, "small": np.array([[1, 2]])}
    report = check_derivatives(
        lambda p: 1e12 * p["big"] ** 2 + 1e-9 * jnp.sum(jnp.sin(p["small"])),
        x,
        grad=lambda p: {"big": 2e12 * p["big"], "small": 1e-9 * np.cos(p["small"]) * [1, 1.01]},
    )
    (entry,) = report.findings["grad"].worst
    assert entry.name == "x['small'][0, 1]"
    assert (entry.claimed, *entry.expected) == pytest.approx(
        [1.01e-9 * math.cos(2), 1e-9 * math.cos(2)], rel=1e-12, abs=0
    )


def test_hessians_in_blocks_and_sparse_ones():
    def f(p):
        return math.sin(p["a"]) * np.sum(p["b"])

    def blocks(p):
        cross = np.full(2, np.cos(p["a"]))
        return {"a": {"a": -f(p), "b": cross}, "b": {"a": cross, "b": np.zeros((2, 2))}}

    assert_derivatives(f, {"a": 1, "b": [2, 3]}, hessian=blocks)
    assert_derivatives(lambda x: math.fsum(x**3), [1, 2], hessian=lambda x: sparse.diags(6 * x))


@jax.custom_vjp
def cube(x):
    return x**3


cube.defvjp(lambda x: (cube(x), x), lambda x, out: (2 * x**2 * out,))


@pytest.mark.parametrize(
    ("f", "x", "clue"),
    [
        (cube, 0.0, "0.666666667 times"),
        (lambda x: x * jax.lax.stop_gradient(x), 0, "1/2 times"),
        (lambda x: jnp.where(x > 0, jnp.sqrt(x), x), -1.0, "jnp.where"),
        (lambda z: jnp.maximum(z, 0) + jnp.log1p(jnp.exp(-abs(z))), 0.0, "got 0, expected 0.5 "),
    ],
)
def test_autodiff_itself_is_checked(f, x, clue):
    report = check_derivatives(f, x)
    assert verdicts(report) == {"JAX's gradient": "WRONG"}
    assert clue in str(report)


def test_a_right_formula_is_not_blamed_for_autodiffs_fault():
    report = check_derivatives(cube, 1.0, grad=lambda x: 3 * x**2)
    assert verdicts(report) == {"grad": "RIGHT", "JAX's gradient": "WRONG"}


def test_kinks():
    def f(x):
        return math.fsum(abs(x))

    report = check_derivatives(f, [1, 0], grad=np.sign)
    assert verdicts(report) == {"grad": "KINK"}
    assert "x[1] at x: got 0, expected -1 and 1" in str(report)
    assert not report.ok
    assert_derivatives(f, [1, 1e-6], grad=np.sign)
    assert not check_derivatives(f, [1, 2], grad=np.ones_like).ok
    jump = check_derivatives(lambda x: float(x > 0) + x**2, 0, grad=lambda x: 2 * x)
    assert verdicts(jump)["grad"] == "KINK"


def test_probes_leave_a_minimum_of_zero():
    report = check_derivatives(lambda x: math.fsum(x**2), [1e-17], grad=lambda x: 2 * x + x**3)
    assert verdicts(report) == {"grad": "WRONG"}


def test_what_cannot_be_decided_does_not_pass():
    for report in (
        check_derivatives(lambda x: 1e20 + math.sin(x), 1, grad=np.cos),
        check_derivatives(math.sin, 1),
    ):
        assert not report.ok
        assert "cannot decide" in str(report)
    assert_derivatives(lambda x: 1e20 + jnp.sin(x), 1, grad=np.cos)


def scribbling(x):
    x *= 2
    return math.fsum(x**2)


STAMPS = with_ones(1.7e9 + K)


@pytest.mark.parametrize(
    ("f", "x", "grad"),
    [
        (lambda x: sum(map(math.log, x)), [1e-60, 1, 1e9], lambda x: 1 / x),
        (lambda x: math.fsum(x**2.5 + x), [0, 0], lambda x: 2.5 * x**1.5 + 1),
        (lambda x: math.exp(100 * x), 7, lambda x: 100 * np.exp(100 * x)),
        (lambda x: 1e-200 * math.cos(x), 0, lambda x: -1e-200 * np.sin(x)),
        (lambda x: math.fsum(x**2), [1e-17, 0], lambda x: 2 * x),
        (lambda x: x**2 + 1e-4 * math.sin(1e3 * x), 2, lambda x: 2 * x + 0.1 * np.cos(1e3 * x)),
        (
            lambda x: math.log(1 - x[0] - x[1]),
            [0.3, 0.7 - 1e-9],
            lambda x: np.full(2, -1 / (1 - x[0] - x[1])),
        ),
        (scribbling, [1, 2], lambda x: np.multiply(x, 8, out=x)),
        (
            lambda w: math.fsum((STAMPS @ w - L) ** 2) / 2,
            [43 / 21, 5 / 6 - 1.7e9 * 43 / 21],
            lambda w: (STAMPS @ w - L) @ STAMPS,
        ),
    ],
)
def test_awkward_functions(f, x, grad):
    assert_derivatives(f, x, grad=grad)
    assert verdicts(check_derivatives(f, x, grad=lambda x: 1.01 * grad(x))) == {"grad": "WRONG"}


def test_hessian_entries_that_are_zero_by_cancellation():
    for seed in range(14, 23):
        rng = np.random.default_rng(seed)
        X, y = np.linalg.qr(rng.normal(size=(400, 6)))[0], 100 * rng.normal(size=400)
        assert_derivatives(
            lambda w, X=X, y=y: np.sum((X @ np.asarray(w) - y) ** 2) / 2,
            y @ X,
            grad=lambda w, X=X, y=y: (X @ w - y) @ X,
            hessian=lambda w: np.eye(6),
        )


def test_a_problem_with_l1():
    problem = jaxreg.Problem(jaxreg.losses.logistic, K, Y, l2=1.0, l1=0.5)

    def grad(p):
        return logistic_derivatives(K, Y, p, l2=1.0)[0] + [0.5 * np.sign(p[0]), 0]

    assert_derivatives(problem.value, LOGISTIC_FIT, grad=grad)
    assert_derivatives(problem, LOGISTIC_FIT)
    assert verdicts(check_derivatives(problem, [0, 1]))["JAX's gradient"] == "KINK"


def test_one_wrong_coordinate_among_many():
    x = np.random.default_rng(0).normal(size=20_000)
    factors = np.where(np.arange(len(x)) == 12_345, 1.01, 1)
    report = check_derivatives(
        lambda x: np.sum(np.sin(np.asarray(x))), x, grad=lambda x: factors * np.cos(x)
    )
    assert [entry.coordinates for entry in report.findings["grad"].worst] == [(12_345,)]
    report = check_derivatives(
        lambda x: jnp.sum(jnp.sin(x)), x, grad=np.cos, hvp=lambda x, v: -factors * np.sin(x) * v
    )
    assert verdicts(report)["grad"] == "RIGHT"
    assert [entry.coordinates for entry in report.findings["hvp"].worst] == [(12_345, 12_345)]


def test_the_map_shows_the_wrong_entry(model, tmp_path):
    def hessian(w):
        return model.hessian(w) * np.where(np.arange(16).reshape(4, 4) == 6, 1.1, 1)

    report = check_derivatives(model.opaque, model.optimum, grad=model.grad, hessian=hessian)
    errors = report.plot(tmp_path / "check.png").axes[1].images[0].get_array()
    assert np.argwhere(errors > 1e-6).tolist() == [[1, 2]]
    assert [path.name for path in tmp_path.iterdir()] == ["check.png"]


def test_matplotlib_waits_for_a_plot():
    code = "import jaxreg, sys; jaxreg.testing; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("f", "x", "given", "message"),
    [
        (3, 1.0, {}, "f must be a function"),
        (np.sin, [1, 2], {"grad": np.cos}, "f must return a scalar"),
        (np.log, -1, {}, "f is nan at x"),
        (math.log, -1, {}, "f fails at x: ValueError"),
        (math.sin, np.nan, {}, "x has NaN"),
        (math.sin, "one", {}, "it must hold numbers or arrays"),
        (math.sin, 1, {"grad": np.ones(1)}, "grad must be a function"),
        (math.sin, 1, {"grad": lambda x: None}, "grad returns None"),
        (math.sin, 1, {"hvp": lambda x: x}, "hvp fails at x"),
    ],
)
def test_bad_input_is_named(f, x, given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_derivatives(f, x, **given)
