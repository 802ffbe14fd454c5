"""Splitting lines into cells, and finding which character does that."""

import csv
import io
import re
from collections.abc import Iterator

from jaxreg.reading import cells, limits
from jaxreg.reading.layout import Row, sampled, usual_width
from jaxreg.reading.options import Options

# Commas also mark decimals, and spaces also part words, so these two lose a tie.
_PLAIN, _DOUBTFUL = "\t;|", ", "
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
            f"{source}, line {line}: a quotation mark is out of place, or a cell too long ({error})."
        ) from None


def find_separator(text: bytes, source: str, options: Options) -> str:
    """The one that yields most numbers, in rows of equal length."""

    def merit(separator: str) -> tuple[float, ...]:
        rows = sampled(_until_error(text, separator, source, options), source)
        if not rows:
            return (-1,)
        length = usual_width(len(row.cells) for row in rows)
        even = [row for row in rows if len(row.cells) == length]
        others = [cell for row in even for cell in row.cells if not cells.is_number(cell)]
        if separator == " " and 2 * sum(bool(_holds_separator(c)) for c in others) > len(even):
            return (-1,)
        has_header = any(options.is_expected_header(row.cells) for row in rows)
        numbers = length * len(even) - len(others)
        return has_header, numbers, length > 1, len(even), separator in _PLAIN, -len(others)

    return options.separator or max(_PLAIN + _DOUBTFUL, key=merit)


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
        if index < skip_lines:
            yield ""
        elif separator == " ":
            yield line.replace("\t", " ").strip()
        else:
            yield space_after_quote.sub('"', line) if '" ' in line else line
