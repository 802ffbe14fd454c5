"""Generated functions: right derivatives always pass, and one spoilt entry never does."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

import jaxreg

# Each function for an array library, with its first and second derivative by hand.
CURVES = [
    (lambda xp, z: xp.sin(z), np.cos, lambda z: -np.sin(z)),
    (lambda xp, z: xp.exp(z), np.exp, np.exp),
    (lambda xp, z: z**2, lambda z: 2 * z, lambda z: 0 * z + 2),
    (lambda xp, z: z**4, lambda z: 4 * z**3, lambda z: 12 * z**2),
    (lambda xp, z: xp.logaddexp(0, z), expit, lambda z: expit(z) * expit(-z)),
    (lambda xp, z: xp.arctan(z), lambda z: 1 / (1 + z**2), lambda z: -2 * z / (1 + z**2) ** 2),
    (lambda xp, z: xp.log(z + 4), lambda z: 1 / (z + 4), lambda z: -((z + 4) ** -2)),
    (lambda xp, z: abs(z), np.sign, lambda z: 0 * z),
]


class Generated(NamedTuple):
    """constant + Σ weightₖ·curveₖ(Aₖx + bₖ), in units that span many orders of magnitude."""

    terms: list
    constant: float
    x: np.ndarray

    @classmethod
    def of(cls, seed):
        rng = np.random.default_rng(seed)
        size, height = rng.integers(1, 6), 10 ** rng.uniform(-12, 12)
        units = 10 ** rng.uniform(-8, 8, size)
        terms = []
        for curve in rng.choice(len(CURVES), rng.integers(1, 4)):
            A = rng.uniform(-1, 1, (rng.integers(1, 30), size)) / units / size
            terms.append((CURVES[curve], height * rng.normal(), A, rng.uniform(-1, 1, len(A))))
        x = rng.choice([0, 1e-9, 1], size) * rng.uniform(-2, 2, size) * units
        return cls(terms, height * rng.choice([0, 1, 1e6]), x)

    def f(self, x, xp=jnp):
        parts = (c * xp.sum(curve[0](xp, A @ x + b)) for curve, c, A, b in self.terms)
        return self.constant + sum(parts)

    def opaque(self, x):
        return self.f(np.asarray(x), np)

    def grad(self, x):
        return sum(c * curve[1](A @ x + b) @ A for curve, c, A, b in self.terms)

    def hessian(self, x):
        return sum(c * A.T * curve[2](A @ x + b) @ A for curve, c, A, b in self.terms)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_no_false_alarm_against_autodiff(seed):
    case = Generated.of(seed)
    x = case.x.astype(np.float32) if seed % 2 else case.x
    jaxreg.testing.assert_derivatives(case.f, x, grad=case.grad, hessian=case.hessian)


@pytest.mark.slow
def test_no_false_alarm_by_differences_alone():
    for case in map(Generated.of, range(50)):
        jaxreg.testing.assert_derivatives(case.opaque, case.x, grad=case.grad, hessian=case.hessian)


@pytest.mark.slow
def test_no_false_pass_by_differences_alone():
    for case in map(Generated.of, range(50)):
        factors = np.append(1.001, np.ones(len(case.x) - 1))
        report = jaxreg.check_derivatives(
            case.opaque, case.x, grad=lambda x, case=case, factors=factors: factors * case.grad(x)
        )
        assert not report.ok
        assert [entry.coordinates for entry in report.findings["grad"].worst] == [(0,)]
