"""Reading a new table as a fitted model expects it: the same columns, of the same kinds."""

import re
from typing import Any, NamedTuple

import polars as pl

from jaxreg.frames.columns import ValueKind
from jaxreg.reading import columns
from jaxreg.reading.table import Table, default_name, find_name, listed
from jaxreg.regression.fit import Fit

_is_place = re.compile(r"column \d+").fullmatch


class Expected(NamedTuple):
    #: The columns that the model's matrix is made from.
    inputs: list[str]
    #: For each column of text, the labels that the model knows; None if it takes any.
    levels: dict[str, Any]
    target: str | None
    #: Whether the inputs, as they are, make the model's matrix.
    is_matrix: bool
    #: The columns that the offset is made from.
    offset_inputs: list[str]

    @classmethod
    def by(cls, fit: Fit, offset: str | float | None) -> "Expected":
        """`offset` is a column or a number that takes the place of the model's."""
        encoding = fit.encoding
        own = encoding.offset_inputs if encoding and offset is None else ()
        offsets = [offset] if isinstance(offset, str) else list(map(str, own))
        if encoding is None:
            names = fit.columns or map(default_name, range(1, fit.features + 1))
            return cls(list(map(str, names)), {}, None, True, offsets)
        texts = [name for name, kind in encoding.design.kinds.items() if kind is ValueKind.TEXT]
        known, inputs = encoding.levels, encoding.matrix_inputs
        levels = {str(name): known.get(name) for name in texts}
        is_matrix = encoding.names == inputs
        return cls(list(map(str, inputs)), levels, encoding.target, is_matrix, offsets)

    @property
    def names(self) -> list[str]:
        """All the columns that are needed. Those that go by their places are in order."""
        names = list(dict.fromkeys([*self.inputs, *self.offset_inputs]))
        return sorted(names, key=lambda n: (len(n), n)) if all(map(_is_place, names)) else names

    @property
    def has_names(self) -> bool:
        return not all(map(_is_place, self.names))

    def matched(self, table: Table) -> Table:
        """The table with just the model's columns, in its order and under its names."""
        if table.sparse is not None:
            return self._matched_sparse(table)
        goes_by_name = self.has_names or set(self.names) <= set(table.names)
        found = self._by_name(table) if table.has_names and goes_by_name else self._by_place(table)
        if self.has_names != table.has_names and self.names:
            table = table.noting(f"{listed(found)} are taken as {listed(self.names)}")
        pairs = zip(found, self.names, strict=True)
        typed = {name: self._typed(table, own, name) for own, name in pairs}
        return table.with_frame(
            pl.DataFrame(typed) if typed else pl.DataFrame({"line": table.lines})
        )

    def features(self, table: Table) -> Any:
        if table.sparse is not None:
            return table.sparse
        return (
            table.frame[self.inputs].to_numpy() if self.is_matrix and self.inputs else table.frame
        )

    def _by_place(self, table: Table) -> list[str]:
        places = {default_name(number): name for number, name in enumerate(table.names, 1)}
        if self.has_names and self.offset_inputs:
            raise ValueError(
                f"No names in {table.source} match {listed(self.names)}, so the offset cannot be "
                "told from the features; say which is which with --names."
            )
        if len(places) == len(self.names):
            return table.names
        # Without its target, a file's later columns would shift; so the target must be in place.
        *others, last = places
        ends_in_target = self.target in (last, None) and set(self.names) <= set(others)
        if ends_in_target or {*self.names, self.target} == set(places):
            return [places[name] for name in self.names]
        raise ValueError(
            f"{table.source} has {len(places)} columns, but the model uses {len(self.names)} "
            f"({listed(self.names)}), and no names match them; say which is which with --names."
        )

    def _by_name(self, table: Table) -> list[str]:
        own = dict.fromkeys(table.names)
        found = {name: find_name(name, own, by_number=False) for name in self.names}
        absent = [name for name in self.names if found[name] is None]
        if absent and not set(absent) & set(self.inputs):
            raise ValueError(
                f"{table.source} lacks {listed(absent)}, for the offset; add it, name another "
                "column with --offset, or pass --offset 0 to predict rates."
            )
        if absent:
            raise ValueError(
                f"{table.source} lacks {listed(absent)}, which the model uses; it has "
                f"{listed(table.names)}."
            )
        return list(filter(None, found.values()))

    def _typed(self, table: Table, own: str, name: str) -> pl.Series:
        if name not in self.levels:
            return columns.numbers(table, own, ", as the model took this column as numbers")
        if self.levels[name] is None:
            return columns.labels(table, own)
        return columns.known_labels(table, own, self.levels[name])

    def _matched_sparse(self, table: Table) -> Table:
        if not self.is_matrix:
            raise ValueError("The model has categories or a formula, which LIBSVM cannot hold.")
        if self.offset_inputs:
            raise ValueError("LIBSVM has no column for the offset; pass a number to --offset.")
        first = 0 if self.names[:1] == [default_name(0)] else 1
        if table.first_index < first:
            raise ValueError(f"{table.source} counts its columns from 0, but the model from 1.")
        if table.first_index + table.sparse.shape[1] > first + len(self.names):
            table = table.noting("columns past the model's last, which it never saw, count as 0")
        return table.with_indices(first, len(self.names))
