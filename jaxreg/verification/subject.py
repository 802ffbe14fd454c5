"""What is checked: a function, JAX's derivatives of it, and the user's."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.objectives.problem import Problem
from jaxreg.verification.axes import MAX_SINGLE_AXES, Axes
from jaxreg.verification.calling import Caller, Function, Space, require_finite_scalar
from jaxreg.verification.loops import PythonLoops, within_budget

# Rounding that is the same at every point, as in a stored XᵀX, cannot be measured. These shares of
# an entry's terms allow for it.
FLOAT64_MARGIN = 1e-12
FLOAT32_MARGIN = 2e-5
# Powers of two, so that a linear rule gives exactly the same gradient.
_COTANGENTS = (-2.0, 4.0)
_TANGENTS_AT_ONCE = 64
AUTODIFF_NAMES = {1: "JAX's gradient", 2: "JAX's Hessian"}
VJP, JVP = "JAX's VJP", "JAX's JVP"


class Derivative(NamedTuple):
    """A gradient or a Hessian, from any source."""

    name: str
    order: int
    #: Maps a point to the gradient, or to a function that multiplies by the Hessian.
    at: Function
    float32: bool
    #: Whether it, or f, comes from a `while` loop.
    iterates: bool = False
    #: If it comes from reverse mode, the same gradient found by way of other cotangents than 1.
    rescaled: tuple[Function, ...] = ()
    #: If it is forward mode that is on trial: the slope at a point along a direction.
    along: Function | None = None

    @property
    def margin(self) -> float:
        return FLOAT32_MARGIN if self.float32 or self.iterates else FLOAT64_MARGIN

    def table(self, point: np.ndarray, rows: Axes, columns: Axes) -> np.ndarray:
        """The entries along the axes. A gradient is one row."""
        if self.along:
            return np.array([[self.along(point, v) for v in columns.directions]])
        found = self.at(point)
        if self.order == 1:
            return columns.project(found)[None]
        return np.array([rows.project(found(v)) for v in columns.directions]).T


class Subject(NamedTuple):
    space: Space
    #: Not finite outside the function's domain.
    value: Function
    #: JAX's derivatives by their order, as far as it can take them.
    autodiff: dict[int, Derivative]
    float32: bool
    iterates: bool
    #: f, for JAX to trace.
    traced: Function

    @classmethod
    def of(cls, f: Any, x: Any) -> "Subject":
        problem = f.__self__ if getattr(f, "__func__", None) is Problem.value else f
        if isinstance(problem, Problem):
            problem.vector("x", x)
            f = problem.value
        space = Space(x)
        caller = Caller("f", f, space)
        require_finite_scalar(caller.at_x)

        def plain_value(point: np.ndarray) -> float:
            result = caller(point)
            return np.nan if result is None or np.iscomplexobj(result) else float(result)

        value = _compiled(caller.traced, space.x) or plain_value
        rescaled: tuple[Function, ...] = ()
        if isinstance(problem, Problem):
            found = _problems_derivatives(problem, space.x)
        else:
            found, rescaled = _autodiff(caller.traced, space.x)
        float32 = space.float32 or caller.uses_float32()
        iterates = not isinstance(problem, Problem) and caller.iterates()
        autodiff = {
            order: Derivative(
                AUTODIFF_NAMES[order], order, at, float32, iterates, rescaled * (order == 1)
            )
            for order, at in enumerate(found, start=1)
        }
        return cls(
            space, lambda point: float(value(point)), autodiff, float32, iterates, caller.traced
        )

    def both_modes(self) -> list[Derivative]:
        """JAX's reverse and forward first derivatives, as far as it has them."""
        if (gradient := self.autodiff.get(1)) is None:
            return []
        x = self.space.x

        def slope(point: Any, direction: Any) -> Any:
            return jax.jvp(self.traced, (point,), (direction,))[1]

        reverse = [gradient._replace(name=VJP)] if gradient.rescaled else []
        # JAX would object to a backward rule only when it compiles, so forward mode is tried out.
        if not _working(slope, x, x):
            return reverse
        along = _compiled(slope, x, x) or _working(slope, x, x)
        return [*reverse, gradient._replace(name=JVP, rescaled=(), along=along)]

    def users(self, name: str, function: Function, read: Function | None = None) -> Derivative:
        """The argument of that name. It counts as NaN wherever it raises.

        `read` makes a gradient of its result.
        """
        space = self.space
        caller = Caller(name, function, space, arguments=2 if name == "hvp" else 1)

        def vector(*arguments: np.ndarray) -> np.ndarray:
            result = caller(*arguments)
            return np.full(space.size, np.nan) if result is None else (read or space.vector)(result)

        def product(point: np.ndarray) -> Function:
            result = caller(point)
            return (lambda v: v * np.nan) if result is None else space.product(result)

        if caller.at_x is None:
            raise TypeError(f"{name} returns None; it must return the derivative.")
        rough = self.float32 or caller.uses_float32(), self.iterates or caller.iterates()
        if name in ("grad", "jacobian"):
            return Derivative(name, 1, vector, *rough)
        return Derivative(name, 2, _by_products(vector) if name == "hvp" else product, *rough)


def _problems_derivatives(problem: Problem, x: np.ndarray) -> list[Function]:
    """The derivatives that a problem assembles from its loss's, since those are what get used."""
    gradient = _compiled(problem.grad, x) or problem.grad
    if problem.size > MAX_SINGLE_AXES:
        return [gradient, _by_products(problem.hvp)]
    return [gradient, lambda point: problem.hessian(point).dot]


def _autodiff(f: Function, x: np.ndarray) -> tuple[list[Function], tuple[Function, ...]]:
    """As many of the gradient and the Hessian as JAX can take, and `Derivative.rescaled`."""

    def backward(point: Any, cotangent: Any) -> Any:
        value, pull_back = jax.vjp(f, point)
        return pull_back(cotangent.astype(value.dtype))[0] / cotangent

    def onward(point: Any) -> Any:  # the only way through a `while_loop`
        def slope(index: Any) -> Any:
            return jax.jvp(f, (point,), (jnp.zeros_like(point).at[index].set(1),))[1]

        return jax.lax.map(slope, jnp.arange(len(x)), batch_size=_TANGENTS_AT_ONCE)

    # Uncompiled, JAX can also follow Python's `if`.
    for prepare in (_compiled, _working):
        if pulled := prepare(backward, x, np.array(1.0)):
            first, *rescaled = (_with_cotangent(pulled, c) for c in (1.0, *_COTANGENTS))
            return [first, *_hessian(jax.grad(f), x, prepare)], tuple(rescaled)
        if pushed := prepare(onward, x):
            return [pushed, *_hessian(onward, x, prepare)], ()
    return [], ()


def _with_cotangent(pulled: Function, cotangent: float) -> Function:
    return lambda point: pulled(point, np.array(cotangent))


def _hessian(gradient: Function, x: np.ndarray, prepare: Function) -> list[Function]:
    def forward(point: Any, vector: Any) -> Any:
        return jax.jvp(gradient, (point,), (vector,))[1]

    def reverse(point: Any, vector: Any) -> Any:  # the only way through a `custom_vjp`
        return jax.vjp(gradient, point)[1](vector)[0]

    product = prepare(forward, x, x) or prepare(reverse, x, x)
    return [_by_products(product)] if product else []


def _by_products(hvp: Function) -> Function:
    return lambda point: functools.partial(hvp, point)


def _compiled(function: Function, *examples: np.ndarray) -> Function | None:
    """`function` compiled at its first call, or None if JAX cannot trace it."""
    try:
        compiled = within_budget(function, *examples) or jax.jit(function)
    except Exception:
        return None
    return lambda *vectors: np.asarray(compiled(*vectors), float)


def _working(function: Function, *examples: np.ndarray) -> Function | None:
    """`function`, giving NaN wherever it raises, or None if it raises on the examples."""

    try:
        ending = PythonLoops(lambda *vectors: function(*map(jnp.array, vectors)), *examples)
    except Exception:
        return None

    def call(*vectors: np.ndarray) -> np.ndarray:
        try:
            return np.asarray(ending(*vectors), float)
        except Exception:
            return vectors[0] * np.nan

    return call
