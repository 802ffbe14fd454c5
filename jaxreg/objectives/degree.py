"""Proving from a function's operations that it is quadratic, so that its Hessian is constant."""

import functools
import math
from typing import Any

from jax.extend.core import Literal

from jaxreg.runtime.tracing import Program

_KEEP_DEGREE = {
    *("add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "concatenate", "stack", "copy"),
    *("broadcast_in_dim", "reshape", "squeeze", "slice", "transpose", "split", "unstack"),
}


@functools.lru_cache(maxsize=256)
def is_quadratic(program: Program, argument: int) -> bool:
    """False if it is not, and also if that takes more than reading to see."""
    jaxpr = program.closed.jaxpr
    return max(_degrees(jaxpr, [float(i == argument) for i in range(len(jaxpr.invars))])) <= 2


def _degrees(jaxpr: Any, given: list[float]) -> list[float]:
    known = dict(zip(jaxpr.invars, given, strict=True))

    def degrees(atoms: Any) -> list[float]:
        return [0 if isinstance(atom, Literal) else known.get(atom, 0) for atom in atoms]

    for equation in jaxpr.eqns:
        operands = degrees(equation.invars)
        if equation.primitive.name == "jit":
            results = _degrees(equation.params["jaxpr"].jaxpr, operands)
        else:
            results = [_degree(equation, operands)] * len(equation.outvars)
        known.update(zip(equation.outvars, results, strict=True))
    return degrees(jaxpr.outvars)


def _degree(equation: Any, operands: list[float]) -> float:
    match equation.primitive.name, operands:
        case _ if not any(operands):
            return 0
        case name, _ if name in _KEEP_DEGREE:
            return max(operands)
        case "convert_element_type", [degree] if equation.params["new_dtype"].kind == "f":
            return degree
        case "mul" | "dot_general", _:
            return sum(operands)
        case ("div", [degree, 0]) | ("dynamic_slice" | "gather", [degree, 0]):
            return degree
        case "select_n", [0, *choices]:
            return max(choices)
        case "square", [degree]:
            return 2 * degree
        case "integer_pow", [degree] if equation.params["y"] > 0:
            return equation.params["y"] * degree
        case "pow", [degree, 0] if getattr(equation.invars[1], "val", None) == 2:
            return 2 * degree
    return math.inf
