"""Delimited text. polars parses a large, regular file in bulk; the csv module takes the rest."""

import contextlib
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxreg.reading import cells
from jaxreg.reading.grids import gathered
from jaxreg.reading.layout import Layout, Row, find_layout, sampled
from jaxreg.reading.naming import named, tidy
from jaxreg.reading.options import Options
from jaxreg.reading.separators import find_separator, split
from jaxreg.reading.sources import CHUNK_BYTES, Source
from jaxreg.reading.table import Table

_is_plain_number = re.compile(r"([+-]?([0-9]*\.)?[0-9]+([eE][+-]?[0-9]+)?)?").fullmatch


class Dialect(NamedTuple):
    """What the first rows show."""

    separator: str
    decimal: str | None
    layout: Layout

    @classmethod
    def of(cls, text: bytes, source: str, options: Options) -> tuple["Dialect", Iterator[Row]]:
        """Also returns the rows after the sample."""
        separator = find_separator(text, source, options)
        rows = split(text, separator, source, options.skip_lines)
        layout = find_layout(sampled(rows, source), source, options, spaced=separator == " ")
        found = [(row.line, cell) for row in layout.body for cell in row.cells]
        decimal = options.decimal or cells.decimal_mark(cell for _, cell in found)
        # Semicolons come from lands where a point may group thousands.
        for line, cell in found if decimal is None and separator == ";" else ():
            if cells.is_either_way(cell):
                raise ValueError(f"{source}, line {line}: {cells.in_doubt(cell)}.")
        return cls(separator, decimal, layout), rows

    def table(self, source: str, frame: pl.DataFrame, lines: np.ndarray, options: Options) -> Table:
        notes = self.layout.notes + ("the decimal mark is a comma",) * (self.decimal == ",")
        table = Table(source, frame, lines, decimal=self.decimal, notes=notes)
        return named(table, self.layout.header, options)


def read_by_rows(text: bytes, source: str, options: Options) -> Table:
    dialect, rest = Dialect.of(text, source, options)
    return dialect.table(source, *gathered(rest, dialect.layout, source), options)


def read_in_bulk(source: Source, options: Options) -> Table | None:
    """None wherever the result might differ from that of `read_by_rows`."""
    try:
        dialect, _ = Dialect.of(source.head().rpartition(b"\n")[0], source.name, options)
    except ValueError:
        return None
    first, width = dialect.layout.body[0], dialect.layout.width
    with ThreadPoolExecutor(1) as pool:
        parsing = pool.submit(_parsed, source, dialect, _number_columns(dialect, options))
        options.meanwhile()
    frame = parsing.result()
    if frame is None or not _has_a_row_for_each_line(frame, source, first.line):
        return None
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    lines = np.arange(first.line, first.line + frame.height)
    if frame[:, width - 1].null_count():
        filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        frame, lines = frame.filter(filled), lines[filled]
    # polars pads a short row, and takes a second space for an empty cell.
    gaps = frame.null_count().row(0)
    is_ragged = any(gaps[0 if dialect.separator == " " else width - 1 : width])
    if is_ragged or any(count < frame.height for count in gaps[width:]):
        return None
    return dialect.table(source.name, frame[:, :width], lines, options)


def _number_columns(dialect: Dialect, options: Options) -> set[int]:
    header, width, body, _ = dialect.layout
    as_text = {name.casefold() for name in options.as_text}
    names = [tidy(name).casefold() for name in header or ()]
    # Columns that go by their places are known only after `named`.
    if dialect.decimal == "," or (as_text and (options.names or not as_text <= set(names))):
        return set()
    columns = zip(range(width), zip(*(row.cells for row in body), strict=False), strict=False)
    plain = {index for index, column in columns if all(map(_is_plain_number, column))}
    return plain - {index for index, name in enumerate(names) if name in as_text}


def _parsed(source: Source, dialect: Dialect, numbers: set[int]) -> pl.DataFrame | None:
    first = dialect.layout.body[0]
    length = max(len(first.cells), dialect.layout.width)
    if not dialect.separator.isascii():
        return None
    # As text, a column with a stray word or an NA far down still parses.
    for typed in (numbers, set()) if numbers else (numbers,):
        with contextlib.suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                source.content,
                has_header=False,
                separator=dialect.separator,
                skip_lines=first.line - 1,
                schema={str(j): pl.Float64 if j in typed else pl.String for j in range(length)},
                glob=False,
            )
    return None


def _has_a_row_for_each_line(frame: pl.DataFrame, source: Source, first_line: int) -> bool:
    """Quotation marks, which only text can hide, may join lines or be left in a cell."""
    texts = frame.select(pl.col(pl.String))
    if not texts.width:
        return True
    if any(column.str.contains(r'^\s+"|\r').any() for column in texts):
        return False
    with source.open() as file:
        breaks = 0
        for chunk in iter(lambda: file.read(CHUNK_BYTES), b""):
            breaks += chunk.count(b"\n")
    return breaks + (not chunk.endswith(b"\n")) == first_line - 1 + frame.height
