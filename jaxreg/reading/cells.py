"""How numbers, dates and missing values are spelled. The patterns suit both `re` and polars."""

import re
import unicodedata
from collections.abc import Iterable

#: Such as #DIV/0! and #NAME?, in many languages, and the hashes of a column that was too narrow.
_SPREADSHEET_ERROR = (
    r"#[¡¿]?[a-zà-ÿа-я][a-zà-ÿа-я0-9/_]{1,14}[!?]|#n/[ad]|#nv|#getting_data|err:[0-9]{3}|###+"
)
#: In a column of labels these too mean that the value is missing.
MISSING = rf"(?i:|\?|--?|–|—|\.|na|n/a|n\.a\.|<na>|nan|null|\\n|{_SPREADSHEET_ERROR})"
#: But these are fair labels, as in none, mild and severe.
MISSING_NUMBER = f"{MISSING}|(?i:none|missing)"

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
_AMOUNT = rf"(?:{_SIGNS}\s?)?{NUMBER}\s?{_SIGNS}?"
_QUANTITY = (
    rf"[-(]?{_AMOUNT}\)?|-?[0-9]+[.,][0-9][0-9.,]*\s?[a-zA-Z°µ/²³]{{1,5}}|(?i:[+-]?inf(?:inity)?)"
)
_BOUND = rf"(?:[<>]=?|[≤≥])\s?{_AMOUNT}"
#: A number, or what was surely meant as one: $5, (5), 5%, <5, 5.2 kg.
QUANTITY = f"{_QUANTITY}|{_BOUND}"
_RANGE = rf"{_AMOUNT}k?\s?(?:(?:[-–—]|to)\s?<?{_AMOUNT}|\+|(?:or|and) [a-z]+)"
_WORDED = rf"(?:under|over|below|above|up to|(?:less|more) than) {_AMOUNT}"
#: A label for a range of numbers: <25, 25-29, 30 to 35, 65+, under 5, 10 or more.
BAND = rf"(?i:(?:{_BOUND}|{_RANGE}|{_WORDED})(?:\s?[a-z]{{1,9}})?)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"[0-9]{1,2}:[0-9]{2}.{0,20}"
_DURATION = (
    r"-?[0-9]{1,9}:[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]{1,9})?)?"
    rf"|-?[0-9]{{1,9}}(?: days?,? \+?|\.){_TIME}"
    r"|-?p(?:[0-9]{1,9}d)?t(?:[0-9.]{1,12}[hms]){1,3}"
)
_DAY = "|".join(rf"[0-9]{{1,4}}{mark}[0-9]{{1,2}}{mark}[0-9]{{1,4}}" for mark in ("-", "/", r"\."))
#: A date, a time or a duration.
DATE = (
    rf"(?i:(?:[a-z]{{3,9}},? )?(?:{_DAY}|[12][0-9]{{3}}[-/][01][0-9]"
    rf"|[0-9]{{1,2}}(?:st|nd|rd|th|\.)?[- ]{_MONTH}(?:,?[- ][0-9]{{2,4}})?"
    rf"|{_MONTH}[- ](?:[0-9]{{1,2}}(?:st|nd|rd|th)?,? )?[0-9]{{2,4}})(?:,?[ T]{_TIME})?"
    rf"|{_TIME}|{_DURATION})"
)

is_missing = re.compile(MISSING).fullmatch
_is_missing_number = re.compile(MISSING_NUMBER).fullmatch
is_number = re.compile(NUMBER).fullmatch
# A bound such as <25 is left out, as it may be a label.
is_value = re.compile(f"{_QUANTITY}|{DATE}").fullmatch
is_quantity = re.compile(QUANTITY).fullmatch
is_either_way = re.compile(EITHER_WAY).fullmatch
is_number_with = {mark: re.compile(number_pattern(mark)).fullmatch for mark in ".,"}


def is_word(cell: str) -> bool:
    return not is_value(cell) and not _is_missing_number(cell)


def folded(label: str) -> str:
    """What spellings of one label share: not case, spacing, letters' width or a last point."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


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
