"""Finding which character separates the cells."""

import io
import itertools
import re
from typing import NamedTuple

from jaxreg.reading import cells, tidying
from jaxreg.reading.options import Options
from jaxreg.reading.outline import Row, sampled, usual_width

# Commas also mark decimals, and spaces also part words, so these two lose a tie.
_PLAIN, _DOUBTFUL = "\t;|", ", "
_is_remark = re.compile(r"#[\w ]{1,40}: ").match  # such as "# Source: census"
_holds_separator = re.compile("[,;|]").search


def sample_of(head: str, separator: str, source: str, options: Options) -> list[Row]:
    lines, skipped = io.StringIO(head, newline=None).readlines(), options.skip_lines
    while skipped < len(lines) and _is_remark(lines[skipped]):
        skipped += 1
    rows = tidying.plain_rows("".join(lines[skipped:]), separator, skipped + 1)
    return sampled((Row.of(line, row.split(tidying.SEPARATOR)) for line, row in rows), source)


class _Merit(NamedTuple):
    """How well a separator splits the sample. Earlier fields count for more."""

    finds_header: bool = False
    numbers: int = -1
    splits: bool = False
    even_rows: int = 0
    is_plain: bool = False
    minus_texts: int = 0


def find_separator(head: str, source: str, options: Options) -> str:
    """The one that yields most numbers, in rows of equal length."""
    if options.separator:
        return options.separator
    merits = {mark: _merit(head, mark, source, options) for mark in _PLAIN + _DOUBTFUL}
    tabs, spaces = merits["\t"], merits[" "]
    # Splitting at spaces splits at tabs too, and may find more numbers, as in "5 March 2024".
    has_text = -2 * spaces.minus_texts > spaces.even_rows
    if tabs.splits and (tabs.even_rows, has_text) > (spaces.even_rows, False):
        del merits[" "]
    best = max(merits, key=merits.__getitem__)
    if best != "," or len(options.names or ()) > 1 or options.decimal == ".":
        return best
    texts = [" ".join(line.cells) for line in sample_of(head, "\t", source, options)]
    titles = list(itertools.takewhile(cells.is_word, texts))
    marked = [text for text in texts[max(len(titles) - 1, 0) :] if "," in text]
    if not (marked and all(map(cells.is_number, marked))):
        return best
    if options.decimal == ",":
        return "\t"
    # One name over lines such as 7,5 may as well be a title over two columns.
    if titles and not titles[-1].startswith("#"):
        raise ValueError(
            f"{source} may have one column, {titles[-1][:80]!r}, with decimal commas, or two "
            "columns; pass --decimal ',' or --separator ','."
        )
    return best


def _merit(head: str, separator: str, source: str, options: Options) -> _Merit:
    rows = sample_of(head, separator, source, options)
    # A quotation mark is left open where a separator is found within quotes.
    rows = [row for row in rows if not any(cell.startswith('"') for cell in row.cells)]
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
