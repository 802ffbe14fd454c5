"""A design as plain JSON values. docs/saving.md has the format, which later versions must read."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from jaxreg.frames.columns import ValueKind
from jaxreg.frames.design import Design, Part, Term
from jaxreg.frames.factors import MAX_LEVELS, Factor, FactorSource
from jaxreg.frames.syntax import MAX_BASIS, Expression, Learned
from jaxreg.frames.transforms import LEARNERS, State

# A B-spline repeats each of its two outer knots by its degree.
_MAX_STATE_SIZE = 3 * MAX_BASIS + 2


def write_design(design: Design) -> dict[str, Any]:
    return {
        "inputs": [{"column": write_label(c), "kind": k.value} for c, k in design.kinds.items()],
        "factors": list(map(_write_factor, design.factors)),
        "terms": [[part._asdict() for part in term] for term in design.terms],
        "offsets": list(map(_write_factor, design.offsets)),
    }


def read_design(data: dict[str, Any]) -> Design:
    inputs = checked(data["inputs"], list)
    kinds = {read_label(entry["column"]): ValueKind(entry["kind"]) for entry in inputs}
    factors = tuple(_read_factor(entry, kinds) for entry in checked(data["factors"], list))
    terms = tuple(_read_term(entry, len(factors)) for entry in checked(data["terms"], list))
    offsets = checked(data.get("offsets", []), list)  # version 1 has none
    return Design(kinds, factors, terms, tuple(_read_offset(entry, kinds) for entry in offsets))


def write_label(label: Any) -> Any:
    if isinstance(label, tuple):
        return list(map(write_label, label))
    plain = label.item() if isinstance(label, np.generic) else label
    if not (plain is None or _is_scalar(plain)):
        raise ValueError(f"Cannot save the column label {label!r}; name it with text or a number.")
    return plain


def read_label(data: Any) -> Hashable:
    if isinstance(data, list):
        return tuple(map(read_label, data))
    require(data is None or _is_scalar(data), "a label is not text or a number")
    return data


def checked(value: Any, kind: Any) -> Any:
    require(isinstance(value, kind), f"a value of type {type(value).__name__} is out of place")
    return value


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def _write_factor(factor: Factor) -> dict[str, Any]:
    return {
        "expression" if factor.source.is_expression else "column": write_label(factor.source.name),
        "levels": write_label(factor.levels),
        "states": [
            {key: np.array(value).tolist() for key, value in state.items()}
            for state in factor.states
        ],
    }


def _read_factor(data: dict[str, Any], kinds: dict[Hashable, ValueKind]) -> Factor:
    if "expression" in data:
        source = FactorSource(checked(data["expression"], str), is_expression=True)
        learners = Expression.parse(source.name).learners()
        is_category = source.category() is not None
    else:
        source, learners = FactorSource(read_label(data["column"])), []
        is_category = kinds[source.name] is not ValueKind.NUMBERS
    levels = None if data["levels"] is None else _read_levels(data["levels"])
    require(levels or not is_category, f"{source.name} has no levels")
    states = zip(learners, checked(data["states"], list), strict=True)
    return Factor(source, levels, tuple(_read_state(*pair) for pair in states))


def _read_offset(data: dict[str, Any], kinds: dict[Hashable, ValueKind]) -> Factor:
    return _read_factor(data, dict.fromkeys(kinds, ValueKind.NUMBERS))


def _read_levels(data: Any) -> tuple[Any, ...]:
    levels = tuple(checked(data, list))
    require(all(map(_is_scalar, levels)), "a level is not text or a number")
    require(0 < len(set(levels)) == len(levels) <= MAX_LEVELS, "levels repeat or are too many")
    return levels


def _read_state(learner: Learned, data: Any) -> State:
    # Given an incomplete state, a transform would learn afresh from the rows to predict.
    state = {key: data[key] for key in LEARNERS[learner.transform].learns}
    for key, value in state.items():
        problem = f"the {key} of {learner.transform} is invalid"
        if value is None:
            require(_may_be_null(key, learner.options), problem)
        else:
            numbers = np.array(value)
            require(numbers.dtype.kind in "if" and np.isfinite(numbers).all(), problem)
            require(max(numbers.shape, default=0) <= _MAX_STATE_SIZE, problem)
    return state


def _may_be_null(key: str, options: dict[str, Any]) -> bool:
    if key == "constraints":
        return options.get(key) is None
    return options.get(key) is False or bool(options.get("raw"))


def _read_term(data: Any, factors: int) -> Term:
    term = tuple(
        Part(checked(part["factor"], int), checked(part["all_levels"], bool))
        for part in checked(data, list)
    )
    require(term and all(0 <= part.factor < factors for part in term), "a term is invalid")
    return term
