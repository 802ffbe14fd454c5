"""The expressions that a formula may hold, as trees of listed operations.

Python only parses an expression and never runs it, so a formula from a file is safe.
"""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.frames.arithmetic import LARGE, computed
from jaxreg.frames.quoting import disguise, reveal
from jaxreg.frames.transforms import CONTRASTS, FUNCTIONS, LEARNERS, OPERATORS

MAX_LENGTH = 1000
#: The largest degree, number of degrees of freedom or number of knots.
MAX_BASIS = 100


class Variable(NamedTuple):
    name: str


class Operation(NamedTuple):
    function: Callable[..., Any]
    operands: tuple["Node", ...]


class Learned(NamedTuple):
    transform: str
    operand: "Node"
    options: dict[str, Any]


Node = Variable | Operation | Learned | float | int | str


class Category(NamedTuple):
    """The options of C(...)."""

    contrast: str = "treatment"
    reference: Any = None
    levels: list[Any] | None = None


class Expression(NamedTuple):
    root: Node
    #: None unless the whole is C(...).
    category: Category | None = None
    #: Whether the whole is offset(...).
    is_offset: bool = False

    @classmethod
    def parse(cls, text: str) -> "Expression":
        try:
            if len(text) > MAX_LENGTH:
                raise ValueError(f"it is longer than {MAX_LENGTH} characters")
            tree = ast.parse(disguise(text).strip(), mode="eval").body
            if (
                isinstance(tree, ast.Call)
                and ast.unparse(tree.func) in ("C", "factor")
                and tree.args
            ):
                expression = cls(_node(tree.args[0]), _category(tree))
            elif isinstance(tree, ast.Call) and ast.unparse(tree.func) == "offset":
                if len(tree.args) != 1 or tree.keywords:
                    raise ValueError("offset takes one argument")
                expression = cls(_node(tree.args[0]), is_offset=True)
            else:
                expression = cls(_node(tree))
            if not expression.columns():
                raise ValueError("it uses no column")
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
            raise ValueError(f"A formula cannot use {text[:80]}: {error}.") from None
        return expression

    def columns(self) -> list[str]:
        return [node.name for node in _walk(self.root) if isinstance(node, Variable)]

    def learners(self) -> list[Learned]:
        """Innermost first, then from left to right: the order in which they run."""
        return [node for node in _walk(self.root) if isinstance(node, Learned)]


def _walk(node: Node) -> list[Node]:
    if isinstance(node, Operation):
        return [*(inner for operand in node.operands for inner in _walk(operand)), node]
    return [*_walk(node.operand), node] if isinstance(node, Learned) else [node]


def _node(tree: ast.expr) -> Node:
    match tree:
        case ast.Name(name):
            return Variable(reveal(name))
        case ast.Constant(int(number) | float(number)):
            return _finite(number)
        case ast.Attribute(ast.Name("np"), "pi" | "e" as constant):
            return getattr(np, constant)
        case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
            return _operation(OPERATORS[type(operator)], operand)
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            return _operation(OPERATORS[type(operator)], left, right)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [right]):
            return Operation(OPERATORS[type(test)], (_text_or_node(left), _text_or_node(right)))
        case ast.Compare(left, [test], [right]) if type(test) in OPERATORS:
            return _operation(OPERATORS[type(test)], left, right)
        case ast.Call(function, operands, []) if ast.unparse(function) in FUNCTIONS:
            ufunc = FUNCTIONS[ast.unparse(function)]
            if len(operands) != ufunc.nin:
                raise ValueError(f"{ast.unparse(function)} takes {ufunc.nin} argument(s)")
            return _operation(ufunc, *operands)
        case ast.Call(ast.Name(name), [operand, *_]) if name in LEARNERS:
            return Learned(name, _node(operand), _learner_options(name, tree))
    allowed = [name for name in (*FUNCTIONS, *LEARNERS) if not name.startswith("np.")]
    raise ValueError(
        f"{reveal(ast.unparse(tree), '`')[:80]} is not allowed. Use columns, numbers, arithmetic, "
        f"comparisons, C(...) or offset(...) around the whole, and {', '.join(allowed)}"
    )


def _text_or_node(tree: ast.expr) -> Node:
    if isinstance(tree, ast.Constant) and isinstance(tree.value, str):
        return tree.value
    return _node(tree)


def _operation(function: Callable[..., Any], *trees: ast.expr) -> Node:
    operands = tuple(map(_node, trees))
    if not all(isinstance(operand, float | int) for operand in operands):
        return Operation(function, operands)
    with np.errstate(all="ignore"):  # In floating point, 9**9**9 overflows at once.
        return _finite(np.asarray(computed(function, *operands)).item())


def _finite(number: float) -> float:
    if not np.isfinite(float(number)):
        raise ValueError("a constant in it is too large or undefined")
    return number if isinstance(number, int) and abs(number) >= LARGE else float(number)


def _arguments(
    call: ast.Call, skip: int, positional: tuple[str, ...], keywords: tuple[str, ...] = ()
) -> dict[str, ast.expr]:
    """A call's arguments by name, less the first `skip`."""
    arguments = dict(zip(positional, call.args[skip:], strict=False))
    arguments |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    allowed = (*positional, *keywords)
    if len(arguments) != len(call.args) - skip + len(call.keywords) or arguments.keys() - allowed:
        raise ValueError(f"the options of {ast.unparse(call.func)} are {list(allowed)}")
    return arguments


def _literal(tree: ast.expr) -> Any:
    match tree:
        case ast.Constant(None | str() | int() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
        case ast.List(items) | ast.Tuple(items) if not any(hasattr(i, "elts") for i in items):
            return list(map(_literal, items))
    number = _node(tree)
    if not isinstance(number, float | int):
        raise ValueError(f"an option must be a constant, not {ast.unparse(tree)}")
    return number


def _learner_options(name: str, call: ast.Call) -> dict[str, Any]:
    arguments = _arguments(call, 1, LEARNERS[name].positional, LEARNERS[name].keywords)
    options = {key: _literal(tree) for key, tree in arguments.items()}
    for key, value in options.items():
        if key == "knots":
            if not (isinstance(value, list) and len(value) <= MAX_BASIS):
                raise ValueError(f"knots must be a list of at most {MAX_BASIS} numbers")
        elif key in ("degree", "df") and value not in range(MAX_BASIS + 1):
            raise ValueError(f"{key} must be a whole number, at most {MAX_BASIS}")
        elif isinstance(value, list):
            raise ValueError(f"{key} cannot be a list")
    return options


def _category(call: ast.Call) -> Category:
    arguments = _arguments(call, 1, ("contrasts",), ("levels",))
    levels = _literal(arguments["levels"]) if "levels" in arguments else None
    if levels is not None and not (isinstance(levels, list) and len(set(levels)) == len(levels)):
        raise ValueError("levels must be a list without repeats")
    chosen = arguments.get("contrasts", ast.Name("Treatment"))
    if not isinstance(chosen, ast.Call):
        chosen = ast.Call(chosen, [], [])
    contrast = CONTRASTS.get(ast.unparse(chosen.func))
    if contrast is None:
        raise ValueError(f"the contrasts are {', '.join(CONTRASTS)}")
    spellings = (("base",), ("reference",)) if contrast == "treatment" else ((), ())
    reference = next(map(_literal, _arguments(chosen, 0, *spellings).values()), None)
    return Category(contrast, reference, levels)
