"""Splitting lines into cells, and finding which character does that."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from jaxreg.reading import cells, limits
from jaxreg.reading.layout import Row, sampled, usual_width
from jaxreg.reading.options import Options

# Commas also mark decimals, and spaces also part words, so these two lose a tie.
_PLAIN, _DOUBTFUL = "\t;|", ", "
_is_remark = re.compile(r"#[\w ]{1,40}: ").match  # such as "# Source: census"
_holds_separator = re.compile("[,;|]").search


def split(text: bytes, separator: str, source: str, skip_lines: int) -> Iterator[Row]:
    """The rows of UTF-8 `text` that hold anything."""
    lines = _lines(text, separator, source, skip_lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for raw in reader:
            stripped = list(map(str.strip, raw))
            if any(stripped):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a quotation mark is stray, or a cell too long ({error})."
        ) from None


class _Merit(NamedTuple):
    """How well a separator splits the sample. Earlier fields count for more."""

    finds_header: bool = False
    numbers: int = -1
    splits: bool = False
    even_rows: int = 0
    is_plain: bool = False
    minus_texts: int = 0


def find_separator(text: bytes, source: str, options: Options) -> str:
    """The one that yields most numbers, in rows of equal length."""
    if options.separator:
        return options.separator
    merits = {mark: _merit(text, mark, source, options) for mark in _PLAIN + _DOUBTFUL}
    tabs, spaces = merits["\t"], merits[" "]
    # Splitting at spaces splits at tabs too, and may find more numbers, as in "5 March 2024".
    has_text = -2 * spaces.minus_texts > spaces.even_rows
    if tabs.splits and (tabs.even_rows, has_text) > (spaces.even_rows, False):
        del merits[" "]
    return max(merits, key=merits.__getitem__)


def _merit(text: bytes, separator: str, source: str, options: Options) -> _Merit:
    rows = sampled(_until_error(text, separator, source, options), source)
    if not rows:
        return _Merit()
    length = usual_width(len(row.cells) for row in rows)
    even = [row for row in rows if len(row.cells) == length]
    texts = [cell for row in even for cell in row.cells if not cells.is_number(cell)]
    if separator == " " and 2 * sum(bool(_holds_separator(cell)) for cell in texts) > len(even):
        return _Merit()
    return _Merit(
        finds_header=any(options.is_expected_header(row.cells) for row in rows),
        numbers=length * len(even) - len(texts),
        splits=length > 1,
        even_rows=len(even),
        is_plain=separator in _PLAIN,
        minus_texts=-len(texts),
    )


def _until_error(text: bytes, separator: str, source: str, options: Options) -> Iterator[Row]:
    try:
        yield from split(text, separator, source, options.skip_lines)
    except ValueError:
        return


def _lines(text: bytes, separator: str, source: str, skip_lines: int) -> Iterator[str]:
    stream = io.TextIOWrapper(io.BytesIO(text), "utf-8-sig")
    space_after_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
    for index, line in enumerate(iter(lambda: stream.readline(limits.MAX_LINE_LENGTH + 1), "")):
        limits.require_within(limits.MAX_LINE_LENGTH, len(line), "characters in a line", source)
        if index == skip_lines and _is_remark(line):
            skip_lines += 1
        if index < skip_lines:
            yield ""
        elif separator == " ":
            yield line.replace("\t", " ").strip()
        else:
            yield space_after_quote.sub('"', line) if '" ' in line else line
