"""Methods that learn curvature from successive gradients, in a matrix or in a single number."""

from typing import Any, ClassVar, NamedTuple

from jaxreg.objectives.base import Objective, require_hessian_fits
from jaxreg.objectives.point import Line, Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.descent import Descent
from jaxreg.optimizers.steps import Armijo, StepRule
from jaxreg.runtime.arrays import library, select
from jaxreg.runtime.checks import require_count


class BFGS(Descent):
    """Keeps a dense estimate of the inverse Hessian (Nocedal and Wright, section 6.1).

    The first estimate is the identity, rescaled after the first step by sᵀy/yᵀy.

    Args:
        step: A length, a schedule or a `StepRule`. By default `Wolfe()`.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.BFGS())
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    scaled: ClassVar[bool] = True
    default_max_steps: ClassVar[int] = 10_000

    def init_memory(self, point: Point) -> Any:
        require_hessian_fits(len(point.params))
        return library().zeros(
            (len(point.params),) * 2, point.params.dtype
        )  # zero: nothing learnt yet

    def direction(self, objective: Objective, point: Point, memory: Any) -> Any:
        xp = library()
        first = point.grad / xp.maximum(xp.linalg.norm(point.grad), 1)
        return -xp.where(memory[0, 0] == 0, first, memory @ point.grad)

    def remember(self, memory: Any, before: Point, after: Point, direction: Any) -> Any:
        xp = library()
        s, y = after.params - before.params, after.grad - before.grad
        identity = xp.eye(len(s), dtype=s.dtype)
        inverse = xp.where(memory[0, 0] == 0, (s @ y) / (y @ y) * identity, memory)
        image = inverse @ y
        half = xp.outer((0.5 + 0.5 * (y @ image) / (s @ y)) * s - image, s / (s @ y))
        return xp.where(s @ y > 0, inverse + half + half.T, 0)


class ConjugateGradient(Descent):
    """Nonlinear conjugate gradient with the Polak–Ribière coefficient, never below zero.

    Args:
        step: A length, a schedule or a `StepRule`. By default `Wolfe(curvature=0.1)`.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.ConjugateGradient())
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    default_step: ClassVar[StepRule] = Wolfe(curvature=0.1)

    def init_memory(self, point: Point) -> Any:
        return library().zeros_like(point.params)

    def direction(self, objective: Objective, point: Point, memory: Any) -> Any:
        direction = memory - point.grad
        return library().where(point.grad @ direction < 0, direction, -point.grad)

    def remember(self, memory: Any, before: Point, after: Point, direction: Any) -> Any:
        coefficient = after.grad @ (after.grad - before.grad) / (before.grad @ before.grad)
        return library().where(coefficient > 0, coefficient * direction, 0)


class _Spectral(NamedTuple):
    length: Any
    recent_values: Any


class BarzilaiBorwein(Optimizer):
    """Gradient steps of length sᵀs/sᵀy (Barzilai and Borwein, 1988).

    The value may rise, which is where the method's speed comes from. A step is shortened only if it
    would end above all of the last `memory` values (Raydan, 1997).

    Args:
        memory: How many values it remembers.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.BarzilaiBorwein())
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    memory: int = 10

    def __post_init__(self) -> None:
        require_count("memory", self.memory, least=1)

    def init(self, objective: Objective, point: Point) -> _Spectral:
        return _Spectral(_unit_move(point), library().full(self.memory, point.value))

    def step(self, objective: Objective, point: Point, state: _Spectral) -> tuple[Point, Any]:
        line = _Lenient(objective.uncounted().at, point, -point.grad)
        line.allowance = state.recent_values.max() - point.value
        trial = Armijo(initial=state.length).backtrack(line)
        objective.charge(line.passes(trial))
        after = line.point(trial)
        s, y = after.params - point.params, after.grad - point.grad
        length = select(s @ y > 0, (s @ s) / (s @ y), _unit_move(after))
        return after, _Spectral(length, library().append(state.recent_values[1:], after.value))

    def searches(self) -> bool:
        return True


class _Lenient(Line):
    """A line on which a rise of up to `allowance` counts as a fall."""

    allowance: Any

    def rise(self, first: Any, second: Any) -> Any:
        return super().rise(first, second) - self.allowance


def _unit_move(point: Point) -> Any:
    xp = library()
    return 1 / xp.maximum(xp.max(abs(point.grad)), 1)
