"""Test functions of Moré, Garbow and Hillstrom (ACM TOMS 7, 1981), written from their formulas.

Each returns residuals, and the objective is their sum of squares.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.suite.case import Case

Residuals = Callable[[Array], Any]

_CASES: list[Case] = []
_TEN = np.arange(1.0, 11)


def classics(start_factor: float = 1) -> list[Case]:
    """The test functions of Moré, Garbow and Hillstrom.

    Args:
        start_factor: Multiplies the standard starts, as by 10 or 100.

    Returns:
        The cases.

    Example:
        >>> len(jaxreg.suite.classics())
        28
    """
    if start_factor == 1:
        return [case._replace(x0=case.x0.copy()) for case in _CASES]
    return [
        # As in the paper, a start of zeros becomes the factor itself.
        case._replace(
            name=f"{case.name}-x{start_factor:g}", x0=start_factor * (case.x0 + (not case.x0.any()))
        )
        for case in _CASES
    ]


def _case(start: Any, *minima: float) -> Callable[[Residuals], Residuals]:
    def register(residuals: Residuals) -> Residuals:
        def sum_of_squares(x: Array) -> Array:
            return jnp.sum(jnp.hstack(residuals(x)) ** 2)

        name = residuals.__name__.replace("_", "-")
        _CASES.append(Case(name, sum_of_squares, np.array(start, float), (), minima))
        return residuals

    return register


def _counting(count: int) -> Array:
    return jnp.arange(1.0, count + 1)


@_case([-1.2, 1], 0)
def rosenbrock(x: Array) -> Any:
    return 10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]


@_case([0.5, -2], 0, 48.9842)
def freudenstein_roth(x: Array) -> Any:
    a, b = x
    return a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b


@_case([0, 1], 0)
def powell_badly_scaled(x: Array) -> Any:
    return 1e4 * x[0] * x[1] - 1, jnp.exp(-x).sum() - 1.0001


@_case([1, 1], 0)
def brown_badly_scaled(x: Array) -> Any:
    return x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2


@_case([1, 1], 0)
def beale(x: Array) -> Any:
    return [y - x[0] * (1 - x[1] ** i) for i, y in enumerate((1.5, 2.25, 2.625), 1)]


@_case([0.3, 0.4], 124.362)
def jennrich_sampson(x: Array) -> Any:
    i = _counting(10)
    return [2 + 2 * i - jnp.exp(i * x[0]) - jnp.exp(i * x[1])]


@_case([-1, 0, 0], 0)
def helical_valley(x: Array) -> Any:
    turn = jnp.arctan(x[1] / x[0]) / (2 * jnp.pi) + jnp.where(x[0] < 0, 0.5, 0)
    return 10 * (x[2] - 10 * turn), 10 * (jnp.hypot(x[0], x[1]) - 1), x[2]


@_case([5, 2.5, 0.15], 0)
def gulf(x: Array) -> Any:
    t = _counting(99) / 100
    y = 25 + (-50 * jnp.log(t)) ** (2 / 3)
    return [jnp.exp(-(jnp.abs(y - x[1]) ** x[2]) / x[0]) - t]


@_case([0, 10, 20], 0)
def box_3d(x: Array) -> Any:
    t = _counting(10) / 10
    return [jnp.exp(-t * x[0]) - jnp.exp(-t * x[1]) - x[2] * (jnp.exp(-t) - jnp.exp(-10 * t))]


@_case([3, -1, 0, 1], 0)
def powell_singular(x: Array) -> Any:
    a, b, c, d = x.reshape(-1, 4).T
    return a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2


@_case([-3, -1, -3, -1], 0)
def wood(x: Array) -> Any:
    a, b, c, d = x
    valleys = 10 * (b - a**2), 1 - a, 90**0.5 * (d - c**2), 1 - c
    return *valleys, 10**0.5 * (b + d - 2), (b - d) / 10**0.5


@_case([25, 5, -5, -1], 85822.2)
def brown_dennis(x: Array) -> Any:
    t = _counting(20) / 5
    return [(x[0] + t * x[1] - jnp.exp(t)) ** 2 + (x[2] + x[3] * jnp.sin(t) - jnp.cos(t)) ** 2]


@_case([1, 2, 1, 1, 1, 1], 0, 5.65565e-3)
def biggs_exp6(x: Array) -> Any:
    t = _counting(13) / 10
    y = jnp.exp(-t) - 5 * jnp.exp(-10 * t) + 3 * jnp.exp(-4 * t)
    return [x[2] * jnp.exp(-t * x[0]) - x[3] * jnp.exp(-t * x[1]) + x[5] * jnp.exp(-t * x[4]) - y]


@_case(np.zeros(9), 1.39976e-6)
def watson(x: Array) -> Any:
    powers = jnp.vander(_counting(29) / 29, len(x), increasing=True)
    slopes = powers[:, :-1] @ (_counting(len(x) - 1) * x[1:])
    return slopes - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1


@_case([-1.2, 1] * 5, 0)
def extended_rosenbrock(x: Array) -> Any:
    return rosenbrock(x)


@_case([3, -1, 0, 1] * 3, 0)
def extended_powell(x: Array) -> Any:
    return powell_singular(x)


@_case(_TEN, 7.08765e-5)
def penalty_1(x: Array) -> Any:
    return 1e-5**0.5 * (x - 1), x @ x - 0.25


@_case(np.full(10, 0.5), 2.93660e-4)
def penalty_2(x: Array) -> Any:
    grown, y = jnp.exp(x / 10), jnp.exp(_counting(len(x)) / 10)
    pairs, singles = grown[1:] + grown[:-1] - y[1:] - y[:-1], grown[1:] - jnp.exp(-0.1)
    return x[0] - 0.2, 1e-5**0.5 * pairs, 1e-5**0.5 * singles, _counting(len(x))[::-1] @ x**2 - 1


@_case(1 - _TEN / 10, 0)
def variably_dimensioned(x: Array) -> Any:
    total = _counting(len(x)) @ (x - 1)
    return x - 1, total, total**2


@_case(np.full(10, 0.1), 0, 2.79506e-5)
def trigonometric(x: Array) -> Any:
    return [len(x) - jnp.cos(x).sum() + _counting(len(x)) * (1 - jnp.cos(x)) - jnp.sin(x)]


@_case(np.full(10, 0.5), 0)
def brown_almost_linear(x: Array) -> Any:
    return x[:-1] + x.sum() - len(x) - 1, x.prod() - 1


@_case(_TEN / 11 * (_TEN / 11 - 1), 0)
def discrete_boundary_value(x: Array) -> Any:
    h, padded = 1 / (len(x) + 1), jnp.pad(x, 1)
    return [2 * x - padded[:-2] - padded[2:] + h**2 * (x + h * _counting(len(x)) + 1) ** 3 / 2]


@_case(_TEN / 11 * (_TEN / 11 - 1), 0)
def discrete_integral_equation(x: Array) -> Any:
    t = _counting(len(x)) / (len(x) + 1)
    kernel = jnp.minimum(t, t[:, None]) * (1 - jnp.maximum(t, t[:, None]))
    return [x + kernel @ (x + t + 1) ** 3 / (2 * len(x) + 2)]


@_case(-np.ones(10), 0)
def broyden_tridiagonal(x: Array) -> Any:
    padded = jnp.pad(x, 1)
    return [(3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1]


@_case(-np.ones(10), 0)
def broyden_banded(x: Array) -> Any:
    band = jnp.tri(len(x), k=1) - jnp.tri(len(x), k=-6) - jnp.eye(len(x))
    return [x * (2 + 5 * x**2) + 1 - band @ (x * (1 + x))]


@_case(np.ones(10), 10)
def linear_full_rank(x: Array) -> Any:
    return [jnp.pad(x, (0, 10)) - x.sum() / 10 - 1]


@_case(np.ones(10), 380 / 82)
def linear_rank_1(x: Array) -> Any:
    return [_counting(20) * (_counting(len(x)) @ x) - 1]


@_case(_TEN[:8] / 9, 3.51687e-3)
def chebyquad(x: Array) -> Any:
    polynomials = [jnp.ones_like(x), 2 * x - 1]
    while len(polynomials) <= len(x):
        polynomials.append(2 * polynomials[1] * polynomials[-1] - polynomials[-2])
    return [p.mean() + (0 if i % 2 else 1 / (i**2 - 1)) for i, p in enumerate(polynomials[1:], 1)]
