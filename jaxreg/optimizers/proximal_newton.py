"""Newton's method under an `l1` penalty and bounds."""

from typing import Any, ClassVar

from jaxreg.objectives.base import Objective
from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.point import Line, Point, Trial
from jaxreg.objectives.proximal import ProximalObjective
from jaxreg.optimizers.active_set import minimise_model
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.bracketing import search
from jaxreg.optimizers.descent import never_uphill
from jaxreg.optimizers.momentum import backtracked
from jaxreg.runtime.arrays import library, select
from jaxreg.runtime.linalg import Subsystems


class ProximalNewton(Optimizer):
    """Minimises Newton's model plus the penalty within the bounds, and searches if that is too far.

    See Lee, Sun and Saunders (2014). Zeros and bounds are met exactly. Given a `projection` or a
    `penalty`, it takes Newton's steps on their smooth envelope (Patrinos and Bemporad, 2013).

    Example:
        >>> problem = jaxreg.Problem(jaxreg.losses.squared, [[-1], [0], [1]], [1, 3, 5], l1=1)
        >>> jaxreg.minimize(problem, optimizer=jaxreg.ProximalNewton()).params.round(4)
        array([1.5, 3. ])
    """

    proximal: ClassVar[bool] = True
    default_max_steps: ClassVar[int] = 1000

    def step(self, objective: Objective, point: Point, state: Any) -> tuple[Point, Any]:
        if isinstance(objective.uncounted(), ProximalObjective):
            return _down_the_envelope(objective, point), state
        xp = library()
        composite = CompositeObjective.around(objective.uncounted(), point.params)
        face = composite.face(point)
        curvature = face.curvature(point.params)
        # An intercept moves freely, so the model can use the better-behaved centred one.
        grad = xp.where(face.free, curvature.centred_gradient(point.grad), 0)
        # The model knows no curvature for a parameter that is held, so none may leave its place.
        held = Nonsmooth(composite.nonsmooth.l1, point.params, point.params)
        limits = Nonsmooth(
            *(xp.where(face.free, *pair) for pair in zip(composite.nonsmooth, held, strict=True))
        )
        target = minimise_model(Subsystems(curvature.convex_hessian()), grad, point.params, limits)
        step = target - point.params
        target += curvature.uncentred(step) - step  # moves the intercept alone
        after, trial = toward(composite, point, target)
        objective.charge(objective.costs(len(target)).hessian + trial.tries)
        return after, state

    def searches(self) -> bool:
        return True


def toward(objective: CompositeObjective, point: Point, target: Any) -> tuple[Point, Trial]:
    """A lower point on the way to `target`, if there is one; and the search's last trial."""
    line = _ProximalLine(objective, point, target)
    trial = search(line, library().ones_like(point.value), 1e-4, 1e-10, longest=1)
    return never_uphill(point, line.point(trial)), trial


def _down_the_envelope(objective: Objective, point: Point) -> Point:
    """The better of a proximal gradient step from here, and one from the end of Newton's step."""
    envelope: Any = objective.face(point)
    plain, rate = backtracked(objective, point, envelope.rate)
    envelope = envelope.replace(rate=rate)
    here = envelope.at(point.params)
    line = Line(envelope.at, here, envelope.curvature(here.params).newton_step(here))
    trial = search(line, library().ones_like(point.value), 1e-4, 0.1, longest=1)
    costs = objective.costs(len(here.params))
    objective.charge(costs.hessian + (trial.tries + 1) * (2 + costs.hvp))
    far = objective.at(envelope.stepped(line.point(trial).params)[2])
    return never_uphill(point, select(far.value <= plain.value + plain.rounding, far, plain))


class _ProximalLine(Line):
    """The segment to `target`. Along it, the penalty's chord stands in for the penalty."""

    def __init__(self, objective: CompositeObjective, start: Point, target: Any) -> None:
        super().__init__(objective.at, start, target - start.params)
        self._nonsmooth, self._target = objective.nonsmooth, target
        self._penalty_slope = objective.penalty_change(start.params, target)
        self.origin = self.origin._replace(slope=self.origin.slope + self._penalty_slope)

    def at(self, length: Any) -> Trial:
        xp = library()
        length = xp.asarray(length, self.direction.dtype)
        # A full step must land exactly on its zeros and bounds.
        params = xp.where(length == 1, self._target, self.start.params + length * self.direction)
        point = self._evaluate(self._nonsmooth.clip(params))
        penalty_change = self._nonsmooth.l1_change(self.start.params, point.params)
        value = point.value + (length * self._penalty_slope - penalty_change)
        return Trial(length, value, point.grad @ self.direction + self._penalty_slope, point)
