"""Where the table starts among a file's first rows, and whether it has a header."""

import collections
import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from jaxreg.reading import cells, limits
from jaxreg.reading.options import Options

_SAMPLED_ROWS, _SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 200, 20_000, 12
_is_count = re.compile("[0-9]{1,18}").fullmatch
_is_year = re.compile(r"(19|20)\d\d").fullmatch


class Row(NamedTuple):
    line: int
    #: With no space around them.
    cells: list[str]

    @classmethod
    def of(cls, line: int, cells: Iterable[str]) -> "Row":
        return cls(line, [cell.strip() for cell in cells])

    @property
    def extent(self) -> int:
        """The number of cells, up to the last that holds anything."""
        blanks = itertools.takewhile(lambda cell: not cell, reversed(self.cells))
        return len(self.cells) - len(list(blanks))

    def fitted(self, width: int, source: str) -> list[str]:
        if len(self.cells) < width or self.extent > width:
            raise ValueError(
                f"{source}, line {self.line}: the row has {self.extent} of the table's {width} "
                "values; a value is missing or stray, or the row is a note to remove."
            )
        return self.cells[:width]


class Outline(NamedTuple):
    header: list[str] | None
    width: int
    #: The sampled rows of data.
    body: list[Row]
    notes: tuple[str, ...]


def sampled(rows: Iterable[Row], source: str) -> list[Row]:
    sample: list[Row] = []
    for row in itertools.islice(rows, _SAMPLED_ROWS):
        limits.require_shape(1, len(row.cells), source)
        sample.append(row)
        if len(sample) >= max(_FEWEST_SAMPLED_ROWS, _SAMPLED_CELLS / len(row.cells)):
            break
    return sample


def usual_width(widths: Iterable[int]) -> int:
    """The width of the rows that hold most cells, so that many short titles do not count."""
    counts = collections.Counter(widths)
    return max(counts, key=lambda width: (counts[width] * width, width))


def find_outline(rows: list[Row], source: str, options: Options, spaced: bool = False) -> Outline:
    """`spaced` says that spaces separate the cells, and so split a title into words."""
    if not rows:
        raise ValueError(f"{source} holds no table.")
    shape = _Shape(rows)
    top = None if options.header is False else shape.header_index(source, options)
    has_header = top is not None or bool(options.header)
    if top is None:
        top = next((index for index, row in enumerate(rows) if shape.spans(row)), 0)
        if options.header is None:
            shape.require_data(top, source, spaced)
    body = rows[top + has_header :]
    if not body:
        raise ValueError(f"{source} has a header but no rows of data.")
    header = _names(rows[top], shape.width) if has_header else None
    width = len(header) if header else min(shape.length, max(row.extent for row in body))
    notes = [f"the text above line {rows[top].line} is skipped"] * (top > 0)
    return Outline(header, width, body, tuple(notes))


def _names(row: Row, width: int) -> list[str]:
    names = row.cells[: max(row.extent, width)]
    if names[0].startswith("# ") or (names[0] == "#" and len(names) > width):  # numpy.savetxt
        names = [*filter(None, [names[0][1:].strip()]), *names[1:]]
    return [""] * (width - len(names) == 1) + names  # R leaves its row names unnamed


class _Shape:
    """What the rows of data look like, judging by the rows that are unlikely to be titles."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        half = len(rows) // 2
        likely = [row for row in rows[:half] if any(map(cells.is_number, row.cells))] + rows[half:]
        self.width = usual_width(row.extent for row in likely)
        self.length = usual_width(len(row.cells) for row in likely)
        whole = [row.cells for row in likely if row.extent >= self.width]
        columns = zip(*whole[len(whole) // 2 :], strict=False)
        #: The columns of numbers or dates, in which a word stands out.
        self.valued = [index for index, column in enumerate(columns) if _holds_values(column)]

    def header_index(self, source: str, options: Options) -> int | None:
        """The last row above the data that could name its columns."""
        found = None
        for index, row in enumerate(self.rows):
            words, values = self._words_and_values(row)
            if options.is_expected_header(row.cells):
                return index
            if not values and self._could_name(index, words, options):
                if found == index - 1:
                    self._require_title(index, words, source)
                found = index
                if not self.valued:
                    break
            elif not words and self.spans(row):
                break
        return found

    def spans(self, row: Row) -> bool:
        """Whether the row is part of the table. A damaged one must count, so as to be reported."""
        filled = [cell for cell in row.cells if cell]
        if len(filled) > 1 and all(map(cells.is_number, filled)):
            return True
        fits = self.width <= len(row.cells) and row.extent <= self.length
        is_title = len(filled) == 1 and row.extent < self.width and cells.is_word(filled[0])
        return fits and not is_title and not row.cells[0].startswith("# ")

    def require_data(self, index: int, source: str, spaced: bool) -> None:
        """Stop if a table that seems to have no header may have one after all."""
        row, above = self.rows[index], self.rows[index - 1]
        if self._words_and_values(row)[0] or self._has_numbers_for_names(index):
            raise ValueError(
                f"{source}, line {row.line}: {', '.join(row.cells[:6])[:80]} may be column names "
                "or data; pass --header or --no-header, or --skip-lines if it is a title."
            )
        is_prose = spaced or above.cells[0].startswith("#") or sum(map(bool, above.cells)) < 2
        if above.line == row.line - 1 and not is_prose:
            raise ValueError(
                f"{source}, line {above.line} has {above.extent} names, but the rows have "
                f"{self.width} values; if it is a title, pass --skip-lines {above.line}."
            )

    def _require_title(self, index: int, words: int, source: str) -> None:
        """Stop if the row above may be the header, and this one data with faulty numbers."""
        row, above = self.rows[index], self.rows[index - 1]
        may_be_data = words == 1 or any(map(cells.is_quantity, row.cells))
        if may_be_data and above.line == row.line - 1 and all(above.cells[: self.width]):
            raise ValueError(
                f"{source}, line {row.line}: {', '.join(row.cells[:6])[:80]} may be names, or "
                f"data to correct; if line {above.line} is a title, pass --skip-lines {above.line}."
            )

    def _words_and_values(self, row: Row) -> tuple[int, int]:
        found = [row.cells[index] for index in self.valued if index < len(row.cells)]
        return sum(map(cells.is_word, found)), sum(bool(cells.is_value(cell)) for cell in found)

    def _could_name(self, index: int, words: int, options: Options) -> bool:
        row, below = self.rows[index], self.rows[index + 1 :]
        names = _names(row, self.width)
        if len(row.cells) < self.width and not _have_row_names(below):
            return False
        if not self.width <= len(names) <= self.length or 2 * sum(map(bool, names)) < self.width:
            return False
        if self.width > 1 and row.extent == 1:
            return False
        recurs = any(
            name and name == cell
            for other in below
            for name, cell in zip(names, other.cells, strict=False)
        )
        # With no numbers to tell by, a header is likelier; but one row alone may be for `predict`.
        is_all_text = not self.valued and bool(below or not options.as_text)
        return words > 1 or ((words == 1 or is_all_text) and not recurs)

    def _has_numbers_for_names(self, index: int) -> bool:
        """Such as pandas' 0, 1, 2; years; or 400, 500, class above two or three labels."""
        row, *below = (row.cells for row in self.rows[index:])
        found = [row[column] for column in self.valued if column < len(row) and row[column]]
        if not below or len(found) < 2 or not all(map(_is_count, found)):
            return False
        numbers = list(map(int, found))
        under = [other[j] for other in below for j in self.valued if j < len(other)]
        if all(map(_is_year, found)) and 2 * len([*filter(_is_year, under)]) < len(under):
            return True
        is_run = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        if is_run and (found[0] == "0" or _is_year(found[0])):
            # Two whole numbers above more of the same are too usual to doubt.
            return len(found) > 2 or not all(other[0].lstrip("-").isdecimal() for other in below)
        return numbers == sorted(set(numbers)) and any(
            cells.is_word(name) and name not in column and len(column) > 4 * len(set(column))
            for name, *column in zip(row, *below, strict=False)
        )


def _holds_values(column: tuple[str, ...]) -> bool:
    values = sum(bool(cells.is_value(cell)) for cell in column)
    return values >= max(sum(map(cells.is_word, column)), 1)


def _have_row_names(rows: list[Row]) -> bool:
    first = [row.cells[0] for row in rows]
    counts = first == [str(number + 1) for number in range(len(first))]
    return counts or (len(set(first)) == len(first) and all(map(cells.is_word, first)))
