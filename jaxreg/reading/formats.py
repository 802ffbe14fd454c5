"""`read_table`: any supported file, told apart by its content and not its name."""

import dataclasses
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
_TOTAL = r"(?i)^(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?$"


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
    """A spreadsheet's last row of sums would pass for one more row of data."""
    for column in table.frame.select(pl.col(pl.String)) if table.frame.height > 2 else ():
        if column.tail(1).str.contains(_TOTAL).any() and (column == column[-1]).sum() == 1:
            fault = f"{column[-1]!r} seems to mark a row of totals; remove it, or rename the label"
            raise table.error_at(len(column) - 1, column.name, fault)
