"""`read_table`: any supported file, told apart by its content and not its name."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from jaxreg.reading import delimited, libsvm, limits
from jaxreg.reading.damage import read_as
from jaxreg.reading.naming import named
from jaxreg.reading.options import Options
from jaxreg.reading.signatures import Format, format_of
from jaxreg.reading.sources import RawFile
from jaxreg.reading.table import Table, listed
from jaxreg.reading.workbooks import read_xlsx

if TYPE_CHECKING:
    from jaxreg.reading.parquet import Parquet

# Some two hundred rows of a usual table; of a very wide one, a few below any titles.
_HEAD_LENGTH, _HEAD_LINES = 2**18, 30
_is_total = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?").fullmatch
# Sums of fewer numbers than this match by chance. Nobody adds totals under a very long table.
_LAST_ROWS, _FEWEST_SUMMED, _MOST_SUMMED_ROWS = 4, 5, 10_000


def read_table(path: Path, options: Options) -> Table:
    source = RawFile.of(path)
    readers = {Format.PARQUET: _read_parquet, Format.XLSX: read_xlsx, Format.NPY: _read_npy}
    table = readers.get(format_of(source.content), _read_text)(source, options)
    _require_no_totals(table)
    return table


def _read_text(source: RawFile, options: Options) -> Table:
    source, encoding = source.in_utf8(options.encoding)
    head = source.text(0, options.skip_lines + _HEAD_LINES, _HEAD_LENGTH)
    longest = max(map(len, head.splitlines()), default=0)
    limits.require_within(limits.MAX_LINE_LENGTH, longest, "characters in a line", source.name)
    if libsvm.is_libsvm(head.encode()) and not options.separator:
        return libsvm.read_libsvm(source.text().encode(), source.name)
    table = delimited.read_delimited(source, head, options)
    if encoding.startswith("utf") or options.encoding:
        return table
    return table.noting(f"the --encoding is {encoding}")


def _read_parquet(source: RawFile, options: Options) -> Table:
    from jaxreg.reading.parquet import Parquet  # slow to import

    parquet = Parquet(source.name, source.content, options.copied)
    names = list(parquet.types)
    limits.require_shape(sum(parquet.sizes), len(names), source.name)
    columns = parquet.read(names).columns
    with read_as("Parquet", source.name):
        frame = pl.DataFrame(dict(zip(names, map(series, columns), strict=True)))
    return with_parquet_notes(_typed_table(source, frame, names, options), parquet)


def series(column: Any) -> pl.Series:
    """An array of NumPy's or Arrow's. Only an ordered category becomes an Enum."""
    if not getattr(getattr(column, "type", None), "ordered", False):
        return pl.Series(column)
    levels = column.chunk(0).dictionary.to_pylist() if column.num_chunks else []
    return pl.Series(column.cast(column.type.value_type)).cast(pl.Enum(levels))


def with_parquet_notes(table: Table, parquet: "Parquet") -> Table:
    """Say where the table's columns differ from those that the Parquet files store."""
    if parquet.index:
        table = table.noting(f"pandas' index ({listed(parquet.index)}) is left out")
    if parquet.keys:
        table = table.noting(f"the folders' names give {listed(parquet.keys)}")
    return dataclasses.replace(table, keys=len(parquet.keys))


def _read_npy(source: RawFile, options: Options) -> Table:
    with source.open() as file, read_as("a table of numbers", source.name):
        array = np.load(file, allow_pickle=False)
        if array.ndim not in (1, 2) or array.dtype.kind not in "biufUV":
            raise ValueError(f"it holds {array.dtype} in the shape {array.shape}")
        limits.require_shape(len(array), array[:1].size, source.name)
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        frame = pl.from_numpy(native, orient="row" if array.ndim == 2 else None)
    return _typed_table(source, frame, array.dtype.names, options)


def _typed_table(
    source: RawFile, frame: pl.DataFrame, header: Sequence[str] | None, options: Options
) -> Table:
    lines = np.arange(1, frame.height + 1)
    return named(Table(source.name, frame, lines, "row", decimal=options.decimal), header, options)


def _require_no_totals(table: Table) -> None:
    """A spreadsheet's row of sums, last but for any footnotes, would pass for more data."""
    height = table.frame.height
    for row in range(max(height - _LAST_ROWS, 2), height):
        for column in table.frame.select(pl.col(pl.String)):
            if _is_total(column[row] or "") and (column == column[row]).sum() == 1:
                fault = f"{column[row]!r} seems to mark a row of totals; remove it, or rename it"
                raise table.error_at(row, column.name, fault)
    if height > _MOST_SUMMED_ROWS:
        return
    plain = pl.col(pl.String).str.replace(table.decimal or ".", ".", literal=True)
    numbers = table.frame.select(plain.cast(pl.Float64, strict=False), pl.selectors.numeric())
    values = numbers.to_numpy().astype(float)
    for row in range(max(height - _LAST_ROWS, _FEWEST_SUMMED), height if values.size else 0):
        above, last = np.nan_to_num(values[:row], posinf=0, neginf=0), values[row]
        is_sum = np.isclose(above.sum(axis=0), last, rtol=1e-6, atol=0) & (last != 0)
        is_sum &= np.count_nonzero(above, axis=0) >= _FEWEST_SUMMED
        if is_sum.sum() >= max(2, np.isfinite(last).sum() / 2):
            fault = "the row holds the totals of those above it; remove it"
            raise table.error_at(row, numbers.columns[is_sum.argmax()], fault)
