"""Backward rules that are right only for `jax.grad`, and loops that end only inside the domain."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxreg import check_derivatives

pytestmark = pytest.mark.slow  # most of these compile a program of their own

X = np.array([0.3, 1.1, -0.7])


def sines(scale_by):
    @jax.custom_vjp
    def f(x):
        return jnp.sum(jnp.sin(x))

    f.defvjp(lambda x: (f(x), x), lambda x, cotangent: (scale_by(cotangent) * jnp.cos(x),))
    return f


RULES = {"ignored": lambda g: 1, "squared": jnp.square, "unsigned": jnp.abs}
RULES |= {"capped": lambda g: jnp.minimum(g, 1)}


@pytest.mark.parametrize("given", [{}, {"grad": np.cos}], ids=["alone", "with a right grad"])
@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_rule_that_is_not_linear_in_its_cotangent_is_wrong(rule, given):
    report = check_derivatives(sines(rule), X, **given)
    assert report.findings["JAX's gradient"].verdict.name == "WRONG"
    assert "cotangent" in report.findings["JAX's gradient"].pattern
    assert not given or report.findings["grad"].verdict.name == "RIGHT"


def test_a_linear_rule_passes():
    assert check_derivatives(sines(lambda g: g), X).ok


def lax_root(x):
    return lax.while_loop(lambda y: abs(y * y - x) > 1e-12, lambda y: (y + x / y) / 2, 1.0 * x)


def python_root(x):
    y = x
    while abs(y * y - x) > 1e-12:
        y = (y + x / y) / 2
    return y


def with_rule(slope):
    root = jax.custom_jvp(lax_root)
    root.defjvps(lambda tangent, y, x: slope * tangent / y)
    return root


def test_jax_differentiates_a_while_loop_forwards():
    report = check_derivatives(lax_root, 4.0)
    assert report.ok
    assert list(report.findings) == ["JAX's gradient", "JAX's Hessian"]


ROOTS = {
    "lax": lax_root,
    "jitted": jax.jit(lax_root),
    "python": lambda x: python_root(float(x)),
}


@pytest.mark.parametrize("root", ROOTS.values(), ids=ROOTS)
@pytest.mark.parametrize(("slope", "verdict"), [(0.5, "RIGHT"), (1, "WRONG")])
def test_derivatives_that_loop_too_get_a_verdict(root, slope, verdict):
    given = {"grad": lambda x: slope / root(x), "hessian": lambda x: -0.25 / root(x) ** 3}
    report = check_derivatives(root, 4.0, **given)
    assert report.findings["grad"].verdict.name == verdict
    assert report.findings["hessian"].verdict.name == "RIGHT"


@pytest.mark.parametrize(("slope", "verdict"), [(0.5, "RIGHT"), (1, "WRONG")])
def test_a_mapped_loop_with_a_custom_rule(slope, verdict):
    report = check_derivatives(lambda x: jax.vmap(with_rule(slope))(x).sum(), [4.0, 0.3])
    assert report.verdict.name == verdict


def test_a_lax_loop_inside_a_function_that_jax_cannot_trace():
    def f(x):
        return float(lax_root(jnp.asarray(x)))

    assert check_derivatives(f, 4.0, grad=lambda x: 0.5 / np.sqrt(x)).ok
