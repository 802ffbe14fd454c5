"""Limited-memory BFGS (Liu and Nocedal, 1989)."""

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.point import Point, select
from jaxreg.optimizers.descent import Descent
from jaxreg.runtime.checks import require_count


class Pairs(NamedTuple):
    """Recent steps s and changes of gradient y, oldest first. Unused rows are zero."""

    steps: jax.Array
    changes: jax.Array
    #: sᵢ·yⱼ for i ≤ j.
    products: jax.Array


class LBFGS(Descent):
    """A quasi-Newton method that builds curvature from the last `memory` steps, in O(memory·d)."""

    memory: int = 10

    scaled: ClassVar[bool] = True
    default_max_steps: ClassVar[int] = 20_000

    def __post_init__(self) -> None:
        require_count("memory", self.memory, least=1)

    def init_memory(self, point: Point) -> Pairs:
        empty = jnp.zeros((self.memory, len(point.params)), point.params.dtype)
        return Pairs(empty, empty, jnp.eye(self.memory, dtype=empty.dtype))

    def direction(self, objective: Objective, point: Point, memory: Pairs) -> jax.Array:
        # Each of the usual two loops is one triangular solve (Byrd, Nocedal and Schnabel, 1994).
        steps, changes, products = memory
        first = solve_triangular(products, steps @ point.grad)
        scaled = self.initial_inverse(memory, point.grad - first @ changes)
        second = solve_triangular(
            products, jnp.diagonal(products) * first - changes @ scaled, trans=1
        )
        return -(scaled + second @ steps)

    def initial_inverse(self, memory: Pairs, vector: jax.Array) -> jax.Array:
        """The inverse Hessian that the pairs correct, times `vector`."""
        squared = memory.changes[-1] @ memory.changes[-1]
        unit_move = 1 / jnp.maximum(jnp.linalg.norm(vector), 1)
        return jnp.where(squared > 0, memory.products[-1, -1] / squared, unit_move) * vector

    def remember(self, memory: Pairs, before: Point, after: Point, direction: jax.Array) -> Pairs:
        step, change = after.params - before.params, after.grad - before.grad
        steps = jnp.concatenate([memory.steps[1:], step[None]])
        changes = jnp.concatenate([memory.changes[1:], change[None]])
        kept = jnp.pad(memory.products[1:, 1:], ((0, 1), (0, 0)))
        extended = Pairs(steps, changes, jnp.column_stack([kept, steps @ change]))
        # A pair without positive curvature would spoil the direction, and so may the old ones have.
        return select(step @ change > 0, extended, self.init_memory(after))


class PreconditionedLBFGS(LBFGS):
    """L-BFGS that corrects an approximate Hessian, and takes a newer one whenever it is offered."""

    preconditioner: Curvature | None = None

    def initial_inverse(self, memory: Pairs, vector: jax.Array) -> jax.Array:
        assert self.preconditioner is not None
        return self.preconditioner.solve(vector)

    def informed(self, curvature: Curvature) -> Self:
        return self.replace(preconditioner=curvature)
