"""From a table to the columns that a model uses: the target, the features, weights and so on."""

import dataclasses
import functools
import importlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from jaxreg.cli.arguments import ColumnOptions, FileOptions, RowOptions, split_labels, split_names
from jaxreg.cli.console import counted
from jaxreg.cli.terms import Roles
from jaxreg.reading import columns
from jaxreg.reading.columns import Content
from jaxreg.reading.formats import read_table
from jaxreg.reading.options import Options
from jaxreg.reading.table import Table, listed

#: Past this, text is a category only if the user says so.
MAX_FOUND_LEVELS = 1000


@dataclasses.dataclass(frozen=True)
class Dataset:
    #: Numbers are Float64 and categories are Enum. No value is missing.
    table: Table
    terms: Roles
    #: The columns that cannot be features, and what they hold.
    left_out: dict[str, Content]
    dropped: int
    #: Each row's cluster, numbered.
    clusters: np.ndarray | None
    #: The option or file that gave the target's labels their order, if any did.
    ordered_by: Literal["option", "file"] | None
    #: The features, if they stay in their file.
    streamed: Any = None

    @property
    def target(self) -> pl.Series:
        return self.table.frame[self.terms.target]

    @property
    def categories(self) -> list[str]:
        schema, terms = self.table.frame.schema, self.terms
        return [n for n in terms.features if schema.get(n) == pl.Enum or n in terms.grouping]

    def amount(self, name: str | None) -> np.ndarray | None:
        return self.table.frame[name].to_numpy() if name else None

    def where(self, kept: np.ndarray) -> "Dataset":
        clusters = None if self.clusters is None else self.clusters[kept]
        return dataclasses.replace(self, table=self.table.where(kept), clusters=clusters)

    def describe(self) -> str:
        table, categories = self.table, self.categories
        dropped = f", after dropping {self.dropped:,} with a missing value" * bool(self.dropped)
        numbers = [name for name in self.terms.features if name not in categories]
        if table.sparse is not None:
            numbers = [f"{counted(table.sparse.shape[1], 'column')} of LIBSVM"]
        levels = [f"{name} ({table.frame[name].n_unique():,} levels)" for name in categories]
        parts = {
            "Target": self.terms.target,
            **{role.title(): name for role, name in vars(self.terms.per_row).items()},
            "Offsets": listed(source.name for source in self.terms.offsets),
            "Numbers": listed(numbers),
            "Categories": listed(levels),
            "Left out": listed(f"{name} ({kind})" for name, kind in self.left_out.items()),
        }
        lines = [f"{title}: {text}" for title, text in parts.items() if text]
        return "\n".join([f"{describe_rows(table)}{dropped}.", *lines, *describe_notes(table)])


def describe_rows(table: Table) -> str:
    return f"Read {table.source}: {counted(table.frame.height, 'row')}"


def describe_notes(table: Table) -> list[str]:
    notes = ["there is no header"] * (not table.has_names) + list(table.notes)
    return [f"Note: {'; '.join(notes)}."] if notes else []


def read_file(file: Path, given: FileOptions, **known: Any) -> Table:
    names = split_names([given.names] if given.names else None)
    import_jax = functools.partial(importlib.import_module, "jaxreg.regression.fit")
    settings: dict[str, Any] = vars(given) | known | {"names": names}
    return read_table(file, Options(**settings, meanwhile=import_jax))


def read_dataset(
    file: Path,
    reading: FileOptions,
    given: ColumnOptions,
    per_row: RowOptions,
    formula: str | None = None,
) -> Dataset:
    as_text = [*split_names(given.category), *filter(None, [per_row.clusters])]
    table = read_file(file, reading, as_text=as_text)
    if table.sparse is not None and (formula or given.ignore or per_row != RowOptions()):
        raise ValueError(
            "A LIBSVM file has no named columns for --formula, --ignore, --weights, --offset or "
            "--clusters."
        )
    ignored = table.find_all(given.ignore, "--ignore")
    terms = Roles.of(table, given.target, formula, per_row, ignored)
    return typed_dataset(table, terms, given, None if given.drop_missing else "--drop-missing")


def typed_dataset(table: Table, terms: Roles, given: ColumnOptions, remedy: str | None) -> Dataset:
    """With a `remedy`, a missing value is an error that suggests it."""
    declared = table.find_all(given.category, "--category")
    ordered_by: Literal["option", "file"] | None = None
    if given.order is not None:
        table, ordered_by = _in_order(table, terms, given.order), "option"
    elif table.frame.schema.get(terms.target) == pl.Enum:
        ordered_by = "file"
    kinds = {name: _kind(table, name, terms, declared) for name in terms.columns(table)}
    left_out = {name: kind for name, kind in kinds.items() if not kind.is_usable}
    terms = terms.without(left_out, table)
    typed = [_typed(table, name, kinds[name], name in declared) for name in terms.columns(table)]
    name = terms.per_row.clusters
    clusters = [columns.group_numbers(table, name, name in declared)] if name else []
    complete = _complete_rows(table, [*typed, *clusters], remedy)
    table = _noting_spellings(table, typed).with_frame(pl.DataFrame(typed))
    table = terms.with_target(table.where(complete))
    numbers = clusters[0].filter(complete).to_numpy() if clusters else None
    return Dataset(table, terms, left_out, int(np.sum(~complete)), numbers, ordered_by)


def _in_order(table: Table, terms: Roles, order: str) -> Table:
    if terms.source.is_expression:
        raise ValueError("--order is for a target that is a column, not an expression.")
    levels = split_labels("--order", order)
    labels = columns.known_labels(table, terms.target, levels, "--order does not list")
    return table.with_frame(table.frame.with_columns(labels.cast(pl.Enum(levels))))


def _kind(table: Table, name: str, terms: Roles, declared: list[str]) -> Content:
    if name in terms.amounts:
        return Content.NUMBERS
    # C() says that a column is a category. Numbers stay numbers, by which it may name a level.
    if name in declared or (name in terms.grouping and not columns.are_numbers(table, name)):
        return Content.CATEGORIES
    return columns.kind_of(table, name)


def _complete_rows(table: Table, typed: list[pl.Series], remedy: str | None) -> np.ndarray:
    complete = np.ones(table.frame.height, bool)
    for column in filter(pl.Series.null_count, typed):
        complete &= table.with_frame(column.to_frame()).complete_rows(remedy)
    if not complete.any():
        gappiest = max(typed, key=pl.Series.null_count).name
        raise ValueError(f"Every row of {table.source} lacks a value; try --ignore {gappiest!r}.")
    return complete


def _typed(table: Table, name: str, kind: Content, is_declared: bool) -> pl.Series:
    if kind is Content.NUMBERS:
        return columns.numbers(table, name, ", or pass the column to --category or --ignore")
    labels = columns.labels(table, name, as_typed=is_declared)
    if not is_declared and labels.n_unique() > MAX_FOUND_LEVELS:
        raise ValueError(
            f"{table.source}: column {name!r} has more than {MAX_FOUND_LEVELS:,} distinct labels; "
            "pass it to --ignore, or to --category if each should have a coefficient."
        )
    return labels


def _noting_spellings(table: Table, typed: list[pl.Series]) -> Table:
    merged = [
        column.name
        for column in typed
        if column.dtype == pl.Enum
        and table.frame[column.name].filter(column.is_not_null()).n_unique()
        > column.drop_nulls().n_unique()
    ]
    note = "labels that differ only in case, spacing, width or a last point are one"
    return table.noting(f"{note} in {listed(merged)} (see --category)") if merged else table
