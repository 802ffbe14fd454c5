"""A formula, expanded by formulaic into terms, with every part checked first."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from jaxreg.frames.factors import FactorSource
from jaxreg.frames.quoting import disguise, identifier, reveal
from jaxreg.frames.syntax import Expression

#: The most products that expanding a formula may form, counting repeats.
MAX_PRODUCTS = 100_000
#: The most factors in one interaction.
MAX_ORDER = 8


class Formula(NamedTuple):
    targets: tuple[FactorSource, ...]
    terms: tuple[tuple[FactorSource, ...], ...]
    intercept: bool
    #: What is added to z, with no coefficient.
    offsets: tuple[FactorSource, ...] = ()

    @classmethod
    def of_columns(cls, labels: Sequence[Hashable]) -> "Formula":
        return cls((), tuple((FactorSource(label),) for label in labels), intercept=True)

    @classmethod
    def parse(
        cls, text: str, labels: Sequence[Hashable], features: Sequence[Hashable]
    ) -> "Formula":
        """`labels` are all the columns; `.` stands for the `features` in no target or offset."""
        by_name = {str(label): label for label in labels}
        mentioned = columns_in(text)
        absent = [name for name in mentioned if name not in by_name]
        if absent:
            raise ValueError(f"X lacks the columns {absent} that the formula uses.")
        # What `.` stands for depends on the left side, so that is read first.
        left, written = _expand(text, ["_"])
        if any(len(term) != 1 for term in left):
            raise ValueError("A formula's left side must be a target, or several joined by +.")
        targets = tuple(_source(factor, by_name) for (factor,) in left)
        offsets = _offsets(text, written)
        used = {name for source in (*targets, *offsets) for name in source.columns()}
        # So that `. - a.b` removes a.b, each column is spelled as the formula spells it.
        spelled = {reveal(t.token): t.token for t in _tokens(text) if t.kind is t.Kind.NAME}
        others = [name for name in map(str, features) if name not in used]
        _, right = _expand(text, [spelled.get(name, identifier(name)) for name in others])
        terms = tuple(tuple(_source(f, by_name) for f in term) for term in right if term != ("1",))
        fitted = tuple(term for term in terms if term[0] not in offsets)
        return cls(targets, fitted, len(terms) < len(right), offsets)

    def columns(self) -> set[str]:
        sources = set(self.targets).union(self.offsets, *self.terms)
        return {name for source in sources for name in source.columns()}


def columns_in(text: str) -> list[str]:
    """The columns that a formula names. Refuses any expression that is not allowed."""
    names = []
    for token in _tokens(text):
        if token.kind is token.Kind.PYTHON:
            names += Expression.parse(reveal(token.token, "`")).columns()
        elif token.kind is token.Kind.NAME and token.token != ".":
            names.append(reveal(token.token))
    return list(dict.fromkeys(names))


def _offsets(text: str, terms: list[tuple[Any, ...]]) -> tuple[FactorSource, ...]:
    def offsets_among(expressions: Iterable[str]) -> list[FactorSource]:
        sources = (FactorSource(reveal(found, "`"), is_expression=True) for found in expressions)
        return [source for source in sources if source.is_offset()]

    written = offsets_among(t.token for t in _tokens(text) if t.kind is t.Kind.PYTHON)
    alone, multiplied = (
        offsets_among(
            f.expr for term in group for f in term if f.eval_method is f.EvalMethod.PYTHON
        )
        for group in ([t for t in terms if len(t) == 1], [t for t in terms if len(t) > 1])
    )
    if multiplied or len(alone) != len(written):
        raise ValueError(
            "Each offset(...) must be added once to a formula's right side, outside any "
            "interaction; to subtract or scale one, write offset(-x) or offset(2 * x)."
        )
    return tuple(alone)


def _tokens(text: str) -> list[Any]:
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    if not isinstance(text, str):
        raise TypeError(f'formula must be text, such as "y ~ a + b", not {type(text).__name__}.')
    try:
        return list(tokenize(disguise(text)))
    except FormulaicError as error:
        raise _unreadable(text, error) from None


def _expand(text: str, dot: list[str]) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]]]:
    """The terms on the left and on the right, each as formulaic's factors."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
    disguised, context = disguise(text), {"__formulaic_variables_available__": dot}
    try:
        _require_small(parser.get_ast(disguised, context=context), len(dot))
        sides: Any = parser.get_terms(disguised, context=context)
    except AttributeError:  # formulaic's way with "(]"
        raise _unreadable(text, ValueError("its brackets do not match")) from None
    except (FormulaicError, ValueError, TypeError, RecursionError, StopIteration) as error:
        raise _unreadable(text, error) from None
    left, right = (sides.lhs, sides.rhs) if "lhs" in sides else ((), sides.root)
    terms = [term.factors for term in sorted(right, key=lambda term: term.degree)]
    if any(len(term) > MAX_ORDER for term in terms):
        raise ValueError(f"An interaction may have at most {MAX_ORDER} factors.")
    return [term.factors for term in left], terms


def _require_small(root: Any, dot_size: int) -> None:
    """Bound the work of expanding a tree, which is exponential in the length of a formula."""
    nodes = [root]
    for node in nodes:  # A long sum is too deep for recursion.
        nodes.extend(getattr(node, "args", ()))
    sizes: dict[int, float] = {}
    for node in reversed(nodes):
        parts = [sizes[id(part)] for part in getattr(node, "args", ())]
        match node.operator.symbol if hasattr(node, "operator") else None:
            case None:
                size: float = 1
            case ".":
                size = dot_size
            case ":":
                size = math.prod(parts)
            case "*":
                size = math.prod(parts) + sum(parts)
            case "**" | "^":
                power = getattr(node.args[1], "token", "")
                if not (power.isdecimal() and 1 <= int(power) <= MAX_ORDER):
                    raise ValueError(f"a power of terms must be from 1 to {MAX_ORDER}")
                size = parts[0] ** int(power)
            case _:
                size = sum(parts)
        if size > MAX_PRODUCTS:
            raise ValueError(f"it expands to more than {MAX_PRODUCTS:,} terms")
        sizes[id(node)] = size


def _source(factor: Any, by_name: dict[str, Hashable]) -> FactorSource:
    if factor.eval_method is factor.EvalMethod.LITERAL:
        raise ValueError(f"To use the number {factor} in a formula, write I({factor} * x).")
    if factor.eval_method is factor.EvalMethod.PYTHON:
        return FactorSource(reveal(factor.expr, "`"), is_expression=True)
    if reveal(factor.expr) not in by_name:
        raise ValueError("A formula may use . only on its right side.")
    return FactorSource(by_name[reveal(factor.expr)])


def _unreadable(text: str, error: Exception) -> ValueError:
    reason = reveal(str(error).partition("\n")[0], "`").rstrip(".")
    return ValueError(f"Cannot read the formula {text[:200]!r}: {reason}.")
