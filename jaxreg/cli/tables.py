"""Reading a delimited text file: where its table starts, and what its cells mean."""

import collections
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np

MAX_FILE_BYTES = 2**30

_SEPARATORS = "\t;,| "
_SAMPLED_ROWS = 200
_NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# 1,234 is a thousand and more in London, and a little over one in Paris.
_MAYBE_THOUSANDS = re.compile(r"[+\-−]?[1-9]\d{0,2},\d{3}")
_MISSING = {"", "?", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none"}


class Row(NamedTuple):
    line: int
    cells: list[str]
    #: How many empty cells followed the last of `cells`.
    blanks: int = 0


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    rows: list[Row]
    decimal: str

    def is_numeric(self, column: int) -> bool:
        return any(_NUMBER.fullmatch(row.cells[column]) for row in self.rows)

    def texts(self, column: int) -> list[str]:
        for row in self.rows:
            if row.cells[column].lower() in _MISSING:
                raise self._bad_cell(row, column)
        return [row.cells[column] for row in self.rows]

    def numbers(self, column: int) -> np.ndarray:
        other_mark = "." if self.decimal == "," else ","
        values = np.empty(len(self.rows))
        for index, row in enumerate(self.rows):
            cell = row.cells[column]
            if other_mark in cell or not _NUMBER.fullmatch(cell):
                raise self._bad_cell(row, column)
            values[index] = float(cell.replace(",", ".").replace("−", "-"))
        if not np.isfinite(values).all():
            raise self._bad_cell(self.rows[np.argmin(np.isfinite(values))], column)
        return values

    def _bad_cell(self, row: Row, column: int) -> ValueError:
        cell = row.cells[column]
        if cell.lower() in _MISSING:
            fault = f"the value is missing ({cell!r}); fill it in or remove the row"
        else:
            fault = (
                f"{cell[:40]!r} is not a finite number with {self.decimal!r} as its decimal mark"
            )
        name = self.names[column]
        place = name if name == _default_name(column) else f"column {name!r}"
        return ValueError(f"{self.path}, line {row.line}, {place}: {fault}.")


def read_table(path: Path, header: bool | None = None, decimal: str | None = None) -> Table:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB.")
    decoded = charset_normalizer.from_bytes(path.read_bytes()).best()
    if decoded is None:
        raise ValueError(f"{path} is not a text file; save the table as CSV.")
    text = str(decoded)
    try:
        separator = max(_SEPARATORS, key=lambda mark: _numbers_found(text, mark))
        rows = list(_split(text, separator))
    except csv.Error as error:
        raise ValueError(f"{path} is not a delimited table: {error}.") from None
    names, rows = _find_table(path, rows, header)
    return Table(path, names, rows, _decimal_mark(path, rows, decimal))


def _split(text: str, separator: str) -> Iterator[Row]:
    """The rows that hold anything, without the empty cells at their ends."""
    if separator == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(reader.line_num, cells, len(raw) - len(cells))


def _numbers_found(text: str, separator: str) -> int:
    rows = itertools.islice(_split(text[: 10**6], separator), _SAMPLED_ROWS)
    return sum(_count_numbers(row.cells) for row in rows)


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _find_table(path: Path, rows: list[Row], header: bool | None) -> tuple[list[str], list[Row]]:
    widths = collections.Counter(len(row.cells) for row in rows if _count_numbers(row.cells[:20]))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    if width < 2:
        raise ValueError(f"{path} holds no table of numbers with at least two columns.")

    def is_data(cells: list[str]) -> bool:
        """A damaged first row must count, so that it is reported and not skipped as a title."""
        numbers = _count_numbers(cells)
        return (
            numbers == len(cells) > 1
            or numbers >= max(width / 2, 1)
            or (numbers > 0 and len(cells) == width)
        )

    first = next(index for index, row in enumerate(rows) if is_data(row.cells))
    if (
        header is None
        and first == 0
        and width > 2
        and rows[0].cells == list(map(str, range(width)))
    ):
        raise ValueError(
            f"{path}, line {rows[0].line}: 0, 1, 2, … may be column names or data; "
            "pass --header or --no-header."
        )
    if header and not (first and len(rows[first - 1].cells) == width):
        first += 1
    names = rows[first - 1].cells if first and header is not False else []
    body = rows[first:]
    if not body:
        raise ValueError(f"{path} has a header but no rows of data.")
    if width < len(names) <= width + body[0].blanks:
        raise ValueError(f"{path}: column {names[width]!r} has no values.")
    for row in body:
        if len(row.cells) != width:
            raise ValueError(
                f"{path}, line {row.line}: the row has {len(row.cells)} of the table's {width} "
                "values; a value is missing or stray."
            )
    return _without_row_numbers(names, body, width)


def _without_row_numbers(
    names: list[str], body: list[Row], width: int
) -> tuple[list[str], list[Row]]:
    """Drop the unnamed column of row numbers that pandas and R write, and name every column."""
    unnamed_first = len(names) == width and not names[0]
    counts_rows = all(row.cells[0] == str(number) for number, row in enumerate(body, 1))
    if width > 2 and (unnamed_first or (counts_rows and len(names) == width - 1)):
        width -= 1
        names, body = names[-width:], [Row(row.line, row.cells[1:]) for row in body]
    if len(names) != width:
        names = [""] * width
    return [name or _default_name(column) for column, name in enumerate(names)], body


def _default_name(column: int) -> str:
    return f"column {column + 1}"


def _decimal_mark(path: Path, rows: list[Row], given: str | None) -> str:
    if given not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {given!r}.")
    if given:
        return given
    ambiguous = None
    for row in rows:
        for cell in row.cells:
            if "." in cell and _NUMBER.fullmatch(cell):
                return "."
            if "," in cell and _NUMBER.fullmatch(cell):
                if not _MAYBE_THOUSANDS.fullmatch(cell):
                    return ","
                ambiguous = ambiguous or f"line {row.line}: the comma in {cell!r}"
    if ambiguous:
        raise ValueError(
            f"{path}, {ambiguous} may mark decimals or thousands; pass --decimal , or save the "
            "file without thousands separators."
        )
    return "."
