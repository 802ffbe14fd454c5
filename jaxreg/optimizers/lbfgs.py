"""Limited-memory BFGS (Liu and Nocedal, 1989)."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from jaxreg.objectives.base import Objective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.descent import Descent
from jaxreg.runtime.arrays import library, select
from jaxreg.runtime.checks import require_count
from jaxreg.runtime.linalg import solve_triangular


class Pairs(NamedTuple):
    """Recent steps s and changes of gradient y, oldest first. Unused rows are zero."""

    steps: Any
    changes: Any
    #: sᵢ·yⱼ for i ≤ j.
    products: Any


class LBFGS(Descent):
    """A quasi-Newton method that builds curvature from the last `memory` steps, in O(memory·d).

    Args:
        step: A length, a schedule or a `StepRule`. By default `Wolfe()`.
        memory: How many steps it remembers.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.LBFGS())
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    memory: int = 10

    scaled: ClassVar[bool] = True
    default_max_steps: ClassVar[int] = 20_000

    def __post_init__(self) -> None:
        require_count("memory", self.memory, least=1)

    def init_memory(self, point: Point) -> Pairs:
        xp = library()
        empty = xp.zeros((self.memory, len(point.params)), point.params.dtype)
        return Pairs(empty, empty, xp.eye(self.memory, dtype=empty.dtype))

    def direction(self, objective: Objective, point: Point, memory: Pairs) -> Any:
        return -two_loops(memory, point.grad, functools.partial(self._initial_inverse, memory))

    def _initial_inverse(self, memory: Pairs, vector: Any) -> Any:
        """The inverse Hessian that the pairs correct, times `vector`."""
        xp = library()
        squared = memory.changes[-1] @ memory.changes[-1]
        unit_move = 1 / xp.maximum(xp.linalg.norm(vector), 1)
        return xp.where(squared > 0, memory.products[-1, -1] / squared, unit_move) * vector

    def remember(self, memory: Pairs, before: Point, after: Point, direction: Any) -> Pairs:
        xp = library()
        step, change = after.params - before.params, after.grad - before.grad
        steps = xp.concatenate([memory.steps[1:], step[None]])
        changes = xp.concatenate([memory.changes[1:], change[None]])
        kept = xp.concatenate([memory.products[1:, 1:], 0 * memory.products[:1, 1:]])
        extended = Pairs(steps, changes, xp.column_stack([kept, steps @ change]))
        # A pair without positive curvature would spoil the direction, and so may the old ones have.
        return select(step @ change > 0, extended, self.init_memory(after))


def two_loops(memory: Pairs, vector: Any, initial_inverse: Callable[[Any], Any]) -> Any:
    """The inverse Hessian that the pairs make of `initial_inverse`, times `vector`."""
    # Each of the usual two loops is one triangular solve (Byrd, Nocedal and Schnabel, 1994).
    steps, changes, products = memory
    first = solve_triangular(products, steps @ vector, lower=False)
    scaled = initial_inverse(vector - first @ changes)
    right = products.diagonal() * first - changes @ scaled
    return scaled + solve_triangular(products, right, lower=False, transposed=True) @ steps
