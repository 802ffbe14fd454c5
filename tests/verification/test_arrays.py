"""Functions that return arrays, and further arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax import lax

import jaxreg

pytestmark = pytest.mark.slow  # most of these compile a program of their own

T, P = np.linspace(0.5, 3, 5), np.array([2.0, 0.7, 1e4])


def curve(p, t, library=jnp):
    return p[0] * library.exp(-p[1] * t) + p[2] * t**2


def jacobian(p, t, library=None):
    return np.column_stack([np.exp(-p[1] * t), -t * p[0] * np.exp(-p[1] * t), t**2])


def verdicts(report):
    return {name: finding.verdict.name for name, finding in report.findings.items()}


def test_a_right_jacobian_passes_with_both_of_jaxs_modes():
    report = jaxreg.check_derivatives(curve, P, (T,), jacobian=jacobian)
    assert verdicts(report) == dict.fromkeys(["jacobian", "JAX's VJP", "JAX's JVP"], "RIGHT")


@pytest.mark.parametrize("library", [np, jnp])
@pytest.mark.parametrize("entry", [(0, 0), (4, 1), (2, 2)])
def test_one_wrong_entry_is_named(entry, library):
    def wrong(p, t, _):
        found = jacobian(p, t)
        found[entry] *= 1.01
        return scipy.sparse.csr_array(found) if entry == (2, 2) else found

    found = jaxreg.check_derivatives(curve, P, (T, library), jacobian=wrong).findings["jacobian"]
    assert found.verdict.name == "WRONG"
    assert [each.name for each in found.worst] == ["f(x)[{}], x[{}]".format(*entry)]
    assert found.worst[0].expected[0] == pytest.approx(jacobian(P, T)[entry], rel=1e-5)


@pytest.mark.parametrize(("rows", "pattern"), [(3, "transposed"), (5, r"has shape (3, 5)")])
def test_a_transposed_jacobian(rows, pattern):
    report = jaxreg.check_derivatives(curve, P, (T[:rows],), jacobian=lambda *a: jacobian(*a).T)
    assert pattern in report.findings["jacobian"].pattern


def test_blocks_of_pytrees():
    def f(p):
        return {"norm": p["w"] @ p["w"], "scaled": p["s"] * p["w"]}

    def blocks(p):
        return {
            "norm": {"s": 0.0, "w": 2 * p["w"]},
            "scaled": {"s": p["w"], "w": p["s"] * np.eye(2)},
        }

    assert jaxreg.testing.assert_derivatives(f, {"s": 2.0, "w": P[:2]}, jacobian=blocks)


def test_a_wrong_backward_rule_fails_the_vjp():
    @jax.custom_vjp
    def running(x):
        return jnp.cumsum(x)

    running.defvjp(lambda x: (running(x), None), lambda _, up: (jnp.cumsum(up),))
    assert verdicts(jaxreg.check_derivatives(running, P)) == {"JAX's VJP": "WRONG"}


def test_a_wrong_transpose_fails_the_vjp_alone():
    A = np.array([[2.0, 1.0], [0.0, 3.0]])

    def solved(b):
        return lax.custom_linear_solve(
            lambda x: A @ x, b, lambda _, b: jnp.linalg.solve(A, b), symmetric=True
        )

    report = jaxreg.check_derivatives(solved, P[:2])
    assert verdicts(report) == {"JAX's VJP": "WRONG", "JAX's JVP": "RIGHT"}


def test_a_wrong_forward_rule_fails_both_among_many_parameters():
    square = jax.custom_jvp(jnp.square)
    square.defjvp(lambda x, dx: (x[0] ** 2, x[0].at[700].mul(1.5) * 2 * dx[0]))
    report = jaxreg.check_derivatives(square, np.linspace(1, 2, 2000))
    assert verdicts(report) == {"JAX's VJP": "WRONG", "JAX's JVP": "WRONG"}
    assert report.findings["JAX's JVP"].worst[0].name == "x[700]"


def test_args_come_last_in_every_call():
    report = jaxreg.check_derivatives(
        lambda x, a: a * x**3,
        2.0,
        (5,),
        grad=lambda x, a: 3 * a * x**2,
        hvp=lambda x, v, a: 6 * a * x * v,
    )
    assert report.ok


def test_a_gradient_of_arrays_is_refused():
    with pytest.raises(TypeError, match="f must return a scalar"):
        jaxreg.check_derivatives(jnp.sin, P, grad=jnp.cos)
