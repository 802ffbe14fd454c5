"""A factorised Hessian that knows which parts of a gradient are only rounding.

All work is done with the parameters scaled so that the Hessian has a unit diagonal. That changes no
Newton step, and makes every threshold here independent of units.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular

from jaxreg.objectives.arrangement import Centring
from jaxreg.objectives.point import Point
from jaxreg.runtime.precision import epsilon

#: The rounding error of a gradient, in units of epsilon times the size of its terms.
GRADIENT_NOISE = 4.0


class Curvature(NamedTuple):
    """The inverse of the scaled Hessian as Σ vvᵀ/λ, over conjugate unit `directions` v.

    They come from a Cholesky factor if that is safe, and are eigenvectors otherwise.
    """

    scale: jax.Array
    matrix: jax.Array
    directions: jax.Array
    values: jax.Array
    #: Curvatures smaller than this cannot be told from zero.
    floor: jax.Array
    #: The scaled gradient's terms have size `reach` times a point's `scatter`.
    reach: jax.Array
    #: If given, the Hessian is for the parameters after this change of the intercepts.
    centring: Centring | None = None

    @classmethod
    def of_matrix(cls, hessian: jax.Array, pinned: jax.Array | None = None) -> "Curvature":
        """Factorise a Hessian, giving unit curvature to its known null directions `pinned`."""
        size = len(hessian)
        scale, matrix = scaled(hessian, pinned)
        factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
        root = solve_triangular(factor, jnp.eye(size, dtype=matrix.dtype), lower=True).T
        values = 1 / jnp.sum(root**2, axis=0)
        # A Cholesky factorisation can succeed on a singular matrix, but then some value is tiny.
        directions, values = lax.cond(
            jnp.all(values > weak_curvature(matrix)),
            lambda: (root * jnp.sqrt(values), values),
            lambda: lax.linalg.eigh(matrix, symmetrize_input=False),
        )
        floor = 2 * size * epsilon(matrix) * jnp.maximum(jnp.max(jnp.abs(values)), 1)
        reach = jnp.abs(jnp.sign(jnp.diagonal(hessian)))
        return cls(scale, matrix, directions, values, floor, reach)

    @classmethod
    def of_root(cls, root: jax.Array, pinned: jax.Array | None = None) -> "Curvature":
        """Factorise RᵀR from R, which resolves twice as many digits as forming the product."""
        scale = _usable(jnp.linalg.norm(root, axis=0))
        root = root / scale
        if pinned is not None:
            root = jnp.concatenate([root, _scaled_basis(pinned, scale).T])
        _, singular_values, directions = jnp.linalg.svd(root, full_matrices=False)
        floor = (16 * epsilon(root) * jnp.maximum(singular_values[0], 1)) ** 2
        ones = jnp.ones_like(scale)
        return cls(scale, root.T @ root, directions.T, singular_values**2, floor, ones)

    def restricted(self, free: jax.Array) -> "Curvature":
        """The curvature with all but the `free` parameters held fixed."""
        kept = jnp.where(
            free & free[:, None], self.matrix, jnp.eye(len(free), dtype=self.scale.dtype)
        )
        inner = Curvature.of_matrix(kept)
        return inner._replace(
            scale=self.scale * inner.scale,
            directions=inner.directions * free[:, None],
            reach=self.reach,
            centring=self.centring,
        )

    def convex_hessian(self) -> jax.Array:
        """The Hessian, before any `centring`, with enough on its diagonal to make it definite."""
        shift = 2 * jnp.maximum(-self.values.min(), 0) + 8 * self.floor
        return (
            (self.matrix + shift * jnp.eye(len(self.scale), dtype=shift.dtype))
            * self.scale
            * self.scale[:, None]
        )

    def centred_gradient(self, grad: jax.Array) -> jax.Array:
        return grad if self.centring is None else self.centring.centred_grad(grad)

    def uncentred(self, step: jax.Array) -> jax.Array:
        return step if self.centring is None else self.centring.users_params(step)

    def solve(self, vector: jax.Array) -> jax.Array:
        """|H|⁻¹ times a gradient-like vector."""
        return self._combine(self._components(vector) / self._magnitudes())

    def newton_step(self, point: Point, *, downhill: bool = True) -> jax.Array:
        """−H⁻¹∇f, without the parts of the gradient that are rounding error.

        With `downhill`, negative curvatures count as positive, so the step never climbs.
        """
        signs = 1 if downhill else jnp.where(self.negative(), -1, 1)
        return self._combine(-self._signal(point) * signs / self._magnitudes())

    def slopes_without_curving(self, point: Point) -> jax.Array:
        """Whether some direction has a slope but no curvature, so the true step is infinite."""
        return jnp.any((self._signal(point) != 0) & (jnp.abs(self.values) < self.floor))

    def uncertainty(self, point: Point) -> jax.Array:
        """How far the gradient's rounding error could move each parameter's Newton step."""
        return jnp.abs(self.directions) @ (self._noise(point) / self._magnitudes()) / self.scale

    def norm(self, step: jax.Array) -> jax.Array:
        """√|sᵀHs|: the length of a step, in no particular units."""
        step = self._scaled(step)
        return jnp.sqrt(jnp.abs(step @ self.matrix @ step))

    def negative(self) -> jax.Array:
        """Which directions curve downward."""
        return self.values < -8 * self.floor

    def weak(self) -> jax.Array:
        """Which directions have little or no curvature."""
        return self.values <= jnp.maximum(weak_curvature(self.matrix), self.floor)

    def within(self, chosen: jax.Array, params: jax.Array) -> jax.Array:
        """The part of `params` that lies in the `chosen` directions, if those are eigenvectors."""
        return self._combine(jnp.where(chosen, self._scaled(params) @ self.directions, 0))

    def _signal(self, point: Point) -> jax.Array:
        """The gradient in each direction, or zero where it is within its rounding error."""
        components = self._components(point.grad)
        return jnp.where(jnp.abs(components) <= self._noise(point), 0, components)

    def _noise(self, point: Point) -> jax.Array:
        spread = jnp.abs(self.directions)
        # Rounded predictions disturb a direction in proportion to the root of its curvature.
        predictions = (jnp.abs(self.matrix) @ jnp.abs(self._scaled(point.params))) @ spread
        summation = summation_terms(point, self.scale, self.reach) @ spread
        projection = jnp.abs(self._scaled_gradient(point.grad)) @ spread
        terms = jnp.sqrt(jnp.abs(self.values)) * predictions + summation + projection
        return GRADIENT_NOISE * epsilon(terms) * terms

    def _magnitudes(self) -> jax.Array:
        return jnp.maximum(jnp.abs(self.values), self.floor)

    def _scaled(self, params: jax.Array) -> jax.Array:
        if self.centring is not None:
            params = self.centring.centred_params(params)
        return params * self.scale

    def _scaled_gradient(self, grad: jax.Array) -> jax.Array:
        return self.centred_gradient(grad) / self.scale

    def _components(self, grad: jax.Array) -> jax.Array:
        return self._scaled_gradient(grad) @ self.directions

    def _combine(self, amounts: jax.Array) -> jax.Array:
        return self.uncentred(self.directions @ amounts / self.scale)


def scaled(hessian: jax.Array, pinned: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """Units that give the Hessian a unit diagonal; and it in those, curved along `pinned`."""
    scale = _usable(jnp.sqrt(jnp.abs(jnp.diagonal(hessian))))
    matrix = hessian / scale / scale[:, None]
    if pinned is None:
        return scale, matrix
    basis = _scaled_basis(pinned, scale)
    return scale, matrix + basis @ basis.T


def summation_terms(point: Point, scale: jax.Array, reach: jax.Array | float) -> jax.Array:
    """The size of the terms that each entry of the scaled gradient adds up."""
    # The cap stops a huge constant in the function from passing off a real slope as rounding.
    cap = epsilon(scale) ** -0.3 * scale * jnp.maximum(jnp.abs(point.params), 1)
    return jnp.minimum(point.scatter * reach, cap)


def weak_curvature(like: Any) -> float:
    """The scaled curvature below which a formed Hessian has lost over half its digits."""
    return epsilon(like) ** 0.6


def _usable(scale: jax.Array) -> jax.Array:
    return jnp.where(scale == 0, 1, scale)


def _scaled_basis(directions: jax.Array, scale: jax.Array) -> jax.Array:
    return jnp.linalg.qr(directions * scale[:, None])[0]
