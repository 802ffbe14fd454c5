"""Proximal Newton steps for an `l1` penalty or bounds, without the whole Hessian."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from jaxreg.objectives.arrangement import Centring
from jaxreg.objectives.base import Objective
from jaxreg.objectives.composite import CompositeObjective, Nonsmooth
from jaxreg.objectives.krylov import Product, conjugate_gradients
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.active_set import definite_system, minimise_model
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.proximal_newton import toward
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.task import Task

# Each solve leaves about the damping's root of the gradient, within these limits.
_FORCING = 0.01, 0.1
# Later rounds move few parameters, and the next step can do that as well.
_ROUNDS = 5
# A solve that takes longer is sliding along a nearly flat way, toward some kink.
_MOST_PRODUCTS = 500
# Once a step takes this many products, it pays to form a Hessian of up to that size.
_MANY_PRODUCTS, _MOST_FORMED = 100, 2000
# A projected step must gain this share of what its slope promises, within this many halvings.
_LEAST_GAIN, _HALVINGS = 0.01, 30


class ProjectedNewtonCG(Optimizer):
    """Lin and Moré's (1999) method, with each parameter kept to one side of zero. On the host.

    Its state is whether conjugate gradients have been slow, as they are on nearly equal columns.
    """

    #: `by_active_set`, for the task at hand.
    direct: Callable[..., np.ndarray | None]
    is_coefficient: Any
    #: A far intercept cannot follow the last steps, so the best of them may not lead down.
    is_searched: bool = True

    proximal: ClassVar[bool] = True
    default_max_steps: ClassVar[int] = 200

    def init(self, objective: Objective, point: Point) -> Any:
        return False

    def step(self, objective: Objective, point: Point, state: Any) -> tuple[Point, Any]:
        composite, params, products = objective.uncounted(), point.params, 0
        assert isinstance(composite, CompositeObjective)
        face, slope = composite.face(point), composite.steepest_slope(point)
        units = face.units(params)
        scale = units.divisor
        # More parameters may be free than the rows tell apart. With this share added to the
        # diagonal, a step along a flat way is no longer than the coefficients.
        scaled = scale * params
        size = np.linalg.norm(scaled * self.is_coefficient) or np.linalg.norm(scaled)
        damping = np.fmin(np.linalg.norm(slope / scale) / size, 1) + epsilon(params)

        def product(vector: Any) -> Any:
            nonlocal products
            products += 1
            return curved(vector) + damping * vector

        target = self.direct(point, face.free, damping * scale**2) if state else None
        if target is None:
            curved = units.scaled(face.hessian_product(params))
            edges = composite.nonsmooth.piece_around(np.where(params == 0, -slope, params))
            lower, upper = ((edge - params) * scale for edge in edges)
            forcing = np.clip(damping**0.5, *_FORCING)
            move = _within_box(product, slope / scale, (lower, upper), face.free, forcing)
            target = np.select([move <= lower, move >= upper], edges, params + move / scale)
        objective.charge(1 + max(products, 1))
        if not self.is_searched:
            return objective.at(composite.nonsmooth.clip(target)), state
        after, trial = toward(composite, point, target)
        objective.charge(trial.tries)
        return after, state or products > _MANY_PRODUCTS

    def searches(self) -> bool:
        return True


def by_active_set(task: Task, point: Point, free: Any, damping: Any) -> np.ndarray | None:
    """The minimum of Newton's model over the `free` parameters; None if they are too many."""
    assert task.problem is not None
    assert task.nonsmooth is not None
    arrangement, target = task.problem.arrangement, point.params.copy()
    in_play = arrangement.table(free | (target != 0))[:, : arrangement.features]
    places = arrangement.places(columns := np.flatnonzero(in_play.any(axis=0)))
    if not len(columns) or len(places) > _MOST_FORMED:
        return None
    kept, places = free[places], places[free[places]]
    hessian = _hessian_of(task, columns, target)[np.ix_(kept, kept)] + np.diag(damping[places])
    limits = Nonsmooth(*(np.broadcast_to(each, target.shape)[places] for each in task.nonsmooth))
    system = definite_system(hessian)
    target[places] = minimise_model(system, point.grad[places], target[places], limits)
    # A loss that is not convex may leave the model without a minimum.
    return target if np.isfinite(target).all() and (target != point.params).any() else None


def _hessian_of(task: Task, columns: np.ndarray, params: Any) -> np.ndarray:
    """Of the intercepts, the extras and some `columns`, outside which all coefficients are zero."""
    whole, problem = task.smooth, task.problem
    assert isinstance(whole, LinearObjective)
    assert problem is not None
    start = whole.users_params(params)[problem.arrangement.places(columns)]
    task = Task.of(problem.on_columns(columns), start, (), None).centred()
    part = task.smooth
    assert isinstance(part, LinearObjective)
    # The two may take their intercepts at different centres.
    offset = part.matrix.centre - whole.matrix.centre[columns]
    moved = Centring(part.arrangement, offset).users_grad
    return moved(moved(part.hessian(task.start)).T)


def _within_box(product: Product, grad: Any, box: Any, free: Any, forcing: float) -> np.ndarray:
    """Roughly the minimum of g·s + ½sᵀHs. A parameter that meets an edge stays there."""
    move, tolerance = np.zeros_like(grad), forcing * np.linalg.norm(grad)

    def among_free(vector: Any) -> Any:
        return free * product(vector)

    for _ in range(_ROUNDS):
        solve = conjugate_gradients(among_free, free * grad, tolerance, _MOST_PRODUCTS)
        way = solve.step + solve.blocked * solve.direction
        if np.array_equal(np.clip(move + way, *box), move + way):
            return move + way
        for length in 0.5 ** np.arange(_HALVINGS, dtype=grad.dtype):
            ahead = np.clip(move + length * way, *box)
            image = product(change := ahead - move)
            if change @ (grad + image / 2) <= _LEAST_GAIN * min(change @ grad, 0):
                break
        else:
            break
        move, grad, free = ahead, grad + image, free & (ahead == move + length * way)
    return move
