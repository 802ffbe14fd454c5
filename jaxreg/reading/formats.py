"""`read_table`: any supported file, told apart by its content and not its name."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from jaxreg.reading import delimited, libsvm, limits
from jaxreg.reading.naming import named
from jaxreg.reading.options import Options
from jaxreg.reading.sources import CHUNK_BYTES, Source
from jaxreg.reading.table import Table
from jaxreg.reading.workbooks import read_xlsx

_TOTAL = r"(?i)^(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?$"


def read_table(path: Path, options: Options) -> Table:
    if path.is_dir():
        return _read_parquet(Source(str(path), path.absolute()), options)
    source = Source.of(path)
    head = source.head()
    readers = {b"PAR1\x15": _read_parquet, b"PK\x03\x04": read_xlsx, b"\x93NUMPY": _read_npy}
    read = next((readers[start] for start in readers if head.startswith(start)), _read_text)
    table = read(source, options)
    _require_no_totals(table)
    return table


def _read_text(source: Source, options: Options) -> Table:
    if source.size > CHUNK_BYTES and not options.encoding and not libsvm.is_libsvm(source.head()):
        table = delimited.read_in_bulk(source, options)
        if table is not None:
            return table
    text, encoding = source.decoded(options.encoding)
    if libsvm.is_libsvm(text) and not options.separator:
        return libsvm.read_libsvm(text, source)
    table = delimited.read_by_rows(text, source.name, options)
    if encoding.startswith("utf") or options.encoding:
        return table
    return table.noting(f"the --encoding is {encoding}")


def _read_parquet(source: Source, options: Options) -> Table:
    with source.read_as("Parquet"):
        scans = (pl.scan_parquet(p, glob=False, hive_partitioning=False) for p in source.parts())
        scan = pl.concat(scans, how="diagonal_relaxed")
        rows = scan.select(pl.len()).collect().item()
        limits.require_shape(rows, len(scan.collect_schema()), source.name)
        frame = scan.collect()
    return _typed_table(source, frame, frame.columns, options)


def _read_npy(source: Source, options: Options) -> Table:
    with source.open() as file, source.read_as("a table of numbers"):
        array = np.load(file, allow_pickle=False)
        if array.ndim not in (1, 2) or array.dtype.kind not in "biufUV":
            raise ValueError(f"it holds {array.dtype} in the shape {array.shape}")
        limits.require_shape(len(array), array[:1].size, source.name)
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        frame = pl.from_numpy(native, orient="row" if array.ndim == 2 else None)
    return _typed_table(source, frame, array.dtype.names, options)


def _typed_table(
    source: Source, frame: pl.DataFrame, header: Sequence[str] | None, options: Options
) -> Table:
    lines = np.arange(1, frame.height + 1)
    return named(Table(source.name, frame, lines, "row", decimal=options.decimal), header, options)


def _require_no_totals(table: Table) -> None:
    """A spreadsheet's last row of sums would pass for one more row of data."""
    for column in table.frame.select(pl.col(pl.String)) if table.frame.height > 2 else ():
        if column.tail(1).str.contains(_TOTAL).any() and (column == column[-1]).sum() == 1:
            fault = f"{column[-1]!r} seems to mark a row of totals; remove it, or rename the label"
            raise table.error_at(len(column) - 1, column.name, fault)
