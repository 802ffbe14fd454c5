"""Everything that a formula may call. Saved models rely on these names, so none may be removed."""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

#: What a transform learned from the training rows: numbers and lists of numbers, by name.
State = dict[str, Any]

_ELEMENTWISE = (
    "log", "log1p", "log2", "log10", "exp", "expm1", "exp2", "sqrt", "square", "abs", "sign",
    "floor", "ceil", "sin", "cos", "tan", "tanh", "arctan", "arcsinh", "minimum", "maximum",
)  # fmt: skip
FUNCTIONS: dict[str, np.ufunc] = {"I": np.positive} | {
    prefix + name: getattr(np, name) for name in _ELEMENTWISE for prefix in ("", "np.")
}

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
}

#: formulaic's contrasts, under its names and patsy's.
CONTRASTS = {
    "contr.treatment": "treatment",
    "contr.sum": "sum",
    "contr.helmert": "helmert",
    "contr.diff": "diff",
    "contr.poly": "poly",
    "Treatment": "treatment",
    "Sum": "sum",
    "Helmert": "helmert",
    "Diff": "diff",
    "Poly": "poly",
}


class Learner(NamedTuple):
    """One of formulaic's transforms that learn from the training rows."""

    #: The options that may also be given by position, in order.
    positional: tuple[str, ...]
    keywords: tuple[str, ...]
    #: The entries of its state that prediction needs.
    learns: tuple[str, ...]


_BOUNDS = ("lower_bound", "upper_bound")
_CUBIC = Learner(
    ("df", "knots"), (*_BOUNDS, "constraints", "extrapolation"), (*_BOUNDS, "knots", "constraints")
)
LEARNERS = {
    "center": Learner((), (), ("center",)),
    "scale": Learner(("center", "scale", "ddof"), (), ("center", "scale")),
    "poly": Learner(("degree", "raw"), (), ("alpha", "norms2")),
    "bs": Learner(("df", "knots", "degree"), (*_BOUNDS, "extrapolation"), (*_BOUNDS, "knots")),
    "cr": _CUBIC,
    "cc": _CUBIC,
}


def run_learner(
    name: str, x: np.ndarray, options: dict[str, Any], state: State | None
) -> tuple[np.ndarray, State]:
    """The transformed values and the state, which is learned from x if None."""
    from formulaic.transforms import TRANSFORMS

    is_orthogonal = name == "poly" and not options.get("raw")
    if is_orthogonal and state is None and options.get("degree", 1) >= len(np.unique(x)):
        # formulaic would scale rounding errors up into columns.
        raise ValueError("the degree must be less than the number of distinct values")
    working = {key: None if v is None else np.array(v) for key, v in (state or {}).items()}
    result = TRANSFORMS[name](x, **options, _state=working)
    values = np.column_stack(list(result.values())) if isinstance(result, dict) else result
    return np.asarray(values), {key: _plain(working.get(key)) for key in LEARNERS[name].learns}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        value = [value[degree] for degree in sorted(value)]
    return None if value is None else np.asarray(value, dtype=float).tolist()
