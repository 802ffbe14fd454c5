"""What an optimizer may ask of the function that it minimises."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import Product, Units, estimate_scale
from jaxreg.objectives.point import Line, Point
from jaxreg.runtime.arrays import library
from jaxreg.runtime.modes import along_axes
from jaxreg.runtime.struct import Struct
from jaxreg.wording import words

#: The most parameters for which a Hessian is formed: 800 MB, with several copies while factorising.
MAX_HESSIAN_SIZE = 10_000
#: Above this many parameters, Hessian-vector products are used in place of the Hessian by default.
DENSE_SIZE = 1024

_NEEDS_ROWS = "Minibatches need a Problem, whose rows are known; a plain function has none."


class Costs(NamedTuple):
    """Passes over the data, or gradient evaluations, that each request takes."""

    hvp: int
    hessian: int


class Objective(Struct):
    """A function of one flat vector. It is smooth, but for what `proximal_map` honours.

    Its methods serve both the host, with NumPy's arrays, and a JAX program that is being traced.
    """

    @property
    def on_host(self) -> bool:
        """Whether its passes over the data need no compiling."""
        return False

    @property
    def is_quadratic(self) -> bool:
        """True only if the Hessian is sure to be the same everywhere."""
        return False

    @property
    def has_curved_valleys(self) -> bool:
        """False if the value can only stay level along straight lines, as for a linear model."""
        return True

    @property
    def curves_by_differences(self) -> bool:
        """Whether its Hessian comes from differences of gradients, as JAX has none."""
        return False

    def at(self, params: jax.Array) -> Point:
        """The value and gradient at `params`."""
        raise NotImplementedError

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        """The Hessian times `vector`, without forming the Hessian."""
        raise NotImplementedError

    def hessian_product(self, params: jax.Array) -> Product:
        """`hvp` at `params`, prepared for many vectors."""
        return functools.partial(self.hvp, params)

    def rough_product(self, params: Any, scale: Any) -> Product:
        """A `hessian_product` that is only good enough to choose a step by. `scale` is `units`'."""
        return self.hessian_product(params)

    def sizes(self, params: Any) -> Any:
        """How much of each of the user's `params` counts, when a step is measured against it."""
        return abs(params)

    def units(self, params: Any) -> Units:
        """What conjugate gradients need to know of the Hessian."""
        return Units(estimate_scale(self.hessian_product(params), params))

    @a_pass
    def hessian(self, params: jax.Array) -> jax.Array:
        require_hessian_fits(len(params))
        hessian = along_axes(self.hessian_product(params), params)
        return 0.5 * (hessian + hessian.T)

    def curvature(self, params: jax.Array) -> Curvature:
        """The Hessian, factorised."""
        return Curvature.of_matrix(self.hessian(params))

    def line(self, point: Point, direction: jax.Array) -> Line:
        """The ray from `point`, prepared for trying many step lengths."""
        return Line(self.uncounted().at, point, direction)

    def gauss_newton_root(self, params: jax.Array) -> jax.Array:
        """A matrix T for which TᵀT is JᵀRJ plus the penalty's curvature."""
        raise TypeError(
            "Gauss–Newton and Levenberg–Marquardt need a Problem, or the residuals that "
            "least_squares takes; a plain function has none."
        )

    def row_count(self) -> int:
        raise TypeError(_NEEDS_ROWS)

    def minibatch(self, indices: jax.Array) -> "Objective":
        """An unbiased estimate of this objective from the rows at `indices`."""
        raise TypeError(_NEEDS_ROWS)

    def proximal_map(self, params: jax.Array, rate: Any) -> jax.Array:
        """The allowed x that minimises ‖x − params‖²/2·rate plus any penalty with kinks."""
        return params

    def penalty_change(self, before: jax.Array, after: jax.Array) -> Any:
        return 0

    def steepest_slope(self, point: Point) -> jax.Array:
        """What vanishes at a minimum: the gradient or, given kinks, the least subgradient."""
        return point.grad

    def face(self, point: Point) -> "Objective":
        """A smooth objective that has a minimum at `point` if, and only if, this one does."""
        return self

    def costs(self, size: int) -> Costs:
        return Costs(hvp=2, hessian=2 * size)

    def work_per_pass(self) -> int | None:
        """Roughly the multiplications in `at`, if known."""
        return None

    def gradient_spread(self, params: Any) -> tuple[Any, Any]:
        """For a gradient that sums rows' terms: the root of their summed squares, and their number.

        Over the curvature, that is how far the data's own noise leaves each parameter open.
        """
        return library().zeros_like(params), 1

    def hidden_slope(self, params: Any) -> Any:
        """How much of each entry of the gradient may be lost to rounding of the parameters."""
        return np.float32(0)

    def curves_along(self, params: Any, direction: Any, hidden: Any = 0) -> Any:
        """Whether some row by itself is known to curve along `direction`, by over `hidden`."""
        return np.False_

    def movable(self) -> Any:
        """Which parameters nothing holds in place."""
        return np.True_

    def exactly(self) -> "Objective | None":
        """The objective with a gradient in more precision, if there is more to have."""
        return None

    def users_params(self, params: Any) -> Any:
        """Parameters, or a step, as the user knows them. The map is linear."""
        return params

    def users_grad(self, grad: jax.Array) -> jax.Array:
        return grad

    def uncounted(self) -> "Objective":
        """This objective with no count of passes: for use in a loop, together with `charge`."""
        return self

    def charge(self, passes: Any) -> None:
        """Add to the count of passes for the current step."""


def require_hessian_fits(size: int) -> None:
    if size > MAX_HESSIAN_SIZE:
        raise ValueError(
            f"A Hessian of {size:,} parameters is past the limit of {MAX_HESSIAN_SIZE:,}; "
            f"use {words().optimizer(None)}, or a method that needs only products with it."
        )
