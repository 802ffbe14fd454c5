"""Newton steps from Hessian-vector products alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.runtime.arrays import cond, library, scattered, select, usable, while_loop
from jaxreg.runtime.precision import epsilon

Product = Callable[[Any], Any]

SCALING_PRODUCTS = 8
_SADDLE_PRODUCTS = 50


class Units(NamedTuple):
    """What is known of a Hessian that is too large to form."""

    #: As in a `Curvature`, but 0 for a zero row.
    scale: Any
    reach: Any = 1.0
    #: A number that no eigenvalue is much below; negative if none is known.
    least: Any = -1.0
    #: An approximate inverse, in those units.
    correct: Product | None = None
    #: Parameters that are all but independent of the others, as a penalty alone holds them.
    apart: Any = np.False_
    #: Curvature for the directions that are known to change nothing, also in those units.
    pins: Product | None = None
    #: Whether the gradient is summed in doubled precision.
    sums_are_exact: bool = False

    @property
    def divisor(self) -> Any:
        return usable(self.scale)

    def scaled(self, product: Product) -> Product:
        """The Hessian's `product` in these units, with its pins."""
        scale = self.divisor

        def scaled_product(vector: Any) -> Any:
            image = product(vector / scale) / scale
            return image if self.pins is None else image + self.pins(vector)

        return scaled_product


class Krylov(NamedTuple):
    """Where conjugate gradients stopped, and why."""

    step: Any
    residual: Any
    #: The residual times its preconditioned self.
    alignment: Any
    #: The last search direction, and the curvature along it per unit length squared.
    direction: Any
    curvature: Any
    #: The next move would leave the radius, or has no positive curvature to end it.
    blocked: Any
    products: Any
    #: The largest curvature met, against which a negative one is told from rounding.
    sharpest: Any

    def curves_downward(self) -> Any:
        return self.curvature < -(epsilon(self.step) ** 0.5) * self.sharpest


def conjugate_gradients(
    product: Product,
    grad: Any,
    tolerance: Any,
    max_products: Any,
    radius: Any = np.inf,
    limit: Any = np.inf,
    correct: Product | None = None,
) -> Krylov:
    """Minimise g·s + ½sᵀHs until the residual's norm is within `tolerance` (Steihaug, 1983).

    The step stays within `radius`, and each of its entries within `limit`. `correct` is a
    preconditioner.
    """
    xp, correct = library(), correct or (lambda vector: vector)

    def unfinished(state: Krylov) -> Any:
        unsolved = xp.sqrt(state.residual @ state.residual) > tolerance
        return unsolved & ~state.blocked & (state.products < max_products)

    def iterate(state: Krylov) -> Krylov:
        image = product(state.direction)
        bend = state.direction @ image
        step = state.step + state.alignment / bend * state.direction
        residual = state.residual - state.alignment / bend * image
        corrected = correct(residual)
        alignment = residual @ corrected
        direction = corrected + alignment / state.alignment * state.direction
        blocked = ~((bend > 0) & (xp.sqrt(step @ step) < radius) & (abs(step) <= limit).all())
        curvature = bend / (state.direction @ state.direction)
        moved = select(blocked, state[:4], (step, residual, alignment, direction))
        sharpest = xp.maximum(state.sharpest, curvature)
        return Krylov(*moved, curvature, blocked, state.products + 1, sharpest)  # type: ignore[call-arg]

    zero, first = grad.dtype.type(0), correct(-grad)
    start = xp.zeros_like(grad), -grad, -grad @ first, first, zero, np.False_, np.int32(0), zero
    return while_loop(unfinished, iterate, Krylov(*start))


def downward_direction(
    product: Product, like: Any, wanted: Any, correct: Product | None = None
) -> tuple[Any, Any]:
    """If `wanted`, look for a unit direction of negative curvature. Returns it or 0, and the cost.

    The gradient may have no part in such a direction, so the search starts from another vector.
    That is a product itself: with a part in a flat direction, the search would never be done.
    """
    xp = library()
    budget = xp.where(wanted, _SADDLE_PRODUCTS, 0)
    start = cond(wanted, lambda: product(scattered(like)), lambda: xp.zeros_like(like))
    enough = epsilon(like) ** 0.5 * abs(start).max()
    search = conjugate_gradients(product, start, enough, budget, correct=correct)
    unit = search.direction / xp.linalg.norm(search.direction)
    return xp.where(search.curves_downward(), unit, 0), search.products + wanted


def to_boundary(start: Any, direction: Any, radius: Any) -> Any:
    """The point where the ray from `start` leaves the ball."""
    unit = direction / library().linalg.norm(direction)
    along = start @ unit
    return start + (library().sqrt(along**2 + radius**2 - start @ start) - along) * unit


def estimate_scale(product: Product, like: Any) -> Any:
    """Units for the parameters in which the Hessian's rows have similar norms; 0 for a zero row.

    Each round measures the rows with one vector of signs, and takes out part of the imbalance.
    """
    xp = library()

    def refine(state: tuple[Any, Any]) -> tuple[Any, Any]:
        round, scale = state
        divisor = usable(scale)
        norms = abs(product(xp.sign(scattered(like, round)) / divisor)) / divisor
        # A sum of signs can cancel by chance, so later rounds may only shrink a scale slowly.
        norms = xp.where(scale == 0, norms, xp.maximum(norms, 0.25))
        return round + 1, divisor * xp.sqrt(norms)

    start = 0, xp.zeros_like(like)
    return while_loop(lambda state: state[0] < SCALING_PRODUCTS, refine, start)[1]
