"""Excel workbooks. A sheet's cells become text, and are then read as a text file's are."""

import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from jaxreg.reading import limits
from jaxreg.reading.damage import read_as
from jaxreg.reading.naming import named
from jaxreg.reading.options import Options
from jaxreg.reading.outline import Row, find_outline, sampled
from jaxreg.reading.sources import RawFile
from jaxreg.reading.table import Table, find_name, listed


def read_xlsx(source: RawFile, options: Options) -> Table:
    import openpyxl  # slow to import

    # openpyxl warns of styles and extensions that it skips, which hold no data.
    quietly = warnings.catch_warnings(action="ignore")
    with source.open() as file, read_as("xlsx", source.name), quietly:
        expanded = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        limits.require_expansion(source.size, expanded, source.name)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheet = _chosen_sheet(book, source.name, options)
        rows = _rows(sheet, options)
        sample = sampled(rows, source.name)
        length = max((len(row.cells) for row in sample), default=0)
        outline = find_outline([_padded(row, length) for row in sample], source.name, options)
        body = [*outline.body, *rows]
    limits.require_shape(len(body), outline.width, source.name)
    cells = [_padded(row, outline.width).fitted(outline.width, source.name) for row in body]
    schema = dict.fromkeys(map(str, range(outline.width)), pl.String)
    frame = pl.DataFrame(cells, schema, orient="row").select(pl.all().replace("", None))
    lines = np.array([row.line for row in body])
    notes = (f"the sheet is {sheet.title!r} (see --sheet)",) * (len(book.worksheets) > 1)
    table = Table(source.name, frame, lines, "row", True, options.decimal, notes + outline.notes)
    return named(table, outline.header, options)


def _chosen_sheet(book: Any, source: str, options: Options) -> Any:
    """By default the first that is visible and has several rows of several cells."""
    titles = [sheet.title for sheet in book.worksheets]
    if options.sheet:
        title = find_name(options.sheet, titles)
        if title is None:
            raise ValueError(f"{source} has no sheet {options.sheet!r}; it has {listed(titles)}.")
        return book[title]
    for sheet in book.worksheets:
        wide = [row for row in sampled(_rows(sheet, options), source) if row.extent > 1]
        if sheet.sheet_state == "visible" and len(wide) > 1:
            return sheet
    return book.worksheets[0]


def _rows(sheet: Any, options: Options) -> Iterator[Row]:
    sheet.reset_dimensions()  # programs often record them wrongly
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        row = Row(line, [_spelled(value, options.decimal or ".") for value in values])
        if row.extent and line > options.skip_lines:
            yield Row(line, row.cells[: row.extent])


def _padded(row: Row, length: int) -> Row:
    return Row(row.line, row.cells + [""] * (length - len(row.cells)))


def _spelled(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return "" if value is None else str(value).strip()
