"""The values of an expression on some rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg.frames.arithmetic import computed
from jaxreg.frames.columns import Column, is_text
from jaxreg.frames.rows import Sample, require_finite
from jaxreg.frames.syntax import Expression, Learned, Node, Operation, Variable
from jaxreg.frames.transforms import State, run_learner


def evaluate(
    text: str, sample: Sample, fitted: Sequence[State] | None = None
) -> tuple[Column, tuple[State, ...]]:
    """The values, and the state of each transform: learned from `sample` unless `fitted`."""
    columns = {str(label): column for label, column in sample.columns.items()}
    states: list[State] = []

    def values(node: Node) -> Any:
        match node:
            case Variable(name):
                return columns[name].values
            case Operation(np.equal | np.not_equal as test, operands):
                left, right = map(values, operands)
                if is_text(left) != is_text(right):
                    raise ValueError("it compares text with a number")
                return test(left, right) if is_text(left) else computed(test, left, right)
            case Operation(function, operands):
                return computed(function, *map(numbers, operands))
            case Learned(transform, operand, options):
                x = np.asarray(numbers(operand), np.float64)
                # One NaN would spread to every row through the state.
                require_finite(f"the argument of {transform}", x, sample.rows)
                known = None if fitted is None else fitted[len(states)]
                result, state = run_learner(transform, x, options, known)
                states.append(state)
                return result
        return node

    def numbers(node: Node) -> Any:
        found = values(node)
        if not isinstance(found, int) and is_text(found):
            raise ValueError("it needs numbers, but is given text")
        if np.ndim(found) > 1:
            raise ValueError("a transform that gives several columns must be the outermost")
        return found

    root = Expression.parse(text).root
    if isinstance(root, Variable):
        return columns[root.name], ()
    try:
        with np.errstate(all="ignore"):
            result = values(root)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"Cannot compute {text}: {str(error).rstrip('.')}.") from None
    require_finite(f"The term {text}", result, sample.rows)
    return Column(result), tuple(states)
