"""Methods that learn curvature from successive gradients, in a matrix or in a single number."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.objectives.base import Objective, require_hessian_fits
from jaxreg.objectives.point import Line, Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.descent import Descent
from jaxreg.optimizers.steps import Armijo, StepRule
from jaxreg.runtime.arrays import select
from jaxreg.runtime.checks import require_count


class BFGS(Descent):
    """Keeps a dense estimate of the inverse Hessian (Nocedal and Wright, section 6.1).

    The first estimate is the identity, rescaled after the first step by sᵀy/yᵀy.
    """

    scaled: ClassVar[bool] = True
    default_max_steps: ClassVar[int] = 10_000

    def init_memory(self, point: Point) -> jax.Array:
        require_hessian_fits(len(point.params))
        return jnp.zeros((len(point.params),) * 2, point.params.dtype)  # zero: nothing learnt yet

    def direction(self, objective: Objective, point: Point, memory: jax.Array) -> jax.Array:
        first = point.grad / jnp.maximum(jnp.linalg.norm(point.grad), 1)
        return -jnp.where(memory[0, 0] == 0, first, memory @ point.grad)

    def remember(self, memory: Any, before: Point, after: Point, direction: jax.Array) -> Any:
        s, y = after.params - before.params, after.grad - before.grad
        identity = jnp.eye(len(s), dtype=s.dtype)
        inverse = jnp.where(memory[0, 0] == 0, (s @ y) / (y @ y) * identity, memory)
        image = inverse @ y
        half = jnp.outer((0.5 + 0.5 * (y @ image) / (s @ y)) * s - image, s / (s @ y))
        return jnp.where(s @ y > 0, inverse + half + half.T, 0)


class ConjugateGradient(Descent):
    """Nonlinear conjugate gradient with the Polak–Ribière coefficient, never below zero."""

    default_step: ClassVar[StepRule] = Wolfe(curvature=0.1)

    def init_memory(self, point: Point) -> jax.Array:
        return jnp.zeros_like(point.params)

    def direction(self, objective: Objective, point: Point, memory: jax.Array) -> jax.Array:
        direction = memory - point.grad
        return jnp.where(point.grad @ direction < 0, direction, -point.grad)

    def remember(self, memory: Any, before: Point, after: Point, direction: jax.Array) -> Any:
        coefficient = after.grad @ (after.grad - before.grad) / (before.grad @ before.grad)
        return jnp.where(coefficient > 0, coefficient * direction, 0)


class _Spectral(NamedTuple):
    length: jax.Array
    recent_values: jax.Array


class BarzilaiBorwein(Optimizer):
    """Gradient steps of length sᵀs/sᵀy (Barzilai and Borwein, 1988).

    The value may rise, which is where the method's speed comes from. A step is shortened only if it
    would end above all of the last `memory` values (Raydan, 1997).
    """

    memory: int = 10

    def __post_init__(self) -> None:
        require_count("memory", self.memory, least=1)

    def init(self, objective: Objective, point: Point) -> _Spectral:
        return _Spectral(_unit_move(point), jnp.full(self.memory, point.value))

    def step(self, objective: Objective, point: Point, state: _Spectral) -> tuple[Point, Any]:
        line = _Lenient(objective.uncounted().at, point, -point.grad)
        line.allowance = state.recent_values.max() - point.value
        trial = Armijo(initial=state.length).backtrack(line)
        objective.charge(line.passes(trial))
        after = line.point(trial)
        s, y = after.params - point.params, after.grad - point.grad
        length = select(s @ y > 0, (s @ s) / (s @ y), _unit_move(after))
        return after, _Spectral(length, jnp.append(state.recent_values[1:], after.value))

    def searches(self) -> bool:
        return True


class _Lenient(Line):
    """A line on which a rise of up to `allowance` counts as a fall."""

    allowance: jax.Array

    def rise(self, first: Any, second: Any) -> jax.Array:
        return super().rise(first, second) - self.allowance


def _unit_move(point: Point) -> jax.Array:
    return 1 / jnp.maximum(jnp.max(jnp.abs(point.grad)), 1)
