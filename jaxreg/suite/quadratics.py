"""Quadratics of a chosen condition number."""

import jax
import numpy as np

from jaxreg.runtime.checks import require_count, require_number
from jaxreg.suite.case import Case


def quadratic(condition: float, size: int = 50, seed: int = 0) -> Case:
    """½(x − 1)ᵀA(x − 1) from 0, with A's eigenvalues spread geometrically from 1 to `condition`.

    Args:
        condition: The condition number.
        size: The number of parameters.
        seed: Fixes A's eigenvectors.

    Returns:
        The case.

    Example:
        >>> case = jaxreg.suite.quadratic(100, size=2)
        >>> jaxreg.minimize(case.f, case.x0, case.args).params.round(6)
        array([1., 1.])
    """
    require_number("condition", condition, positive=True)
    require_count("size", size, least=1)
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((size, size)))[0]
    root = np.sqrt(np.geomspace(1, condition, size))[:, None] * rotation
    return Case(f"quadratic-{condition:g}", _half_squares, np.zeros(size), (root,), (0.0,))


def quadratics() -> list[Case]:
    """Quadratics of 50 parameters.

    Returns:
        One that is easy, and two that are harder.

    Example:
        >>> [case.name for case in jaxreg.suite.quadratics()]
        ['quadratic-10', 'quadratic-1000', 'quadratic-100000']
    """
    return [quadratic(condition) for condition in (10, 1e3, 1e5)]


def _half_squares(x: jax.Array, root: jax.Array) -> jax.Array:
    return 0.5 * ((root @ (x - 1)) ** 2).sum()
