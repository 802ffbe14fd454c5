"""The last step for every format: naming the columns, and leaving out those that hold no data."""

import collections
import dataclasses
import unicodedata
from collections.abc import Sequence

import polars as pl

from jaxreg.reading.options import Options
from jaxreg.reading.table import Table, default_name

# What pandas calls an index that had no name.
UNNAMED = "", "Unnamed: 0", "__index_level_0__"


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def named(table: Table, header: Sequence[str] | None, options: Options) -> Table:
    """`header` has an entry for each column of the table, or is None."""
    columns, notes = [], table.notes
    for column, name in zip(table.frame, header or [""] * table.frame.width, strict=True):
        # Without a header, columns go by their places, so an empty one must keep its own.
        if header and not name and column.null_count() == len(column):
            continue
        if header and name in UNNAMED and numbers_the_rows(column):
            notes += ("the unnamed row numbers are left out",)
        else:
            columns.append((column, tidy(name)))
    names = [name or default_name(number) for number, (_, name) in enumerate(columns, 1)]
    if options.names and len(options.names) != len(names):
        raise ValueError(
            f"--names has {len(options.names)} names, but {table.source} has {len(names)} columns."
        )
    names = list(options.names) or names
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise ValueError(
                f"{table.source} has {count} columns named {name!r}; rename them, or pass --names."
            )
    frame = pl.DataFrame({name: column for name, (column, _) in zip(names, columns, strict=True)})
    has_names = bool(header or options.names)
    return dataclasses.replace(table, frame=frame, has_names=has_names, notes=notes)


def numbers_the_rows(column: pl.Series) -> bool:
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    numbers = column.cast(pl.String).cast(pl.Float64, strict=False)
    are_counts = not numbers.null_count() and (numbers.floor().abs() == numbers).all()
    return are_counts and numbers.n_unique() == len(numbers)
