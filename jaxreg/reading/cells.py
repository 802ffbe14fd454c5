"""How numbers, dates and missing values are spelled. The patterns suit both `re` and polars."""

import re
from collections.abc import Iterable

#: In a column of labels these too mean that the value is missing.
MISSING = frozenset(["", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan"])
MISSING |= {"null", r"\n"}
#: But these are fair labels, as in none, mild and severe.
MISSING_NUMBER = MISSING | {"none", "missing"}

#: What may stand between groups of three digits, besides the other decimal mark.
GROUPING = " '’\u00a0\u202f"
#: 1,234 is a thousand and more in London, and a little over one in Paris.
EITHER_WAY = r"[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def other_mark(decimal: str) -> str:
    return "." if decimal == "," else ","


def number_pattern(decimal: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{other_mark(decimal)}{GROUPING}][0-9]{{3}})+"
    fraction = r"\.[0-9]*" if decimal == "." else ",[0-9]+"
    return rf"[+\-−]?(?:(?:{whole})(?:{fraction})?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


NUMBER = f"(?:{number_pattern('.')}|{number_pattern(',')})"
_SIGNS = "[$€£¥₹%]"
#: A number, or what was surely meant as one: $5, (5), 5%, <5, 5.2 kg.
QUANTITY = (
    rf"[-(<>]?(?:{_SIGNS}\s?)?{NUMBER}\s?{_SIGNS}?\)?"
    r"|-?[0-9]+[.,][0-9][0-9.,]*\s?[a-zA-Z°µ/²³]{1,5}|(?i:[+-]?inf(?:inity)?)"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"[0-9]{1,2}:[0-9]{2}.{0,20}"
DATE = (
    r"(?i:(?:[a-z]{3,9},? )?(?:[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[12][0-9]{3}[-/][01][0-9]"
    rf"|[0-9]{{1,2}}(?:st|nd|rd|th|\.)?[- ]{_MONTH}(?:,?[- ][0-9]{{2,4}})?"
    rf"|{_MONTH}[- ](?:[0-9]{{1,2}}(?:st|nd|rd|th)?,? )?[0-9]{{2,4}})(?:,?[ T]{_TIME})?|{_TIME})"
)

is_number = re.compile(NUMBER).fullmatch
is_value = re.compile(f"{QUANTITY}|{DATE}").fullmatch
is_either_way = re.compile(EITHER_WAY).fullmatch
is_number_with = {mark: re.compile(number_pattern(mark)).fullmatch for mark in ".,"}


def is_word(cell: str) -> bool:
    return not is_value(cell) and cell.lower() not in MISSING_NUMBER


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells call for. None if each reads with either."""
    lead = sum(
        bool(is_number_with["."](cell)) - bool(is_number_with[","](cell))
        for cell in cells
        if not cell.endswith(".")  # an ordinal, as in "1.", is written so everywhere
    )
    return None if lead == 0 else "." if lead > 0 else ","


def in_doubt(cell: str) -> str:
    return f"the mark in {cell!r} may part decimals or thousands; settle it with --decimal"
