"""`encode`: from a frame to arrays, and an `Encoding` that does the same to new rows."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxreg.frames import storage
from jaxreg.frames.columns import Column, ValueKind
from jaxreg.frames.design import Design
from jaxreg.frames.factors import FactorSource
from jaxreg.frames.formulas import Formula, columns_in
from jaxreg.frames.rows import Sample, complete_rows, keep
from jaxreg.frames.syntax import Expression, Variable
from jaxreg.frames.tables import Frame, is_frame
from jaxreg.frames.targets import (
    computed_target,
    given_column,
    is_label,
    joined_target,
    target_name,
    target_parts,
)

__all__ = ["Encoded", "Encoding", "encode", "is_frame"]

_ADVICE = {"error": 'fill it, or pass missing="drop" to leave out such rows', "drop": None}


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How a frame became a matrix. It keeps no reference to the training rows."""

    #: One for each column of the matrix.
    names: tuple[Hashable, ...]
    formula: str | None
    target: str | None
    design: Design = dataclasses.field(repr=False, hash=False)

    @property
    def inputs(self) -> tuple[Hashable, ...]:
        """The columns that prediction needs: those of the matrix, and of the offset."""
        return tuple(self.design.kinds)

    @property
    def matrix_inputs(self) -> tuple[Hashable, ...]:
        """The columns that `apply` needs."""
        return self.design.columns_of(self.design.factors)

    @property
    def offset_inputs(self) -> tuple[Hashable, ...]:
        """The columns that `offset` needs. There are none unless the offset was named."""
        return self.design.columns_of(self.design.offsets)

    @property
    def levels(self) -> dict[Hashable, tuple[Any, ...]]:
        """Each category's levels, the reference first. Those of C(x) are under x."""
        return {self._column(f.source): f.levels for f in self.design.factors if f.levels}

    def places_of(self, name: Hashable) -> list[int]:
        """The matrix's columns that a column's, a category's or a term's name stands for."""
        if name in self._places or not isinstance(name, str):
            return self._places.get(name, [])
        alike = [own for own in self._places if _unspelled(str(own)) == _unspelled(name)]
        return self._places[alike[0]] if len(alike) == 1 else []

    @functools.cached_property
    def _places(self) -> dict[Hashable, list[int]]:
        places, design, start = defaultdict[Hashable, list[int]](list), self.design, 0
        for term, block in zip(design.terms, design.blocks(no_rows(design)), strict=True):
            sources = [design.factors[part.factor].source for part in term]
            # C(x) goes by x too.
            spellings = [s.name for s in sources], list(map(self._column, sources))
            for name in {":".join(map(str, s)) if len(s) > 1 else s[0] for s in spellings}:
                places[name] += range(start, start + len(block.names))
            start += len(block.names)
        return places | {name: [place] for place, name in enumerate(self.names)}

    def apply(self, frame: Any) -> Any:
        """The matrix for new rows. Columns go by name, and others are ignored."""
        table, labels = Frame(frame), self.matrix_inputs
        table.require(labels, "that the model was fitted to")
        if self.formula is None and not self.levels:
            matrix = table.finite_matrix(labels)
            if matrix is not None:
                return matrix
        return self.design.build(_new_rows(labels, table.column, table.rows))[0]

    def offset(self, read: Callable[[Hashable], Column], rows: int) -> np.ndarray:
        """The offset of new rows, whose columns `read` gives."""
        return self.design.offset(_new_rows(self.offset_inputs, read, rows))

    def to_json(self) -> dict[str, Any]:
        head = {"formula": self.formula, "target": self.target}
        return head | {"names": storage.write_label(self.names)} | storage.write_design(self.design)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Encoding":
        try:
            formula, target = (storage.checked(data[k], str | None) for k in ("formula", "target"))
            if formula is not None:
                columns_in(formula)
            design = storage.read_design(data)
            # Building a matrix with no rows shows that the parts fit together.
            _, names = design.build(no_rows(design))
            design.offset(no_rows(design))
            storage.require(names == storage.read_label(data["names"]), "the names do not match")
        except KeyError as error:
            raise ValueError(f"The saved encoding is damaged: it lacks {error}.") from None
        except (ValueError, TypeError, IndexError, RecursionError) as error:
            raise ValueError(f"The saved encoding is damaged: {str(error).rstrip('.')}.") from None
        return cls(names, formula, target, design)

    def _column(self, source: FactorSource) -> Hashable:
        root = Expression.parse(source.name).root if source.is_expression else None
        if isinstance(root, Variable):
            return next(label for label in self.inputs if str(label) == root.name)
        return source.name


def _unspelled(term: str) -> list[str]:
    """What is left of a term's name without its spaces, and the order of its factors."""
    return sorted(term.replace(" ", "").split(":"))


class Encoded(NamedTuple):
    #: With no intercept column. CSR if categories would make it mostly zeros.
    X: Any
    #: An array, or a dict of them.
    y: Any
    per_row: dict[str, Any]
    intercept: bool
    encoding: Encoding | None
    #: A mask of the frame's rows. None if all were kept.
    kept: np.ndarray | None
    #: The levels that occur, if the target's type lists them; and whether it calls them ordered.
    target_levels: tuple[Any, ...] | None
    is_ordered: bool = False


def encode(
    frame: Any,
    y: Any,
    *,
    formula: str | None = None,
    intercept: bool = True,
    missing: str = "error",
    per_row: Mapping[str, Any] | None = None,
) -> Encoded:
    """Turn a frame into arrays.

    `y` and each value of `per_row` hold one value for each row, or name a column, which then is not
    a feature. `y` may be a dict of such, and is None if the formula has a left side. A None in
    `per_row` stays None.
    Its "offset", if named there or in the formula, becomes part of the encoding.
    """
    if missing not in _ADVICE:
        raise ValueError(f'missing must be "error" or "drop", not {missing!r}.')
    table, per_row = Frame(frame), per_row or {}
    given = target_parts(y) | {name: value for name, value in per_row.items() if value is not None}
    others = {name: given_column(name, value, table) for name, value in given.items()}
    taken = {name: value for name, value in given.items() if is_label(value, table)}
    features = [label for label in table.labels if label not in taken.values()]
    model = _model(table, formula, features, has_y=y is not None)
    intercept = intercept and model.intercept
    if (own := getattr(y, "name", None)) is not None and is_label(own, table) and own in features:
        is_used = formula is None or str(own) in model.columns()
        if is_used and _are_alike(table.column(own).values, others["y"].values):
            raise ValueError(
                f"X holds y itself, as its column {own!r}; drop that, or pass y={own!r}."
            )
    if model.offsets and "offset" in given:
        raise ValueError("The offset is given twice; add both to the formula as offset(...).")

    # A frame of finite numbers is already the matrix, so none of its columns is read alone.
    matrix = table.finite_matrix(features) if formula is None else None
    used = model.columns() if matrix is None else set()
    columns = {label: table.column(label) for label in table.labels if str(label) in used}
    described = {
        f"{name} (column {taken[name]!r})" if name in taken else name: column
        for name, column in others.items()
    }
    kept = complete_rows(table.rows, columns, described, _ADVICE[missing])
    if not kept.any():
        cause = "every row has a missing value" if table.rows else "it has no rows"
        raise ValueError(f"X is empty: {cause}.")
    sample = Sample.of(columns, kept)
    others = {name: keep(column, kept) for name, column in others.items()}

    if matrix is None:
        design = Design.learn(model.terms, intercept, sample)
        X, names = design.build(sample)
    else:
        design = Design.of_numbers(features)
        X, names = matrix if kept.all() else matrix[kept], tuple(features)
    values = {name: others[name].narrowed() if name in others else None for name in per_row}
    if model.offsets:
        design = design.with_offsets(model.offsets, sample)
        values["offset"] = design.offset(sample)
    elif "offset" in taken:
        design = design.with_offset_column(taken["offset"])
    if model.targets:
        target = computed_target(model.targets, sample)
    elif isinstance(y, Mapping):
        parts = {name: others[name].typed(name, sample.rows).values for name in target_parts(y)}
        target = Column(joined_target(y, parts))
    else:
        target = others["y"].typed("y", sample.rows)
    return Encoded(
        X=X,
        y=target.values,
        per_row=values,
        intercept=intercept,
        encoding=Encoding(names, formula, target_name(model.targets, y, table), design),
        kept=None if kept.all() else kept,
        target_levels=target.levels() if target.declared else None,
        is_ordered=target.is_ordered,
    )


def _model(table: Frame, formula: str | None, features: list[Hashable], has_y: bool) -> Formula:
    if formula is None:
        model = Formula.of_columns(features)
    else:
        model = Formula.parse(formula, table.labels, features)
    if has_y and model.targets:
        raise ValueError("The target is given twice: as y, and on the left side of the formula.")
    if not has_y and not model.targets:
        raise ValueError('There is no target: pass y, or a formula such as "y ~ a + b".')
    return model


def _new_rows(
    labels: tuple[Hashable, ...], read: Callable[[Hashable], Column], rows: int
) -> Sample:
    columns = {label: read(label) for label in labels}
    return Sample.of(columns, complete_rows(rows, columns, {}, "fill it, or leave out the row"))


def no_rows(design: Design) -> Sample:
    columns = {
        label: Column(np.empty(0, dtype=object if kind is ValueKind.TEXT else float))
        for label, kind in design.kinds.items()
    }
    return Sample(columns, np.arange(0))


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")
