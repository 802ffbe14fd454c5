"""The way to a minimum with too many parameters for a Hessian, by preconditioned L-BFGS.

Newton's method starts its conjugate gradients afresh at each step. L-BFGS keeps what it has
learnt, and so takes about half the passes, unless the curvature goes on changing.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxreg.objectives.krylov import Product
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import Line
from jaxreg.optimizers.bracketing import Wolfe
from jaxreg.optimizers.lbfgs import LBFGS, Pairs, two_loops
from jaxreg.optimizers.steps import StepContext
from jaxreg.solving.linear.stages import Stride
from jaxreg.solving.newton_steps import resolution_from
from jaxreg.solving.progress import Trail

_LBFGS = LBFGS(memory=12)
# A preconditioner takes as long as two gradients, and the curvature changes most at first.
_RENEWED_AT = 0, 3, 9
# Newton's method is faster unless the gain falls this many times in this many steps.
_LEAST_FALL, _SPELL = 30, 10
# A test that fails costs as much as ten more steps, so the last one is this share of `tol`.
_MARGIN = 0.3


def approaching(objective: LinearObjective, start: Any, tol: Any) -> Iterator[Stride]:
    """It ends when the test for convergence should pass, or when progress is slow."""
    trail, passes = Trail.at(objective.at(start)), 1
    pairs, gains, resolution = _LBFGS.init_memory(trail.point), list[float](), None
    for taken in itertools.count():
        yield Stride(trail, passes)
        point, passes = trail.point, int(taken in _RENEWED_AT)
        if taken in _RENEWED_AT:
            scale, inverse = _preconditioner(objective, point.params)
        step = -two_loops(pairs, point.grad, _fitted_to(pairs, inverse))
        gains.append(gain := -point.grad @ step)
        if not 0 < gain < (gains[-1 - _SPELL] / _LEAST_FALL if taken >= _SPELL else np.inf):
            return
        if gain <= point.rounding:  # any earlier, the pass for the spread would be in vain
            if resolution is None:
                resolution = resolution_from(objective.gradient_spread(point.params)[0], scale)
                passes += 1
            if np.all(abs(step) <= _MARGIN * tol * np.maximum(abs(point.params), resolution)):
                return
        line = Line(objective.at, point, step)
        trial = Wolfe().choose(line, StepContext(taken, np.ones_like(point.value)))
        trail, passes = trail.after(line.point(trial)), passes + line.passes(trial)
        pairs = _LBFGS.remember(pairs, point, trail.point, step)


def _preconditioner(objective: LinearObjective, params: Any) -> tuple[Any, Product]:
    """The roots of the Hessian's diagonal, and an approximate inverse of the Hessian."""
    units = objective.units(params)
    scale, correct = units.divisor, units.correct or np.asarray
    return scale, lambda vector: correct(vector / scale) / scale


def _fitted_to(pairs: Pairs, inverse: Product) -> Product:
    """`inverse`, times the factor that suits the last step."""
    change = pairs.changes[-1]
    factor = pairs.products[-1, -1] / (change @ inverse(change)) if change.any() else 1
    return lambda vector: factor * inverse(vector)
