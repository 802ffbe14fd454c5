"""Where the quick stage heads next: by the Hessian at hand, and the steps since it was formed."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.objectives.base import Objective
from jaxreg.objectives.composite import Nonsmooth
from jaxreg.objectives.curvature import Curvature, with_pins
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.point import Point
from jaxreg.optimizers.active_set import definite_system, minimise_model
from jaxreg.optimizers.lbfgs import LBFGS, two_loops
from jaxreg.runtime.linalg import Subsystems, cho_solve, cholesky
from jaxreg.solving.linear.rank import is_clearly_regular
from jaxreg.solving.progress import Trail

# A whole run usually takes fewer steps than this, so no pair is lost.
_MEMORY = LBFGS(memory=12)
# A fresh Hessian about halves the steps, so at up to this many passes it pays at every one.
_CHEAP_HESSIAN = 1.5
# The gain should fall by this factor a step. Under a sample's Hessian it can fall only so fast.
_SLOW, _SLOW_WITH_SAMPLE = 0.01, 0.3
# Once a step's gain is this share of the parameters' own, the Hessian has all but stopped changing.
# One from all the rows then makes the gain fall by the second factor a step.
_SETTLED, _RATE_WITH_ALL_ROWS = 1e-3, 1e-5
# It must be right to `tol` too, and is usually about this share of them all.
_SMALLEST_PARAMETER = 1e-3


class Steering:
    """It lasts for a path of penalties, as the last Hessian is a good guide to the next."""

    def __init__(self) -> None:
        #: The latest XᵀRX.
        self.gram: Any = None
        self._pairs: Any = None
        self._penalty: Any = None
        self._sharpened_at: Any = None
        self._passes = 0

    def set_out(
        self, whole: LinearObjective, sample: LinearObjective | None, nonsmooth: Nonsmooth | None
    ) -> None:
        """Hessians come from the `sample`, if there is one and they are not all the same."""
        self._whole, self._sample, self._nonsmooth = whole, sample, nonsmooth
        self._witness = whole if sample is None or whole.is_quadratic else sample
        self._age, self._gains, self._slow_spells = 0, (np.inf, np.inf), 0
        self.is_fresh = self.gram is not None and whole.is_quadratic
        self._may_sharpen = self.is_sampled
        if not self.is_sampled:
            self._pairs = None
        if self.gram is not None and self._penalty != (whole.l2, np.shape(whole.null_space)):
            self._factorise()

    @property
    def is_sampled(self) -> bool:
        return self._witness is not self._whole

    @property
    def is_newton(self) -> bool:
        return self.is_fresh and not self.is_sampled and self._nonsmooth is None

    def refresh(self, params: Any, known: Any = None) -> None:
        """Form XᵀRX at `params`, unless it is `known`."""
        self.gram = self._witness.gram(params)[0] if known is None else known
        self._passes += not self.is_sampled
        self.is_fresh, self._age, self._formed_at = True, 0, params
        if not self.is_sampled:
            self._pairs = None  # only beside a sample's Hessian do they know more than it does
        self._factorise()

    def arrive(self, params: Any, tol: Any) -> Point:
        """The point at `params`. Its pass also forms XᵀRX, if that saves more than it costs.

        That Hessian is coarse, and only guides the steps: the test still takes the sample's.
        """
        if self._may_sharpen and self._pays_to_sharpen(params, tol):
            self._may_sharpen = False
            point = self._sharpened(params)
        else:
            point = self._whole.at(params)
        return point if self._nonsmooth is None else self._nonsmooth.added_to(point)

    def drop_sample(self) -> bool:
        """Take Hessians from all the rows from now on. False if that was already so."""
        was_sampled, self._witness = self.is_sampled, self._whole
        self.gram = None if was_sampled else self.gram
        return was_sampled

    def new_passes(self) -> int:
        passes, self._passes = self._passes, 0
        return passes

    def aim(self, trail: Trail) -> tuple[Any, float]:
        """The model's minimum, and minus the slope toward it."""
        point, previous = trail.point, trail.previous
        if not (self._whole.is_quadratic and self.is_fresh):
            self.is_fresh = self.gram is not None and np.array_equal(self._formed_at, point.params)
            self._age += not self.is_fresh
            if self.gram is None or (not self.is_fresh and self._is_due()):
                self.refresh(point.params)
            is_news = self.is_sampled or not self.is_fresh
            if is_news and point is not previous and point.params is not self._sharpened_at:
                pairs = self._pairs or _MEMORY.init_memory(point)
                self._pairs = _MEMORY.remember(pairs, previous, point, None)
        if self._nonsmooth is None:
            solve = self._guide()
            step = -(
                two_loops(self._pairs, point.grad, solve) if self._pairs else solve(point.grad)
            )
            target, gain = point.params + step, -(point.grad @ step)
        else:
            target = minimise_model(self._corrected(), point.grad, point.params, self._nonsmooth)
            change = self._nonsmooth.l1_change(point.params, target)
            gain = -(point.grad @ (target - point.params) + change)
        self._gains = self._gains[1], gain
        return target, gain

    def solver(self, point: Point) -> Callable[[Any], Any]:
        """Applies the inverse Hessian, over the parameters that no kink or bound holds."""
        if self._nonsmooth is None:
            return functools.partial(cho_solve, self._factor)
        return functools.partial(self._system.solve, self._nonsmooth.free(point.params, point.grad))

    def spread(self, objective: Objective, params: Any) -> Any:
        """`gradient_spread`, from the sample if there is one."""
        if self._sample is None:
            return objective.gradient_spread(params)[0]
        spread, count = self._sample.gradient_spread(params)
        return spread * float(count / self._whole.matrix.rows) ** 0.5

    def _is_due(self) -> bool:
        forming, factorising = _gram_cost(self._witness), _factor_cost(self._whole)
        cost = (forming + factorising) / _pass_cost(self._whole)
        if self._nonsmooth is not None:  # every step then factorises, whatever its Hessian
            cost = forming / (factorising + _pass_cost(self._whole))
        if cost <= _CHEAP_HESSIAN and not self.is_sampled:
            return True
        earlier, later = self._gains
        is_slow = later > (_SLOW_WITH_SAMPLE if self.is_sampled else _SLOW) * earlier
        # Spend no more on Hessians than on the steps between them.
        if not (is_slow and self._age > min(cost / 2, 5)):
            return False
        self._slow_spells += 1
        if self._slow_spells > 3:  # three fresh Hessians did not help: the sample is unlike X
            self.drop_sample()
        return True

    def _pays_to_sharpen(self, params: Any, tol: Any) -> bool:
        whole = self._whole
        # Under a sample's Hessian, the gain falls by about the square of that Hessian's error.
        rate = 2 * whole.matrix.columns / self._witness.matrix.rows
        next_gain = rate * self._gains[1] / (params @ self.hessian @ params)
        fall = np.log((_SMALLEST_PARAMETER * tol) ** 2 / next_gain)
        saved_passes = fall / np.log(rate) - fall / np.log(_RATE_WITH_ALL_ROWS)
        cost = _gram_cost(whole) / 2 / _pass_cost(whole)  # float32 halves it
        return bool(next_gain < _SETTLED and saved_passes > cost)

    def _sharpened(self, params: Any) -> Point:
        """The sample's Hessian stays if float32 has too few digits, or too little range."""
        if not is_clearly_regular(self.hessian, coarse=True):
            return self._whole.at(params)
        sampled = self.gram
        point, self.gram = self._whole.replace(coarse=True).at_with_gram(params)
        self._factorise()
        if is_clearly_regular(self.hessian, coarse=True):
            self._age, self._pairs, self._sharpened_at = 0, None, params
        else:
            self.gram = sampled
            self._factorise()
        return point

    def _factorise(self) -> None:
        whole = self._whole
        self._penalty = whole.l2, np.shape(whole.null_space)
        hessian = self.gram.copy()
        hessian.flat[:: len(hessian) + 1] += whole.penalty()
        self.hessian = with_pins(hessian, whole.null_space)
        self.scale = np.sqrt(abs(hessian.diagonal()))
        for derived in "_factor", "_system", "_magnitudes":
            vars(self).pop(derived, None)

    @functools.cached_property
    def _factor(self) -> Any:
        return cholesky(self.hessian)

    @functools.cached_property
    def _system(self) -> Subsystems:
        return definite_system(self.hessian)

    @functools.cached_property
    def _magnitudes(self) -> Curvature:
        return Curvature.of_matrix(self.hessian)

    def _guide(self) -> Callable[[Any], Any]:
        """Far from its minimum a loss need not be convex. Then curvatures count by their sizes."""
        if np.isfinite(self._factor[-1, -1]):
            return functools.partial(cho_solve, self._factor)
        return self._magnitudes.solve

    def _corrected(self) -> Subsystems:
        """The Hessian, after BFGS's update for each of the pairs."""
        if not self._pairs:
            return self._system
        hessian = self._system.matrix.copy()
        for step, change in zip(*self._pairs[:2], strict=True):
            if step.any():
                image = hessian @ step
                terms = np.stack([change, image])
                hessian += terms.T * [1 / (step @ change), -1 / (step @ image)] @ terms
        return Subsystems(hessian)


# Rough nanoseconds on one core. They choose between ways that give the same answer.
def _pass_cost(objective: LinearObjective) -> float:
    matrix, width = objective.matrix, objective.loss.width
    return 6e4 + 0.2 * matrix.entries * (1 + width) + matrix.rows * (8 + 2 * width**2)


def _gram_cost(objective: LinearObjective) -> float:
    matrix, arrangement = objective.matrix, objective.arrangement
    pairs = arrangement.outputs * (arrangement.outputs + 1) / 2
    filled = matrix.entries / matrix.rows
    products = 0.5 + 0.015 * filled if matrix.is_dense else 5 * filled
    return 3e4 + pairs * matrix.entries * products


def _factor_cost(objective: LinearObjective) -> float:
    size = objective.arrangement.size
    return size**2 * (3 + size / 150)
