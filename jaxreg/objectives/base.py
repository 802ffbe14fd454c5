"""What an optimizer may ask of the function that it minimises."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.point import Line, Point
from jaxreg.runtime.struct import Struct

#: The most parameters for which a Hessian is formed: 800 MB, with several copies while factorising.
MAX_HESSIAN_SIZE = 10_000


class Costs(NamedTuple):
    """Passes over the data, or gradient evaluations, that each request takes."""

    hvp: int
    hessian: int


class Objective(Struct):
    """A smooth function of one flat vector."""

    def at(self, params: jax.Array) -> Point:
        """The value and gradient at `params`."""
        raise NotImplementedError

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        """The Hessian times `vector`, without forming the Hessian."""
        raise NotImplementedError

    def hessian(self, params: jax.Array) -> jax.Array:
        raise NotImplementedError

    def curvature(self, params: jax.Array) -> Curvature:
        """The Hessian, factorised."""
        return Curvature.of_matrix(self.hessian(params))

    def line(self, point: Point, direction: jax.Array) -> Line:
        """The ray from `point`, prepared for trying many step lengths."""
        return Line(self.uncounted().at, point, direction)

    def costs(self, size: int) -> Costs:
        return Costs(hvp=2, hessian=2 * size)

    def work_per_pass(self) -> int | None:
        """Roughly the multiplications in `at`, if known."""
        return None

    def statistical_error(self, point: Point, curvature: Curvature) -> jax.Array:
        """For each parameter, the size below which the data cannot tell it from zero."""
        return jnp.zeros_like(point.params)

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
            "use optimizer=None or a first-order method, and hvp in place of hessian."
        )
