"""A factorised Hessian that knows which parts of a gradient are only rounding.

All work is done with the parameters scaled so that the Hessian has a unit diagonal. That changes no
Newton step, and makes every threshold here independent of units.
"""

from typing import Any, NamedTuple

from jaxreg.objectives.arrangement import Centring
from jaxreg.objectives.point import Point
from jaxreg.runtime.arrays import cond, library, usable
from jaxreg.runtime.linalg import cholesky, eigh, solve_triangular, svd
from jaxreg.runtime.precision import epsilon

#: The rounding error of a gradient, in units of epsilon times the size of its terms.
GRADIENT_NOISE = 4.0


class Curvature(NamedTuple):
    """The inverse of the scaled Hessian as Σ vvᵀ/λ, over conjugate unit `directions` v.

    They come from a Cholesky factor if that is safe, and are eigenvectors otherwise.
    """

    scale: Any
    matrix: Any
    directions: Any
    values: Any
    #: Curvatures smaller than this cannot be told from zero.
    floor: Any
    #: The scaled gradient's terms have size `reach` times a point's `scatter`.
    reach: Any
    #: If given, the Hessian is for the parameters after this change of the intercepts.
    centring: Centring | None = None
    #: Whether the gradients that this is used with are summed in doubled precision.
    sums_are_exact: Any = False

    @classmethod
    def of_matrix(cls, hessian: Any, pinned: Any | None = None, error: Any = 0) -> "Curvature":
        """Factorise a Hessian, giving unit curvature to its known null directions `pinned`.

        `error` is what it has beyond rounding, in units of its diagonal.
        """
        xp = library()
        size = len(hessian)
        scale, matrix = scaled(hessian, pinned)
        root = solve_triangular(cholesky(matrix), xp.eye(size, dtype=matrix.dtype), lower=True).T
        values = 1 / (root**2).sum(axis=0)
        # A Cholesky factorisation can succeed on a singular matrix, but then some value is tiny.
        values, directions = cond(
            (values > weak_curvature(matrix) + error).all(),
            lambda: (values, root * xp.sqrt(values)),
            lambda: eigh(matrix),
        )
        floor = 2 * size * epsilon(matrix) * xp.maximum(xp.max(abs(values)), 1) + error
        reach = abs(xp.sign(xp.diagonal(hessian)))
        return cls(scale, matrix, directions, values, floor, reach)

    @classmethod
    def of_root(cls, root: Any, pinned: Any | None = None) -> "Curvature":
        """Factorise RᵀR from R, which resolves twice as many digits as forming the product."""
        xp = library()
        scale = usable(xp.linalg.norm(root, axis=0))
        root = root / scale
        if pinned is not None:
            root = xp.concatenate([root, _scaled_basis(pinned, scale).T])
        singular_values, directions = svd(root)
        floor = (16 * epsilon(root) * xp.maximum(singular_values[0], 1)) ** 2
        ones = xp.ones_like(scale)
        return cls(scale, root.T @ root, directions.T, singular_values**2, floor, ones)

    def restricted(self, free: Any) -> "Curvature":
        """The curvature with all but the `free` parameters held fixed."""
        xp = library()
        kept = xp.where(
            free & free[:, None], self.matrix, xp.eye(len(free), dtype=self.scale.dtype)
        )
        inner = Curvature.of_matrix(kept)
        return inner._replace(
            scale=self.scale * inner.scale,
            directions=inner.directions * free[:, None],
            reach=self.reach,
            centring=self.centring,
            sums_are_exact=self.sums_are_exact,
        )

    def convex_hessian(self) -> Any:
        """The Hessian, before any `centring`, with enough on its diagonal to make it definite."""
        xp = library()
        shift = 2 * xp.maximum(-self.values.min(), 0) + 8 * self.floor
        return (
            (self.matrix + shift * xp.eye(len(self.scale), dtype=shift.dtype))
            * self.scale
            * self.scale[:, None]
        )

    def centred_gradient(self, grad: Any) -> Any:
        return grad if self.centring is None else self.centring.centred_grad(grad)

    def uncentred(self, step: Any) -> Any:
        return step if self.centring is None else self.centring.users_params(step)

    def solve(self, vector: Any, within: Any = True) -> Any:
        """|H|⁻¹ times a gradient-like vector, `within` some of the directions."""
        return self._combine(within * self._components(vector) / self._magnitudes())

    def newton_step(self, point: Point, *, downhill: bool = True) -> Any:
        """−H⁻¹∇f, without the parts of the gradient that are rounding error.

        With `downhill`, negative curvatures count as positive, so the step never climbs.
        """
        signs = 1 if downhill else 1 - 2 * self.negative().astype(self.values.dtype)
        return self._combine(-self._signal(point) * signs / self._magnitudes())

    def slopes_without_curving(self, point: Point) -> Any:
        """Whether some direction has a slope but no curvature, so the true step is infinite."""
        return library().any((self._signal(point) != 0) & (abs(self.values) < self.floor))

    def uncertainty(self, point: Point) -> Any:
        """How far the gradient's rounding error could move each parameter's Newton step."""
        return abs(self.directions) @ (self._noise(point) / self._magnitudes()) / self.scale

    def blur(self, point: Point, spread: Any, count: Any) -> Any:
        """How far from `newton_step` the rounding of a sum of `count` terms may leave the true one.

        `spread` is the root of the sum of their squares, for each entry of the gradient.
        """
        xp, sizes = library(), abs(self.directions)
        likely = epsilon(spread) * (spread / self.scale) @ sizes
        left_out = abs(self._components(point.grad) - self._signal(point))
        hidden = xp.minimum(likely + left_out, GRADIENT_NOISE * likely * count**0.5)
        counts = (abs(self.values) >= self.floor) & xp.logical_not(self.sums_are_exact)
        return sizes @ xp.where(counts, hidden / self._magnitudes(), 0) / self.scale

    def norm(self, step: Any) -> Any:
        """√|sᵀHs|: the length of a step, in no particular units."""
        step = self._scaled(step)
        return library().sqrt(abs(step @ self.matrix @ step))

    def negative(self) -> Any:
        """Which directions curve downward."""
        return self.values < -8 * self.floor

    def weak(self) -> Any:
        """Which directions have little or no curvature."""
        return self.values <= library().maximum(weak_curvature(self.matrix), self.floor)

    def within(self, chosen: Any, params: Any) -> Any:
        """The part of `params` that lies in the `chosen` directions, if those are eigenvectors."""
        return self._combine(library().where(chosen, self._scaled(params) @ self.directions, 0))

    def _signal(self, point: Point) -> Any:
        """The gradient in each direction, or zero where it is within its rounding error."""
        components = self._components(point.grad)
        return library().where(abs(components) <= self._noise(point), 0, components)

    def _noise(self, point: Point) -> Any:
        spread = abs(self.directions)
        # Rounded predictions disturb a direction in proportion to the root of its curvature.
        predictions = (abs(self.matrix) @ abs(self._scaled(point.params))) @ spread
        summation = summation_terms(point, self.scale, self.reach) @ spread
        projection = abs(self._scaled_gradient(point.grad)) @ spread
        terms = library().sqrt(abs(self.values)) * predictions + summation + projection
        # Without curvature, even the rows' own rounding would pass for an endless slope.
        terms = library().where(
            self.sums_are_exact & (abs(self.values) >= self.floor), projection, terms
        )
        return GRADIENT_NOISE * epsilon(terms) * terms

    def _magnitudes(self) -> Any:
        return library().maximum(abs(self.values), self.floor)

    def _scaled(self, params: Any) -> Any:
        if self.centring is not None:
            params = self.centring.centred_params(params)
        return params * self.scale

    def _scaled_gradient(self, grad: Any) -> Any:
        return self.centred_gradient(grad) / self.scale

    def _components(self, grad: Any) -> Any:
        return self._scaled_gradient(grad) @ self.directions

    def _combine(self, amounts: Any) -> Any:
        return self.uncentred(self.directions @ amounts / self.scale)


def scaled(hessian: Any, pinned: Any | None) -> tuple[Any, Any]:
    """Units that give the Hessian a unit diagonal; and it in those, curved along `pinned`."""
    xp = library()
    scale = usable(xp.sqrt(abs(xp.diagonal(hessian))))
    return scale, with_pins(hessian, pinned) / scale / scale[:, None]


def with_pins(hessian: Any, pinned: Any) -> Any:
    """The Hessian, with as much curvature along its null directions `pinned` as along the axes."""
    if pinned is None:
        return hessian
    scale = usable(abs(hessian.diagonal()) ** 0.5)
    basis = _scaled_basis(pinned, scale) * scale[:, None]
    return hessian + basis @ basis.T


def summation_terms(point: Point, scale: Any, reach: Any | float) -> Any:
    """The size of the terms that each entry of the scaled gradient adds up."""
    xp = library()
    # The cap stops a huge constant in the function from passing off a real slope as rounding.
    cap = epsilon(scale) ** -0.3 * scale * xp.maximum(abs(point.params), 1)
    return xp.minimum(point.scatter * reach, cap)


def weak_curvature(like: Any) -> float:
    """The scaled curvature below which a formed Hessian has lost over half its digits."""
    return epsilon(like) ** 0.6


def _scaled_basis(directions: Any, scale: Any) -> Any:
    basis = directions * scale[:, None]
    return basis / library().sqrt((basis**2).sum(axis=0))
