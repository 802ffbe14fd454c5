"""Reading a new table as a fitted model expects it: the same columns, of the same kinds."""

import re
from typing import Any, NamedTuple

import polars as pl

from jaxreg.frames.columns import Kind
from jaxreg.reading import columns
from jaxreg.reading.table import Table, default_name, find_name, listed
from jaxreg.regression.fit import Fit


class Expected(NamedTuple):
    names: list[str]
    #: For each column of text, the labels that the model knows; None if it takes any.
    levels: dict[str, Any]
    target: str | None
    #: Whether the columns, as they are, make the model's matrix.
    is_matrix: bool

    @classmethod
    def by(cls, fit: Fit) -> "Expected":
        encoding = fit.encoding
        if encoding is None:
            names = fit.columns or map(default_name, range(1, fit.features + 1))
            return cls(list(map(str, names)), {}, None, is_matrix=True)
        texts = [name for name, kind in encoding.design.kinds.items() if kind is Kind.TEXT]
        known = encoding.levels
        levels = {str(name): known.get(name) for name in texts}
        is_matrix = encoding.names == encoding.inputs
        return cls(list(map(str, encoding.inputs)), levels, encoding.target, is_matrix)

    @property
    def has_names(self) -> bool:
        return not all(re.fullmatch(r"column \d+", name) for name in self.names)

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
        return table.frame.to_numpy() if self.is_matrix and self.names else table.frame

    def _by_place(self, table: Table) -> list[str]:
        places = {default_name(number): name for number, name in enumerate(table.names, 1)}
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
        first = 0 if self.names[:1] == [default_name(0)] else 1
        if table.first_index < first:
            raise ValueError(f"{table.source} counts its columns from 0, but the model from 1.")
        if table.first_index + table.sparse.shape[1] > first + len(self.names):
            table = table.noting("columns past the model's last, which it never saw, count as 0")
        return table.with_indices(first, len(self.names))
