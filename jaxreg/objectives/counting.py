"""Counting an optimizer's passes over the data, so that it need not count them itself.

One rule holds for every optimizer. Each request counts whenever it runs, and a minibatch's by its
share of the rows. The one exception is the full evaluation that ends a stochastic step: if the
method never reads it, it is there for the driver alone.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.point import Point
from jaxreg.runtime.checks import traced_call
from jaxreg.runtime.precision import under_transformation
from jaxreg.runtime.tallies import Counter, tally


def counting(objective: Objective, method: Callable[..., Any], point: Point) -> tuple[Any, Any]:
    """`method(objective, point)`, and the passes that it took."""
    if under_transformation():
        return _Marked(objective, method, point).run()
    ledger = _Ledger(point.value.dtype)
    return method(_Counted(objective, ledger), point), ledger.passes


def counted_step(
    objective: Objective, step: Callable[..., Any], point: Point, state: Any
) -> tuple[Point, Any, Any]:
    """An optimizer's next point and state, and the passes that they took."""
    if not under_transformation():
        (point, state), passes = counting(objective, lambda *at: step(*at, state), point)
        return point, state, passes
    traced = MarkedStep(objective, step, point, state)
    (point, state), passes = traced.run()
    return point, state, passes - traced.only_scores()


class _Ledger:
    """What tracing a method has shown of the way that it uses the objective."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        #: The count, if Python itself runs the method.
        self.passes = 0.0
        self.charges = self.samples = False
        self.latest_full: Point | None = None


class _Counted:
    """Stands in for an objective, or for its minibatch at `indices`, and tallies each request."""

    def __init__(self, objective: Objective, ledger: _Ledger, indices: Any = None) -> None:
        self._objective, self._ledger, self._indices = objective, ledger, indices

    def __getattr__(self, name: str) -> Any:
        return getattr(self._objective, name)

    def charge(self, passes: Any) -> None:
        self._ledger.charges = True
        self._tally(passes)

    def minibatch(self, indices: jax.Array) -> "_Counted":
        self._ledger.samples = True
        return _Counted(self._objective.minibatch(indices), self._ledger, jnp.asarray(indices))

    def at(self, params: jax.Array) -> Point:
        self._tally(1, params)
        point = self._objective.at(params)
        if self._indices is None:
            self._ledger.latest_full = point
        return point

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        self._tally(self._objective.costs(len(params)).hvp, params, vector)
        return self._objective.hvp(params, vector)

    def hessian(self, params: jax.Array) -> jax.Array:
        self._tally(self._objective.costs(len(params)).hessian, params)
        return self._objective.hessian(params)

    def gauss_newton_root(self, params: jax.Array) -> jax.Array:
        self._tally(1, params)
        return self._objective.gauss_newton_root(params)

    def curvature(self, params: jax.Array) -> Curvature:
        self._tally(self._objective.costs(len(params)).hessian, params)
        return self._objective.curvature(params)

    def _tally(self, reads: Any, *inputs: Any) -> None:
        """Whole passes and minibatches' rows are summed apart, so that both sums are exact."""
        if not under_transformation():
            self._ledger.passes += float(reads)
        elif self._indices is None:
            tally(jnp.array([reads, 0], self._ledger.dtype), *inputs)
        else:
            rows = reads * len(self._indices)
            tally(jnp.array([0, rows], self._ledger.dtype), self._indices, *inputs)


class _Marked:
    """`method(objective, point, *others)` as a jaxpr with its requests marked."""

    def __init__(
        self, objective: Objective, method: Callable[..., Any], point: Point, *others: Any
    ) -> None:
        self._objective, self._ledger = objective, _Ledger(point.value.dtype)
        self._arguments = jax.tree.leaves((point, others))
        counted = functools.partial(method, _Counted(objective, self._ledger))
        self._program, shapes = jax.make_jaxpr(counted, return_shape=True)(point, *others)
        self._structure: Any = jax.tree.structure(shapes)

    def run(self) -> tuple[Any, Any]:
        ledger = self._ledger
        outputs, count = Counter().run(self._program, self._arguments, jnp.zeros(2, ledger.dtype))
        passes, rows = count
        # A method that charges for its minibatches has counted them already.
        if ledger.samples and not ledger.charges:
            passes += rows / self._objective.row_count()
        return self._structure.unflatten(outputs), passes


class MarkedStep(_Marked):
    def __init__(
        self, objective: Objective, step: Callable[..., Any], point: Point, state: Any
    ) -> None:
        def checked(objective: Objective, point: Point, state: Any) -> tuple[Point, Any]:
            before = jax.tree.map(jnp.shape, state)
            match traced_call("The optimizer's step", step, objective, point, state):
                case (Point() as point, state):
                    if (after := jax.tree.map(jnp.shape, state)) != before:
                        raise TypeError(
                            f"An optimizer's state must keep its shapes, but init gives {before} "
                            f"and step gives {after}; start from jnp.zeros_like(point.params)."
                        )
                    latest = self._ledger.latest_full
                    self._ends_in_full = latest is not None and point.grad is latest.grad
                    return point, state
            raise TypeError(
                "An optimizer's step must return (objective.at(new_params), new_state)."
            )

        super().__init__(objective, checked, point, state)

    def only_scores(self) -> bool:
        """Whether the step is stochastic, and ends in a full evaluation that it never reads."""
        if not (self._ends_in_full and (self._ledger.samples or self._ledger.charges)):
            return False
        jaxpr: Any = self._program.jaxpr
        fields = len(Point._fields)
        given, returned = Point(*jaxpr.invars[:fields]), Point(*jaxpr.outvars[:fields])
        read = [v for equation in jaxpr.eqns for v in equation.invars] + jaxpr.outvars[fields:]
        scores = given.value, given.grad, returned.value, returned.grad
        return not set(map(id, scores)) & set(map(id, read))
