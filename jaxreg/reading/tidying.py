"""Rewriting text that polars would misread: aligning spaces, stray quotes, uneven rows."""

import re
from collections.abc import Iterator

import numpy as np

from jaxreg.reading import limits
from jaxreg.reading.outline import Row
from jaxreg.reading.sources import RawFile

#: No text holds this character, so cells need no quotes around them.
SEPARATOR = "\0"
_has_open_quote = re.compile(f'(?:^|{SEPARATOR}) *+"').search


def plain_rows(text: str, separator: str, first_line: int) -> Iterator[tuple[int, str]]:
    """Each row that holds anything, with its line. In a cell, a line break becomes a return."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    is_spaced = separator == " "
    marks, padding = (" \t", "") if is_spaced else (re.escape(separator), " *+")
    quoted = rf'(?<![^{marks}\n]){padding}"([^"]*+(?:""[^"]*+)*+)"{padding}(?![^{marks}\n])'
    parts = re.split(quoted, text) if '"' in text else [text]
    parts[::2] = (
        re.sub("[ \t]+", SEPARATOR, part) if is_spaced else part.replace(separator, SEPARATOR)
        for part in parts[::2]
    )
    # Tabs, stripped later, keep an empty cell's place, and show that its quotes were closed.
    parts[1::2] = (
        "\t" + cell.replace('""', '"').replace("\n", "\r") + "\t" for cell in parts[1::2]
    )
    for row in "".join(parts).split("\n"):
        if row.replace(SEPARATOR, "").strip():
            yield first_line, row.strip(SEPARATOR) if is_spaced else row
        first_line += 1 + row.count("\r")


def tidied(file: RawFile, first_line: int, separator: str, width: int) -> tuple[bytes, np.ndarray]:
    """`plain_rows` of just `width` cells, below an empty line, and their lines in the file."""
    rows, lines = [b""], []  # or polars would take a first cell such as x^2 for compressed data
    for line, row in plain_rows(file.text(first_line - 1), separator, first_line):
        if '"' in row and _has_open_quote(row):
            raise ValueError(f"{file.name}, line {line}: a quotation mark is stray.")
        if row.count(SEPARATOR) != width - 1:
            row = SEPARATOR.join(Row.of(line, row.split(SEPARATOR)).fitted(width, file.name))
        rows.append(row.encode())
        lines.append(line)
    limits.require_shape(len(lines), width, file.name)
    return b"\n".join([*rows, b""]), np.array(lines)
