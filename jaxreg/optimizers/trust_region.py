"""Trust regions: minimise a quadratic model within a radius that follows how well it predicts."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxreg.objectives.base import DENSE_SIZE, Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import to_boundary
from jaxreg.objectives.point import Line, Point
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.descent import never_uphill
from jaxreg.optimizers.newton import escape_from_saddle, truncated_solve
from jaxreg.runtime.arrays import library, select, usable, while_loop
from jaxreg.runtime.checks import require_number
from jaxreg.runtime.linalg import eigh, svd
from jaxreg.runtime.precision import epsilon

_UNITS = ("none", "curvature", "params")
_SHIFT_ITERATIONS = 50
# Enough to shrink any finite radius to nothing. An infinite one would never shrink.
_MOST_TRIES = 1100

#: Maps a radius to a step and to the change of value that the model predicts for it.
Proposer = Callable[[Any], tuple[Any, Any]]


class _Model(NamedTuple):
    propose: Proposer
    scale: Any
    #: The roots of the Hessian's diagonal, or zeros if unknown.
    column_norms: Any


class _Region(NamedTuple):
    #: Zero until the first step has set it.
    radius: Any
    #: The region is ‖scale·step‖ ≤ radius.
    scale: Any
    first_gradient: Any


class TrustRegion(Optimizer):
    """Newton's model in a trust region (Nocedal and Wright, chapter 4). It leaves saddle points.

    Args:
        radius: the first radius; by default, the length of x0, or 1 if that is less.
        units: the region's shape. "none" is the textbook's ball. "curvature" measures each
            parameter by the largest curvature it has shown (Moré, 1978), and "params" by its size.
        exact: solve the subproblem exactly, or else by Steihaug's conjugate gradients with no
            Hessian. By default it is exact up to 1,024 parameters.

    Example:
        >>> result = jaxreg.minimize(jnp.cosh, 1.0, optimizer=jaxreg.TrustRegion())
        >>> result.converged, abs(result.params) < 1e-7
        (True, True)
    """

    radius: float | None = None
    units: str = "none"
    exact: bool | None = None

    default_max_steps: ClassVar[int] = 10_000

    def __post_init__(self) -> None:
        if self.radius is not None:
            require_number("radius", self.radius, positive=True)
        if self.units not in _UNITS:
            raise ValueError(f"units must be one of {_UNITS}, not {self.units!r}.")

    def init(self, objective: Objective, point: Point) -> _Region:
        xp = library()
        zero = xp.zeros_like(point.value)
        return _Region(zero, xp.zeros_like(point.params), xp.linalg.norm(point.grad))

    def step(self, objective: Objective, point: Point, state: _Region) -> tuple[Point, Any]:
        xp = library()
        propose, scale, column_norms = self._model(objective, point, state)
        # Small residuals carry the rounding of the large predictions that they were taken from.
        hidden = epsilon(scale) * xp.linalg.norm(point.scatter * column_norms * point.params)
        point = point._replace(
            rounding=point.rounding + xp.minimum(4 * hidden, 1e-3 * abs(point.value))
        )

        def attempt(search: tuple[Any, ...]) -> tuple[Any, ...]:
            _, radius, tries, _ = search
            step, predicted = propose(radius)
            line = Line(objective.uncounted().at, point, step)
            trial = line.at(1)
            agreement = line.rise(line.origin, trial) / predicted
            accepted = (predicted < 0) & (agreement > 1e-4)
            length = xp.linalg.norm(scale * step)
            radius = xp.where(agreement > 0.75, xp.maximum(radius, 2 * length), radius)
            radius = xp.where(accepted & (agreement > 0.25), radius, 0.25 * xp.fmin(length, radius))
            after = select(accepted, line.point(trial), point)
            is_hopeless = ~line.moves(trial.length) | (tries >= _MOST_TRIES)
            return after, radius, tries + 1, accepted | is_hopeless

        start = (point, self._radius(point, state, scale), 0, np.False_)
        after, radius, tries, _ = while_loop(lambda search: ~search[3], attempt, start)
        objective.charge(tries)
        radius = xp.where(xp.any(after.params != point.params), radius, 0)  # or start afresh
        return never_uphill(point, after), _Region(radius, scale, state.first_gradient)

    def searches(self) -> bool:
        return True

    def _model(self, objective: Objective, point: Point, state: _Region) -> _Model:
        xp = library()
        if not (len(point.params) <= DENSE_SIZE if self.exact is None else self.exact):
            if self.units != "none":
                raise ValueError(f"units={self.units!r} needs the exact subproblem: exact=True.")
            ones = xp.ones_like(point.params)
            radius = self._radius(point, state, ones)
            return _Model(_steihaug(objective, point, state, radius), ones, 0 * ones)
        hessian = objective.hessian(point.params)
        norms = xp.sqrt(abs(xp.diagonal(hessian)))
        scale = self._scale(point, state, norms)
        values, vectors = eigh(hessian / scale / scale[:, None])
        return _Model(
            _exact(point, Curvature.of_matrix(hessian), values, vectors, scale), scale, norms
        )

    def _radius(self, point: Point, state: _Region, scale: Any) -> Any:
        xp = library()
        length = xp.linalg.norm(scale * point.params)
        first = xp.where((length == 0) | (self.units == "none"), xp.maximum(length, 1), length)
        return xp.where(
            state.radius > 0, state.radius, first if self.radius is None else self.radius
        )

    def _scale(self, point: Point, state: _Region, column_norms: Any) -> Any:
        xp = library()
        if self.units == "curvature":
            return usable(xp.maximum(state.scale, column_norms))
        if self.units == "params":
            # A parameter may cross zero, so its remembered size only fades.
            size = xp.maximum(abs(point.params), xp.where(state.scale > 0, 0.8 / state.scale, 0))
            return xp.where(size > 0, 1 / size, 1)
        return xp.ones_like(point.params)


class LevenbergMarquardt(TrustRegion):
    """The Gauss–Newton model JᵀRJ in a trust region (Moré, 1978), for residuals or any `Problem`.

    It works from a QR factorisation of √R·J, so it never squares the condition number.

    Args:
        radius: The first radius, as for `TrustRegion`.
        units: The region's shape, as for `TrustRegion`.

    Example:
        >>> method = jaxreg.LevenbergMarquardt()
        >>> result = jaxreg.least_squares(lambda x: x**2 - 2, 1.0, optimizer=method)
        >>> round(result.params, 6)
        1.414214
    """

    units: str = "curvature"

    def _model(self, objective: Objective, point: Point, state: _Region) -> _Model:
        root = objective.gauss_newton_root(point.params)
        norms = library().linalg.norm(root, axis=0)
        scale = self._scale(point, state, norms)
        singular, vectors = svd(root / scale)
        propose = _exact(
            point, Curvature.of_root(root), singular[::-1] ** 2, vectors[::-1].T, scale
        )
        return _Model(propose, scale, norms)


def _exact(point: Point, curvature: Curvature, values: Any, vectors: Any, scale: Any) -> Proposer:
    """The subproblem's global minimum, from the scaled Hessian's ascending eigenvalues."""
    xp = library()
    newton = curvature.newton_step(point)
    indefinite = xp.any(curvature.negative())
    slopes = (point.grad / scale) @ vectors
    values = xp.where(indefinite, values, xp.maximum(values, 0))
    gaps = values - xp.minimum(values[0], 0)

    def propose(radius: Any) -> tuple[Any, Any]:
        amounts = _amounts_at_radius(slopes, gaps, radius)
        # The hard case: with no slope along the lowest curvature, that direction takes up the rest.
        spare = xp.sqrt(xp.maximum(radius**2 - amounts @ amounts, 0))
        hard = (values[0] < 0) & (amounts[0] == 0)
        amounts = xp.where(hard & (xp.arange(len(amounts)) == 0), spare, amounts)
        on_boundary = vectors @ amounts / scale, slopes @ amounts + 0.5 * values @ amounts**2
        inside = ~indefinite & (xp.linalg.norm(scale * newton) <= radius)
        return select(inside, (newton, 0.5 * point.grad @ newton), on_boundary)

    return propose


def _amounts_at_radius(slopes: Any, gaps: Any, radius: Any) -> Any:
    """−slopes/(gaps + shift), for the least shift ≥ 0 that keeps its length within the radius."""
    xp = library()

    def amounts(shift: Any) -> Any:
        return xp.where(slopes == 0, 0, -slopes / (gaps + shift))

    def too_long(search: tuple[Any, Any]) -> Any:
        excess = xp.linalg.norm(amounts(search[0])) / radius - 1
        return (excess > epsilon(slopes) ** 0.5) & (search[1] < _SHIFT_ITERATIONS)

    def raise_shift(search: tuple[Any, Any]) -> tuple[Any, Any]:
        # Newton's method on 1/length, which is nearly linear, rises to the root from below.
        shift, relative = search[0], amounts(search[0]) / radius
        squared = relative @ relative
        rate = xp.sum(xp.where(slopes == 0, 0, relative**2 / (gaps + shift)))
        return shift + (xp.sqrt(squared) - 1) * squared / rate, search[1] + 1

    least = xp.maximum(xp.max(abs(slopes) / radius - gaps), 0)
    return amounts(while_loop(too_long, raise_shift, (least, 0))[0])


def _steihaug(objective: Objective, point: Point, state: _Region, radius: Any) -> Proposer:
    """One run of conjugate gradients. If its step is rejected, shorter ones follow its line."""
    xp = library()
    solve = truncated_solve(objective, point, state.first_gradient, radius)
    step = xp.where(solve.blocked, to_boundary(solve.step, solve.direction, radius), solve.step)
    escape = escape_from_saddle(objective, point, step)
    step = xp.where(xp.any(escape != 0), radius * escape, step)
    slope, bend = point.grad @ step, step @ objective.hvp(point.params, step)

    def propose(radius: Any) -> tuple[Any, Any]:
        share = xp.fmin(radius / xp.linalg.norm(step), 1)
        return share * step, share * slope + 0.5 * share**2 * bend

    return propose
