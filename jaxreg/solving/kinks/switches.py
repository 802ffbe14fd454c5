"""Where a loss can have a kink, read from its operations.

`abs`, `maximum` and a comparison each change branch where some quantity, their switch, changes
sign. A switch is nearly always a little arithmetic, which NumPy does with nothing to compile.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jaxreg.runtime.kernels import each_value
from jaxreg.runtime.tracing import Program, Traced, shaped, trace

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
# JAX writes these with `abs` and `maximum`, though they are smooth.
_SMOOTH_CALLS = "logaddexp", "logaddexp2"
_SAME_IN_NUMPY = "abs", "sign", "exp", "log", "log1p", "expm1", "sqrt", "square", "tanh"
_SAME_IN_PYTHON = "add", "sub", "mul", "neg", "pow", "lt", "le", "gt", "ge", "eq", "ne"
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY},
    **{name: getattr(operator, name) for name in _SAME_IN_PYTHON},
    **{"max": np.maximum, "min": np.minimum, "and": operator.and_, "or": operator.or_},
    "select_n": lambda which, *cases: np.choose(which, cases),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Quantity:
    """A value within the loss. If it has no `inputs`, its functions take the loss's arguments."""

    in_jax: Callable[..., Any]
    #: For all the rows at once, in the last axis; None if only JAX can compute it.
    in_numpy: Callable[..., Any] | None
    inputs: tuple["Quantity", ...] = ()
    #: Whether it depends on z.
    varies: bool = False
    #: Between the zeros of these, it is smooth in z, and as a rule monotonic.
    seams: tuple["Quantity", ...] = ()

    def function(self, loss: Traced, targets: np.ndarray) -> Callable[[Any, Any], np.ndarray]:
        """It takes z and y for many rows."""
        if self.in_numpy is None:
            of_row = trace(
                lambda z, y: self._value((*loss.captured, z, y), "in_jax", {}),
                shaped((), targets.dtype),
                shaped(targets.shape[1:], targets.dtype),
            )
            return functools.partial(each_value, of_row)
        captured = [np.asarray(array)[..., None] for array in loss.captured]
        return lambda z, y: self._value((*captured, z, np.moveaxis(y, 0, -1)), "in_numpy", {})

    def _value(self, arguments: tuple[Any, ...], way: str, known: dict["Quantity", Any]) -> Any:
        if self not in known:
            inputs = [each._value(arguments, way, known) for each in self.inputs]
            known[self] = getattr(self, way)(*(inputs or arguments))
        return known[self]


@functools.lru_cache(maxsize=256)
def switches_of(program: Program) -> tuple[Quantity, ...]:
    """For a loss whose last arguments are a scalar z, and y. With none, it has no kinks."""
    count, found = len(program.closed.jaxpr.invars), list[Quantity]()
    pickers = [lambda *given, at=at: given[at] for at in range(count)]
    arguments = [Quantity(pick, pick, varies=at == count - 2) for at, pick in enumerate(pickers)]
    _read(program.closed, arguments, found)
    return tuple(dict.fromkeys(found))


def _read(closed: Any, arguments: list[Quantity], found: list[Quantity]) -> list[Quantity]:
    """The results of a jaxpr. Its switches are added to `found`."""
    jaxpr = closed.jaxpr
    given = *map(_constant, closed.consts), *arguments
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), given, strict=True))

    def quantities(atoms: Any) -> list[Quantity]:
        return [_constant(a.val) if isinstance(a, Literal) else known[a] for a in atoms]

    for equation in jaxpr.eqns:
        inputs, name = quantities(equation.invars), equation.primitive.name
        if name in _CALLS:
            is_smooth = equation.params.get("name") in _SMOOTH_CALLS
            results = _read(equation.params[_CALLS[name]], inputs, [] if is_smooth else found)
        else:
            found += (switches := [s for s in _switches(equation, inputs) if s.varies])
            # A square turns where its operand is zero, and a product between its operands' zeros.
            turns = name in ("square", "integer_pow", "pow") or (
                name == "mul" and all(each.varies for each in inputs)
            )
            seams = [each for each in inputs if each.varies] if turns else switches
            results = [
                _derived(_in_jax(equation, at), _in_numpy(equation), inputs, seams)
                for at in range(len(equation.outvars))
            ]
        known.update(zip(equation.outvars, results, strict=True))
    return quantities(jaxpr.outvars)


def _switches(equation: Any, inputs: list[Quantity]) -> list[Quantity]:
    def entries(place: int) -> list[Quantity]:
        if not equation.invars[place].aval.shape:
            return [inputs[place]]
        count = equation.invars[place].aval.size
        pickers = (lambda array, at=at: jnp.ravel(array)[at] for at in range(count))
        return [_derived(pick, None, [inputs[place]]) for pick in pickers]

    def differences(pairs: Any) -> list[Quantity]:
        return [_derived(operator.sub, operator.sub, pair) for pair in pairs]

    def between(first: int, second: int) -> list[Quantity]:
        return differences(np.broadcast(np.array(entries(first)), np.array(entries(second))))

    if not any(each.varies for each in inputs) or equation.invars[0].aval.dtype.kind != "f":
        return []
    match equation.primitive.name:
        case "abs" | "sign":
            return entries(0)
        case "max" | "min" | "lt" | "le" | "gt" | "ge":
            return between(0, 1)
        case "clamp":
            return between(0, 1) + between(1, 2)
        case "reduce_max" | "reduce_min":
            return differences(itertools.combinations(entries(0), 2))
    return []


def _derived(in_jax: Any, in_numpy: Any, inputs: Any, seams: Any = ()) -> Quantity:
    inherited = (seam for each in inputs for seam in each.seams)
    return Quantity(
        in_jax,
        in_numpy if all(each.in_numpy for each in inputs) else None,
        tuple(inputs) or (_constant(0),),
        any(each.varies for each in inputs),
        tuple(dict.fromkeys([*inherited, *seams])),
    )


def _constant(value: Any) -> Quantity:
    for_rows = np.asarray(value)[..., None]
    return Quantity(lambda *_: value, lambda *_: for_rows)


def _in_jax(equation: Any, result: int) -> Callable[..., Any]:
    def apply(*inputs: Any) -> Any:
        primitive = equation.primitive
        found = primitive.bind(*inputs[: len(equation.invars)], **equation.params)
        return found[result] if primitive.multiple_results else found

    return apply


def _in_numpy(equation: Any) -> Callable[..., Any] | None:
    settings = equation.params
    match equation.primitive.name:
        case "div" if equation.outvars[0].aval.dtype.kind == "f":
            return operator.truediv
        case "integer_pow":
            return lambda x: x ** settings["y"]
        case "convert_element_type":
            return lambda x: x.astype(settings["new_dtype"])
        case "squeeze":
            return lambda x: x.squeeze(settings["dimensions"])
        case "slice" if settings["strides"] is None:
            limits = settings["start_indices"], settings["limit_indices"]
            return operator.itemgetter(tuple(map(slice, *limits)))
    return _IN_NUMPY.get(equation.primitive.name)
