"""Delimited text. Its first rows show the dialect, and then polars parses it."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from jaxreg.reading import cells, tidying
from jaxreg.reading.naming import named, tidy
from jaxreg.reading.options import Options
from jaxreg.reading.outline import Outline, find_outline
from jaxreg.reading.separators import find_separator, sample_of
from jaxreg.reading.sources import CHUNK_BYTES, RawFile
from jaxreg.reading.table import Table

_is_plain_number = re.compile(r"([+-]?([0-9]*\.)?[0-9]+([eE][+-]?[0-9]+)?)?").fullmatch
# Left in a cell, these show that quotes have joined lines, or that a mark was not taken for one.
_MISREAD = r'["\t\r\n]'
_MOST_MARKED = 200
_TEXTS = pl.col(pl.String)
_STRIPPED = _TEXTS.str.strip_chars().replace("", None)


def read_delimited(file: RawFile, head: str, options: Options) -> Table:
    """`file` is in UTF-8."""
    separator = find_separator(head, file.name, options)
    sample = sample_of(head, separator, file.name, options)
    outline = find_outline(sample, file.name, options, spaced=separator == " ")
    sampled = [(row.line, cell) for row in outline.body for cell in row.cells]
    decimal = options.decimal or _decimal_mark(sampled, separator, file.name)
    is_open = decimal is None and separator == ";"
    # A small table can afford to keep its cells as they were typed.
    is_large = file.size > CHUNK_BYTES
    is_plain = is_large and decimal != "," and not is_open
    numbers = _number_columns(outline, options) if is_plain else set()
    # polars knows only separators of one byte, and no line that ends in a return alone.
    may_be_tidy = separator.isascii() and not re.search("\r(?!\n)", head)
    with ThreadPoolExecutor(1) as pool:
        parsing = pool.submit(_body, file, outline, separator, numbers, may_be_tidy)
        if is_large:
            options.meanwhile()
    frame, lines = parsing.result()
    if is_open:
        decimal = _decimal_mark(_first_marked(frame, lines), separator, file.name)
    notes = outline.notes + ("the decimal mark is a comma",) * (decimal == ",")
    table = Table(file.name, frame, lines, decimal=decimal, notes=notes)
    return named(table, outline.header, options)


def _decimal_mark(found: list[tuple[int, str]], separator: str, source: str) -> str | None:
    """`found` has cells, with their lines."""
    decimal = cells.decimal_mark(cell for _, cell in found)
    # Semicolons come from lands where a point may group thousands, and commas from where it cannot.
    for line, cell in found if (separator, decimal) in ((";", None), (",", ",")) else ():
        if cells.is_either_way(cell) and not (decimal and decimal in cell):
            raise ValueError(f"{source}, line {line}: {cells.in_doubt(cell)}.")
    return decimal


def _first_marked(frame: pl.DataFrame, lines: np.ndarray) -> list[tuple[int, str]]:
    """Each column's first numbers that have a point or a comma."""
    is_marked = _TEXTS.str.contains("[.,]") & _TEXTS.str.contains(f"^{cells.NUMBER}$")
    return [
        (lines[row], frame[row, marks.name])
        for marks in frame.select(is_marked)
        for row in marks.arg_true().head(_MOST_MARKED)
    ]


def _number_columns(outline: Outline, options: Options) -> set[int]:
    as_text = {name.casefold() for name in options.as_text}
    names = [tidy(name).casefold() for name in outline.header or ()]
    # Columns that go by their places are known only after `named`.
    if as_text and (options.names or not as_text <= set(names)):
        return set()
    columns = enumerate(zip(*(row.cells[: outline.width] for row in outline.body), strict=False))
    plain = {index for index, column in columns if all(map(_is_plain_number, column))}
    return plain - {index for index, name in enumerate(names) if name in as_text}


def _body(
    file: RawFile, outline: Outline, separator: str, numbers: set[int], may_be_tidy: bool
) -> tuple[pl.DataFrame, np.ndarray]:
    """The rows of data, and the line of each. A tidy file is parsed where it lies."""
    first, width = outline.body[0], outline.width
    if may_be_tidy:
        with contextlib.suppress(pl.exceptions.PolarsError, OSError):
            length = max(len(first.cells), width)
            frame = _parsed(file.content, length, numbers, first.line - 1, separator, '"')
            if not any(text.str.contains(_MISREAD).any() for text in frame.select(_TEXTS)):
                frame = frame.with_columns(_STRIPPED)
                filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
                counts = frame.count().row(0)
                # polars pads a short row, and takes a second space for an empty cell.
                fewest = min(counts[0 if separator == " " else width - 1 : width])
                if fewest == filled.sum() and not any(counts[width:]):
                    rows = frame if filled.all() else frame.filter(filled)
                    return rows[:, :width], first.line + np.flatnonzero(filled)
    text, lines = tidying.tidied(file, first.line, separator, width)
    frame = _parsed(text, width, numbers, 1, tidying.SEPARATOR, None)
    return frame.with_columns(_STRIPPED.str.replace_all("\r", "\n")), lines


def _parsed(
    text: Path | bytes, width: int, numbers: set[int], skip: int, separator: str, quote: str | None
) -> pl.DataFrame:
    schema = {str(j): pl.Float64 if j in numbers else pl.String for j in range(width)}
    dialect: dict[str, Any] = {"skip_lines": skip, "separator": separator, "quote_char": quote}
    try:
        return pl.read_csv(text, has_header=False, schema=schema, glob=False, **dialect)
    except pl.exceptions.ComputeError:
        if not numbers:
            raise
    # As text, a column with a stray word or an NA far down still parses.
    return _parsed(text, width, set(), skip, separator, quote)
