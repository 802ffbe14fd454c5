"""A factor: one column or expression, with what was learned about it from the training rows."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.frames.blocks import ColumnGroup
from jaxreg.frames.columns import Column, ValueKind
from jaxreg.frames.evaluation import evaluate
from jaxreg.frames.rows import Sample, require_finite
from jaxreg.frames.syntax import Category, Expression
from jaxreg.frames.transforms import State
from jaxreg.wording import words

MAX_LEVELS = 10_000
#: Other contrasts are dense, and polynomial ones lose their orthogonality at high degrees.
MAX_CONTRAST_LEVELS = {"sum": 1000, "helmert": 1000, "diff": 1000, "poly": 25}
#: Text is taken for an identifier if, in at least this many rows, more than this share is distinct.
IDENTIFIER_ROWS = 50
IDENTIFIER_SHARE = 0.9


class FactorSource(NamedTuple):
    """A column's label, or the text of an expression."""

    name: Any
    is_expression: bool = False

    def __str__(self) -> str:
        return f"The term {self.name}" if self.is_expression else f"Column {self.name!r}"

    def columns(self) -> list[str]:
        return Expression.parse(self.name).columns() if self.is_expression else [str(self.name)]

    def category(self) -> Category | None:
        return Expression.parse(self.name).category if self.is_expression else None

    def is_offset(self) -> bool:
        return self.is_expression and Expression.parse(self.name).is_offset

    def read(
        self, sample: Sample, fitted: tuple[State, ...] | None = None
    ) -> tuple[Column, tuple[State, ...]]:
        column, states = (
            evaluate(self.name, sample, fitted)
            if self.is_expression
            else (sample.columns[self.name], ())
        )
        if column.values.dtype.kind == "f":
            require_finite(str(self), column.values, sample.rows)
        return column, states


class Factor(NamedTuple):
    source: FactorSource
    #: The reference first. None for numbers.
    levels: tuple[Any, ...] | None = None
    states: tuple[State, ...] = ()

    @classmethod
    def learn(cls, source: FactorSource, sample: Sample) -> "Factor":
        column, states = source.read(sample)
        if column.kind is ValueKind.NUMBERS and source.category() is None:
            return cls(source, None, states)
        return cls(source, _levels(source, column), states)

    def block(self, sample: Sample, all_levels: bool) -> ColumnGroup:
        """This factor's columns. A category has one fewer than levels, unless `all_levels`."""
        values = self.source.read(sample, self.states)[0].values
        name = self.source.name
        if self.levels is None:
            if values.ndim == 1:
                return ColumnGroup.dense([name], values[:, None].astype(np.float64, copy=False))
            return ColumnGroup.dense([f"{name}[{k + 1}]" for k in range(values.shape[1])], values)
        codes = self._codes(values, sample.rows)[:, None]
        names = [f"{name}[{level}]" for level in self.levels]
        if all_levels:
            return ColumnGroup(names, np.ones(codes.shape), codes)
        if len(names) == 1:
            return ColumnGroup.dense([], np.empty((len(codes), 0)))
        contrast = (self.source.category() or Category()).contrast
        if contrast == "treatment":
            return ColumnGroup(names[1:], (codes > 0).astype(np.float64), np.maximum(codes - 1, 0))
        names, coding = self._contrast(contrast, list(self.levels))
        return ColumnGroup.dense(names, coding[codes[:, 0]])

    def _codes(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        import pandas as pd

        # Python's equality, unlike pandas', matches True with 1.
        codes, found = pd.factorize(values)
        known = {level: code for code, level in enumerate(self.levels or ())}
        for code, value in enumerate(found.tolist()):
            if value not in known:
                listed = ", ".join(map(repr, list(known)[:10])) + ", ..." * (len(known) > 10)
                raise ValueError(
                    f"{self.source} has the unseen category {value!r} at "
                    f"{words().row(rows[np.argmax(codes == code)], explained=True)}; "
                    f"the model knows {listed}."
                )
        return np.array([known[value] for value in found.tolist()], dtype=np.intp)[codes]

    def _contrast(self, contrast: str, levels: list[Any]) -> tuple[list[str], np.ndarray]:
        from formulaic.transforms import ContrastsRegistry

        if len(levels) > MAX_CONTRAST_LEVELS[contrast]:
            raise ValueError(
                f"{self.source} has {len(levels):,} levels, but the limit for {contrast} "
                f"contrasts is {MAX_CONTRAST_LEVELS[contrast]:,}."
            )
        contrasts = getattr(ContrastsRegistry, contrast)()
        coding = contrasts.get_coding_matrix(levels)
        pattern = contrasts.get_factor_format(levels)
        names = [pattern.format(name=self.source.name, field=field) for field in coding.columns]
        return names, coding.to_numpy(dtype=np.float64)


def _levels(source: FactorSource, column: Column) -> tuple[Hashable, ...]:
    if column.values.ndim > 1:
        raise ValueError(f"{source} gives several columns, so it cannot be a category.")
    category = source.category()
    if category and category.levels:
        column = column._replace(declared=tuple(category.levels))
    levels, rows = column.levels(), len(column.values)
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"{source} has {len(levels):,} levels, more than the limit of {MAX_LEVELS:,}; "
            "leave it out, or group its values."
        )
    is_declared = category is not None or column.declared is not None
    if not is_declared and rows >= IDENTIFIER_ROWS and len(levels) > IDENTIFIER_SHARE * rows:
        raise ValueError(
            f"{source} looks like an identifier, with {len(levels):,} distinct values in {rows:,} "
            f"rows; leave it out, or {words().make_category} if it is a category."
        )
    if category is None or category.reference is None:
        return levels
    if category.reference not in levels:
        raise ValueError(f"{source} has no level {category.reference!r} to use as its reference.")
    return tuple(sorted(levels, key=lambda level: level != category.reference))
