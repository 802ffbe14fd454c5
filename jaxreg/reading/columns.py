"""What a column holds, and its cells as numbers or as labels, with null for a missing value."""

import enum
from collections.abc import Sequence

import polars as pl

from jaxreg.reading import cells
from jaxreg.reading.table import Table, listed

#: Text is no category if it has more distinct values than this, in under twice as many rows.
_FEW_LEVELS = 20


class Content(enum.StrEnum):
    NUMBERS = "numbers"
    CATEGORIES = "categories"
    DATES = "dates or times"
    IDENTIFIERS = "identifiers or free text"
    NESTED = "lists or bytes"
    EMPTY = "no values"

    @property
    def is_usable(self) -> bool:
        return self in (Content.NUMBERS, Content.CATEGORIES)


def kind_of(table: Table, name: str) -> Content:
    column = table.frame[name]
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return Content.NESTED
    if column.dtype.is_temporal():
        return Content.DATES
    if column.null_count() == len(column):
        return Content.EMPTY
    if column.dtype in (pl.Categorical, pl.Enum, pl.Boolean):
        return Content.CATEGORIES
    if column.dtype.is_numeric() or _are_plain_numbers(column):
        return Content.NUMBERS
    texts = _without(_texts(column), cells.MISSING).drop_nulls()
    if texts.is_empty():
        return Content.EMPTY
    if _mostly(texts, cells.DATE):
        return Content.DATES
    values = _without(texts, cells.MISSING_NUMBER).drop_nulls()
    if _mostly(values, cells.QUANTITY) and not _are_bands(values):
        return Content.NUMBERS
    levels = texts.n_unique()
    is_unique = levels == len(column) > 3 or levels > max(_FEW_LEVELS, len(column) / 2)
    return Content.IDENTIFIERS if is_unique else Content.CATEGORIES


def are_numbers(table: Table, name: str) -> bool:
    """Whether every cell is a number, or missing."""
    if kind_of(table, name) is not Content.NUMBERS:
        return False
    column = table.frame[name]
    if column.dtype.is_numeric() or _are_plain_numbers(column):
        return True
    texts = _without(_texts(column), cells.MISSING_NUMBER).drop_nulls()
    return _matches(texts, cells.NUMBER).all()


def numbers(table: Table, name: str, advice: str = "") -> pl.Series:
    """Any cell that is neither a finite number nor missing is an error, which gives `advice`."""
    column = table.frame[name]
    if column.dtype.is_numeric() or (table.decimal != "," and _are_plain_numbers(column)):
        values = column.cast(pl.Float64)
        if values.is_finite().all():
            return values
        values = values.fill_nan(None)
        wrong = values.is_infinite()
    else:
        texts = _without(_texts(column), cells.MISSING_NUMBER)
        values = _parsed(texts, table.decimal)
        wrong = texts.is_not_null() & ~values.is_finite().fill_null(False)
    if not wrong.any():
        return values
    row = wrong.arg_true()[0]
    cell = str(column[row])
    if table.decimal is None and cells.is_number(cell) and "," in cell:
        raise table.error_at(row, name, cells.in_doubt(cell))
    mark = f" with {table.decimal!r} as the --decimal mark" if cells.is_number(cell) else ""
    fault = f"{cell[:40]!r} is not a finite number{mark}; correct it{advice}"
    raise table.error_at(row, name, fault)


def labels(table: Table, name: str, as_typed: bool = False) -> pl.Series:
    """An Enum. Unless `as_typed`, the spellings of one label take the commonest.

    A category that came with an order keeps that and its labels. Any other is sorted.
    """
    column = table.frame[name]
    if isinstance(column.dtype, pl.Enum):
        declared = _texts(column.dtype.categories).drop_nulls().unique(maintain_order=True)
        return _texts(column).cast(pl.Enum(declared))
    texts = _texts(column)
    if not as_typed or kind_of(table, name) is Content.NUMBERS:
        texts = _without(texts, cells.MISSING)
    counts = texts.alias("label").drop_nulls().value_counts()
    spellings = counts.sort("count", "label", descending=True)["label"]
    if not as_typed:
        commonest = {cells.folded(label): label for label in reversed(spellings.to_list())}
        texts = texts.replace({label: commonest[cells.folded(label)] for label in spellings})
    levels = texts.drop_nulls().unique()
    values = levels.cast(pl.Float64, strict=False)
    order = pl.DataFrame({"value": values, "lower": levels.str.to_lowercase(), "level": levels})
    return texts.cast(pl.Enum(order.sort(order.columns)["level"]))


def known_labels(
    table: Table, name: str, levels: Sequence[str], lack: str = "the model has not seen"
) -> pl.Series:
    """The cells as the `levels` that they stand for. `lack` begins the error for any other."""
    texts = _texts(table.frame[name])
    exact, alike = set(levels), {cells.folded(level): level for level in levels}
    meanings: dict[str, str | None] = {}
    for text in texts.drop_nulls().unique(maintain_order=True):
        meanings[text] = text if text in exact else alike.get(cells.folded(text))
        if meanings[text] is None and not cells.is_missing(text):
            fault = f"{lack} {text[:40]!r}; it knows {listed(levels)}"
            raise table.error_at((texts == text).arg_true()[0], name, fault)
    return texts.replace(meanings)


def group_numbers(table: Table, name: str, as_typed: bool = False) -> pl.Series:
    """From 0, for each identifier, date or the like. Unless `as_typed`, NA is a missing value."""
    column = table.frame[name]
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        column = _texts(column)
        if not as_typed:  # 7.0 is 7, but as floats two long identifiers could be one
            column = _without(column, cells.MISSING).str.replace(r"^(-?[0-9]+)\.0+$", "$1")
    return column.to_physical().rank("dense").cast(pl.Int64) - 1


def _texts(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        raise ValueError(f"Column {column.name!r} holds {Content.NESTED}, which cannot be used.")
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().str.normalize("NFC").replace("", None)


def _are_plain_numbers(column: pl.Series) -> bool:
    is_text = column.dtype == pl.String
    return is_text and column.cast(pl.Float64, strict=False).null_count() == column.null_count()


def _without(texts: pl.Series, pattern: str) -> pl.Series:
    return texts.set(_matches(texts, pattern), None)


def _are_bands(texts: pl.Series) -> bool:
    """Such as <25, 25-29 and >35; but not a few limits of detection among measurements."""
    levels = texts.unique()
    bands = int(_matches(levels, cells.BAND).sum())
    return bands >= max(2, len(levels) / 2)


def _matches(texts: pl.Series, pattern: str) -> pl.Series:
    return texts.str.contains(f"^(?:{pattern})$").fill_null(False)


def _mostly(texts: pl.Series, pattern: str) -> bool:
    """Half the cells, or most of the distinct ones: one word may fill many gaps among numbers."""
    matching = texts.filter(_matches(texts, pattern))
    return 2 * len(matching) >= len(texts) > 0 or 2 * matching.n_unique() > texts.n_unique()


def _parsed(texts: pl.Series, decimal: str | None) -> pl.Series:
    """Null where a cell is not surely a number."""
    truth = texts.str.to_lowercase().replace_strict({"false": 0.0, "true": 1.0}, default=None)
    if truth.null_count() == texts.null_count():
        return truth.cast(pl.Float64)
    mark = decimal or "."
    other = cells.other_mark(mark)
    valid = _matches(texts, cells.number_pattern(mark))
    has_mark, has_other = (texts.str.contains(m, literal=True) for m in (mark, other))
    # Among 2.5 and 3.75, a lone 1,234 may be a slip of the hand.
    if decimal is None or (has_mark.any() and not (has_mark & has_other).any()):
        valid &= ~(_matches(texts, cells.EITHER_WAY) & has_other)
    plain = texts.str.replace_many(
        {**dict.fromkeys(cells.GROUPING + other, ""), mark: ".", "−": "-"}
    )
    return plain.set(~valid.fill_null(False), None).cast(pl.Float64, strict=False)
