"""One column of any library as a NumPy array, and what kind of values it holds."""

import contextlib
import datetime
import enum
import numbers
from decimal import Decimal
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow

from jaxreg.wording import words

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_BOOLEANS = (bool, np.bool_)
_NUMBERS = (numbers.Real, Decimal, *_BOOLEANS)


class ValueKind(enum.StrEnum):
    NUMBERS = "numbers"
    TEXT = "text"
    NUMBERED_CATEGORIES = "numbered categories"


class Column(NamedTuple):
    values: np.ndarray
    #: The declared levels of a categorical type: empty if it has no order, None for other types.
    declared: tuple[Any, ...] | None = None
    #: Whether the type says that those levels rise. pandas lists even unordered ones.
    is_ordered: bool = False

    @classmethod
    def of(cls, source: Any) -> "Column":
        """Read a series, an array or a list."""
        source = _as_series(source)
        series = nw.from_native(source, series_only=True, pass_through=True)
        if not isinstance(series, nw.Series):
            return cls(_from_array(source))
        if series.implementation.is_pandas() and source.dtype == "category":
            return _from_pandas_categorical(source)
        if series.dtype in (nw.Int128, nw.UInt128):  # which NumPy lacks
            return cls(_objects(series))
        if series.dtype in (nw.Categorical, nw.Enum):
            order = _declared_order(series)
            return cls(_objects(series), order, is_ordered=bool(order))
        # NumPy would turn integers with gaps into floats, and nested values into a matrix.
        is_altered = series.dtype.is_nested() or (series.dtype.is_integer() and series.null_count())
        return cls(_objects(series) if is_altered else np.asarray(source))

    @property
    def kind(self) -> ValueKind:
        if is_text(self.values):
            return ValueKind.TEXT
        return ValueKind.NUMBERS if self.declared is None else ValueKind.NUMBERED_CATEGORIES

    def missing(self) -> np.ndarray:
        if self.values.dtype.kind in "biuf":
            return np.isnan(self.values)
        import pandas as pd

        return pd.isna(self.values)

    def narrowed(self) -> np.ndarray:
        """The values, with Python objects that are all numbers as an array of numbers."""
        if self.values.dtype == object:
            types = set(map(type, self.values.flat))
            for wanted, dtype in (_BOOLEANS, bool), (numbers.Integral, int), (_NUMBERS, float):
                if types and all(issubclass(found, wanted) for found in types):
                    with contextlib.suppress(OverflowError):
                        return self.values.astype(dtype)
        return self.values

    def typed(self, name: str, rows: np.ndarray) -> "Column":
        """This column as numbers or as text, or else an error. It must have no missing value."""
        values = self.narrowed()
        if values.dtype.kind not in "biufUT":
            _require_text(name, values, rows)
        return self._replace(values=values)

    def levels(self) -> tuple[Any, ...]:
        """The values that occur, in the declared order, else sorted."""
        import pandas as pd

        found = set(pd.unique(self.values).tolist())
        return tuple(level for level in self.declared or sorted(found) if level in found)


def is_text(values: Any) -> bool:
    return np.asarray(values).dtype.kind in "OUT"


def _as_series(source: Any) -> Any:
    """Categories in the containers that narwhals does not read, moved to those that it does."""
    pandas, arrow = get_pandas(), get_pyarrow()
    if pandas and isinstance(source, pandas.Categorical | pandas.CategoricalIndex):
        return pandas.Series(source)
    stored = getattr(getattr(source, "dtype", None), "pyarrow_dtype", None)
    if stored is not None and arrow.types.is_dictionary(stored):
        source = arrow.array(source)
    is_bare = arrow and isinstance(source, arrow.DictionaryArray)
    return arrow.chunked_array([source]) if is_bare else source


def _from_array(source: Any) -> np.ndarray:
    if np.ma.is_masked(source):
        return np.where(source.mask, np.array(None), source.data)
    values = np.asarray(source)
    # NumPy would spell the NaN in a list of labels as the label "nan".
    is_list_of_text = isinstance(source, list | tuple) and is_text(values)
    return np.array(source, dtype=object) if is_list_of_text else values


def _from_pandas_categorical(series: Any) -> Column:
    if series.cat.categories.inferred_type not in ("string", "integer", "floating", "boolean"):
        series = series.cat.rename_categories(str)  # such as the intervals of pd.cut
    # Numbers stay out of Python objects unless some are missing.
    labels = np.asarray(series.cat.categories)
    labels = np.append(labels.astype(object), np.nan) if series.hasnans else labels
    values = labels[series.cat.codes.to_numpy()]  # the rows share one object for each label
    return Column(values, tuple(series.cat.categories.tolist()), bool(series.cat.ordered))


def _declared_order(series: nw.Series[Any]) -> tuple[Any, ...]:
    if isinstance(series.dtype, nw.Enum):
        return series.dtype.categories
    if series.implementation.is_pyarrow() and nw.is_ordered_categorical(series):
        return tuple(series.to_native().combine_chunks().dictionary.to_pylist())
    return ()


def _objects(series: nw.Series[Any]) -> np.ndarray:
    if isinstance(series.dtype, nw.Enum) and series.implementation.is_polars():
        labels = np.array([*series.dtype.categories, None], dtype=object)
        return labels[series.to_native().to_physical().cast(int).fill_null(-1).to_numpy()]
    return np.fromiter(series.to_list(), dtype=object)


def _require_text(name: str, values: np.ndarray, rows: np.ndarray) -> None:
    types = set(map(type, values.flat))
    if all(issubclass(found, str) for found in types):
        return
    if any(issubclass(found, _TIMES) for found in types):
        raise ValueError(
            f"{name} holds dates or times; leave it out, or turn it into numbers (days since a "
            "start) or categories (the month)."
        )
    texts, reals = (
        np.array([isinstance(value, kind) for value in values.flat]) for kind in (str, _NUMBERS)
    )
    # The odd cell is neither a number nor text, or else is of the rarer kind.
    neither = ~(texts | reals)
    cell = np.argmax(neither if neither.any() else min(texts, reals, key=np.count_nonzero))
    row = rows[np.unravel_index(cell, values.shape)[0]]
    raise ValueError(
        f"{name} must hold only numbers or only text, but {words().row(row, explained=True)} has "
        f"{values.flat[cell]!r}."
    )
