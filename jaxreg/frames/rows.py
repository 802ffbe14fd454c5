"""Which rows are used: missing values are refused, or dropped on request."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from jaxreg.frames.columns import Column
from jaxreg.wording import words


class Sample(NamedTuple):
    """Columns of numbers or of text, with no missing value."""

    columns: dict[Hashable, Column]
    #: Where each row is in the user's frame, which is how errors name it.
    rows: np.ndarray

    @classmethod
    def of(cls, columns: Mapping[Hashable, Column], kept: np.ndarray) -> "Sample":
        rows = np.flatnonzero(kept)
        typed = {
            label: keep(column, kept).typed(f"Column {label!r}", rows)
            for label, column in columns.items()
        }
        return cls(typed, rows)


def complete_rows(
    count: int, columns: Mapping[Hashable, Column], others: Mapping[str, Column], advice: str | None
) -> np.ndarray:
    """A mask of the rows that lack nothing. With `advice`, any other row is an error."""
    places = [("X", f", column {label!r}", column) for label, column in columns.items()]
    places += [(name, "", column) for name, column in others.items()]
    complete = np.ones(count, dtype=bool)
    for name, place, column in places:
        missing = _in_any_column(column.missing())
        if advice and missing.any():
            raise ValueError(
                f"{name} has a missing value at {words().row(int(missing.argmax()), place, True)}; "
                f"{advice}."
            )
        complete &= ~missing
    return complete


def keep(column: Column, kept: np.ndarray) -> Column:
    return column if kept.all() else column._replace(values=column.values[kept])


def require_finite(name: str, values: np.ndarray, rows: np.ndarray) -> None:
    invalid = _in_any_column(~np.isfinite(values))
    if invalid.any():
        row = invalid.argmax()
        found = "NaN" if np.isnan(values[row]).any() else "infinity"
        raise ValueError(
            f"{name} has {found} at {words().row(rows[row], explained=True)}; "
            "every value must be finite."
        )


def _in_any_column(flags: np.ndarray) -> np.ndarray:
    return flags if flags.ndim == 1 else flags.any(axis=1)
