"""A smooth objective plus any term that the user gives by its proximal map, such as a constraint.

To the test for convergence it shows its forward–backward envelope (Patrinos and Bemporad, 2013):
a smooth function with the same minima, whose derivatives follow from those of the map.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.composite import Wrapper, plus
from jaxreg.objectives.point import Point
from jaxreg.runtime.arrays import cond, library, scattered, while_loop
from jaxreg.runtime.checks import scalar_result, traced_call
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.modes import along_axes, modes_of
from jaxreg.runtime.precision import epsilon, under_transformation
from jaxreg.runtime.struct import Struct
from jaxreg.runtime.tracing import Traced, shaped, trace, unjitted

# The rate must be under one over the largest curvature. So many products find over half of that.
_POWER_STEPS = 12
# A weight that is off by a factor of two loses a quarter of the map's gain, which shows at any rate
# that neither drowns in rounding nor takes every parameter to a kink.
_PROX_SLACK, _TRIAL_RATES = 0.1, (1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1)


class Penalty(NamedTuple):
    """A term that is not smooth, for `minimize(penalty=)` and `compare`.

    Args:
        value: `value(x)` gives the term, for parameters shaped like `x0`.
        prox: `prox(x, rate)` gives the u that minimises `rate * value(u)` + ½‖u − x‖².

    Example:
        >>> lasso = jaxreg.Penalty(
        ...     lambda x: jnp.abs(x).sum(), lambda x, rate: x - jnp.clip(x, -rate, rate)
        ... )
        >>> target = np.array([3.0, 0.5])
        >>> f = lambda x: 0.5 * jnp.sum((x - target) ** 2)
        >>> jaxreg.minimize(f, [1.0, 1.0], penalty=lasso).params.round(6)
        array([2., 0.])
    """

    value: Callable[[Any], Any]
    prox: Callable[[Any, Any], Any]


class ProximalTerm(Struct):
    """A penalty or a projection, as functions of the flat parameters."""

    #: None for a projection.
    penalty: Traced | None
    prox: Traced

    on_host = False

    @classmethod
    def of(
        cls, projection: Any, penalty: Any, layout: Layout, dtype: np.dtype
    ) -> "ProximalTerm | None":
        if projection is None and penalty is None:
            return None
        if projection is not None and not callable(projection):
            raise TypeError(f"projection must be a function of x, not {projection!r}.")
        if penalty is not None and not (
            isinstance(penalty, Penalty) and all(map(callable, penalty))
        ):
            raise TypeError(
                f"penalty must be a Penalty(value, prox) of functions, not {penalty!r}."
            )
        vector, rate = shaped((layout.size,), dtype), shaped((), dtype)
        if penalty is None:
            projected = functools.partial(_projected, unjitted(projection), layout)
            return cls(None, trace(projected, vector, rate).on_device())
        value = trace(functools.partial(_value, unjitted(penalty.value), layout), vector)
        prox = trace(functools.partial(_prox, unjitted(penalty.prox), layout), vector, rate)
        return cls(value.on_device(), prox.on_device())

    def value(self, params: Any) -> Any:
        return params.dtype.type(0) if self.penalty is None else _applied(self, params)

    @a_pass
    def mapped(self, params: Any, rate: Any) -> Any:
        return self.prox(params, rate.astype(params.dtype))

    def admitted(self, start: Any) -> Any:
        """`start`, moved to where the term is finite if it is not there."""
        is_allowed = self.penalty is not None and library().isfinite(self.value(start))
        return library().where(is_allowed, start, self.mapped(start, start.dtype.type(1)))

    def require_consistent(self, start: Any) -> None:
        """The test for convergence goes by the map alone, so it would certify a wrong one's end."""
        if self.penalty is None or under_transformation():
            return
        x = start + scattered(start) * (1 + abs(start))

        def is_beaten(rate: Any) -> bool:
            found = [self.mapped(x, rate * share) for share in (1, 0.5, 2)]
            own, *others, unmoved = (
                rate * self.value(u) + (u - x) @ (u - x) / 2 for u in (*found, x)
            )
            best = min(*others, unmoved)
            slack = _PROX_SLACK * (unmoved - best) + epsilon(x) ** 0.5 * abs(unmoved)
            return bool(own - best > slack)

        # A map that iterates may be rough at one rate.
        if sum(map(is_beaten, np.array(_TRIAL_RATES, start.dtype))) > 1:
            raise ValueError(
                "penalty.prox does not match penalty.value: prox(x, rate) must minimise "
                "rate * value(u) + ½‖u − x‖². Does it lack the rate, or the penalty's weight?"
            )

    @a_pass
    def tangent(self, params: jax.Array, rate: jax.Array, vector: jax.Array) -> jax.Array:
        """By differences where JAX has no derivative, as of a norm at zero."""
        length = epsilon(params) ** 0.36 * (abs(params).max() + ~params.any()) / abs(vector).max()

        def rough() -> jax.Array:
            sides = jnp.stack([length, -length])
            ahead, behind = jax.lax.map(lambda h: self.prox(params + h * vector, rate), sides)
            return jnp.where(vector.any(), (ahead - behind) / (2 * length), 0)

        if not modes_of(self.prox).forward:
            return rough()
        exact = jax.jvp(lambda p: self.prox(p, rate), (params,), (vector,))[1]
        is_known = jnp.isfinite(exact)
        return jax.lax.cond(
            is_known.all(), lambda: exact, lambda: jnp.where(is_known, exact, rough())
        )

    @a_pass
    def jacobian(self, params: jax.Array, rate: jax.Array) -> jax.Array:
        tangent = functools.partial(self.tangent, params, rate)
        return along_axes(tangent, params, at_once=modes_of(self.prox).forward).T


_applied = a_pass(lambda term, params: term.penalty(params))


def _value(value: Callable[..., Any], layout: Layout, params: jax.Array) -> jax.Array:
    return scalar_result("penalty.value", value, layout.unflatten(params)).astype(params.dtype)


def _prox(prox: Callable[..., Any], layout: Layout, params: jax.Array, rate: jax.Array) -> Any:
    found = traced_call("penalty.prox", prox, layout.unflatten(params), rate)
    return layout.flat("The result of penalty.prox", found, params.dtype)


def _projected(projection: Callable[..., Any], layout: Layout, params: jax.Array, _: Any) -> Any:
    found = traced_call("projection", projection, layout.unflatten(params))
    return layout.flat("The result of projection", found, params.dtype)


class ProximalObjective(Wrapper):
    """A point's value includes the term. Its gradient is the smooth part's."""

    term: ProximalTerm

    def at(self, params: Any) -> Point:
        return plus(self.smooth.at(params), self.term.value(params))

    def proximal_map(self, params: Any, rate: Any) -> Any:
        return self.term.mapped(params, library().asarray(rate, params.dtype))

    def penalty_change(self, before: Any, after: Any) -> Any:
        return self.term.value(after) - self.term.value(before)

    def steepest_slope(self, point: Point) -> Any:
        return point.params - self.proximal_map(point.params - point.grad, 1)

    def face(self, point: Point) -> "Envelope":
        xp, product = library(), self.smooth.hessian_product(point.params)

        def power_step(state: tuple[Any, Any]) -> tuple[Any, Any]:
            unit = state[1] / xp.linalg.norm(state[1])
            return state[0] + 1, product(xp.where(xp.isfinite(unit), unit, 0))

        image = while_loop(lambda s: s[0] < _POWER_STEPS, power_step, (0, scattered(point.params)))
        sharpest = xp.linalg.norm(image[1])
        # With no curvature any rate will do, so take one that moves the parameters by their size.
        steepness = abs(point.grad).max() / xp.maximum(abs(point.params).max(), 1)
        rate = 0.5 / xp.where(sharpest > 0, sharpest, xp.where(steepness > 0, steepness, 1))
        return Envelope(self.smooth, self.term, rate.astype(point.params.dtype))


class Envelope(Wrapper):
    """The least value of the term plus the smooth part's parabola of curvature 1/rate."""

    term: ProximalTerm
    rate: Any

    @property
    def has_curved_valleys(self) -> bool:
        return True

    @property
    def is_quadratic(self) -> bool:
        return False

    def at(self, params: Any) -> Point:
        point, ahead, target = self.stepped(params)
        move = target - params
        # Where the map changes nothing, the gradient itself has more digits than the move.
        slope = library().where(target == ahead, point.grad, -move / self.rate)
        grad = slope - self.rate * self.smooth.hvp(params, slope)
        rise = (point.grad + move / (2 * self.rate)) @ move
        found = plus(point, self.term.value(target) + rise)._replace(grad=grad)
        # Far off, the parabola may dip under the function, which then has to stand for itself.
        holds = self.smooth.at(target).value <= point.value + rise + 4 * point.rounding
        value = cond(holds, lambda: found.value, lambda: self._nearest_value(params))
        return found._replace(value=value)

    def stepped(self, params: Any) -> tuple[Point, Any, Any]:
        """The smooth part's point; a gradient step from it; and where the map takes that."""
        point = self.smooth.at(params)
        ahead = params - self.rate * point.grad
        return point, ahead, self.term.mapped(ahead, self.rate)

    def hvp(self, params: Any, vector: Any) -> Any:
        return self.hessian_product(params)(vector)

    def hessian_product(self, params: Any) -> Callable[[Any], Any]:
        """It leaves out a term that vanishes at a minimum."""
        tangent = functools.partial(self.term.tangent, self.stepped(params)[1], self.rate)
        return functools.partial(self._curved, self.smooth.hessian_product(params), tangent)

    def hessian(self, params: Any) -> Any:
        smooth, xp = self.smooth.hessian(params), library()
        jacobian = self.term.jacobian(self.stepped(params)[1], self.rate)
        found = self._curved(smooth.dot, jacobian.dot, xp.eye(len(params), dtype=params.dtype))
        return (found + found.T) / 2

    def gradient_spread(self, params: Any) -> tuple[Any, Any]:
        """A parameter that the map holds at zero is judged by the size of the others."""
        spread, count = self.smooth.gradient_spread(params)
        _, ahead, target = self.stepped(params)
        is_held = (target == 0) & (ahead != 0)
        return library().where(is_held, abs(target).max() / self.rate, spread), count

    def hidden_slope(self, params: Any) -> Any:
        _, ahead, target = self.stepped(params)
        may_move = (target != ahead) | (self.term.penalty is not None)
        return may_move * epsilon(params) * abs(target) / self.rate

    def _nearest_value(self, params: Any) -> Any:
        allowed = self.term.admitted(params)
        return self.smooth.at(allowed).value + self.term.value(allowed)

    def _curved(self, smooth: Any, tangent: Any, vectors: Any) -> Any:
        change = (vectors - tangent(vectors)) / self.rate + tangent(smooth(vectors))
        return change - self.rate * smooth(change)
