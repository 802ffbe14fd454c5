"""A table of records as plain text, CSV or LaTeX. Users' names stay text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

Record = dict[str, Any]

_LATEX_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[*"}  # either would be read as an option of `\\`
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
)


class Field(NamedTuple):
    key: str
    title: str
    #: A format for numbers; None for text.
    form: str | None = None

    def show(self, record: Record) -> str:
        value = record[self.key]
        if self.form is None:
            return str(value)
        return self.form.format(value) if math.isfinite(value) else "-"


def as_text(fields: list[Field], records: list[Record]) -> str:
    def aligned(field: Field) -> list[str]:
        cells = [field.title, *map(field.show, records)]
        justify = str.ljust if field.form is None else str.rjust
        return [justify(cell, max(map(len, cells))) for cell in cells]

    return "\n".join("  ".join(row) for row in zip(*map(aligned, fields), strict=True))


def as_latex(fields: list[Field], records: list[Record]) -> str:
    """A `tabular` that needs no package."""

    def cell(field: Field, record: Record) -> str:
        if field.form is None:
            return field.show(record).translate(_LATEX_ESCAPES)
        return re.sub(r"(\S+)e([+-]\d+)", _as_power, field.show(record))

    titles = [field.title.translate(_LATEX_ESCAPES) for field in fields]
    head, *body = (
        " & ".join(row) + r" \\"
        for row in [titles, *([cell(f, r) for f in fields] for r in records)]
    )
    alignments = "".join("l" if field.form is None else "r" for field in fields)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _as_power(number: re.Match[str]) -> str:
    return rf"${number[1]} \times 10^{{{int(number[2])}}}$" if float(number[1]) else "0"


def as_csv(records: Iterable[Record]) -> str:
    def inert(cell: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    writer = csv.writer(text)
    for number, record in enumerate(records):
        if not number:
            writer.writerow(map(inert, record))
        writer.writerow(map(inert, record.values()))
    return text.getvalue()
