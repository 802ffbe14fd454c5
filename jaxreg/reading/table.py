"""A table as it was read, which remembers where in its file each row came from."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import polars as pl

_LISTED = 12


@dataclasses.dataclass(frozen=True)
class Table:
    source: str
    #: Float64 where the reader could tell, and otherwise the cells as text.
    frame: pl.DataFrame
    #: Each row's place in the file, counted from 1 in `unit`s.
    lines: np.ndarray
    unit: str = "line"
    has_names: bool = True
    #: None if no cell shows which mark it is.
    decimal: str | None = None
    #: What the reader decided, for the user to check.
    notes: tuple[str, ...] = ()
    #: A LIBSVM file's features, and its index for their first. `frame` then holds the labels.
    sparse: Any = None
    first_index: int = 1
    #: How many columns, at the end, come from folders' names such as `year=2020`.
    keys: int = 0

    def __post_init__(self) -> None:
        if not self.frame.height:
            raise ValueError(f"{self.source} holds no rows of data.")

    @property
    def names(self) -> list[str]:
        return self.frame.columns

    @property
    def key_names(self) -> list[str]:
        return self.names[self.frame.width - self.keys :]

    def find(self, name: str, option: str) -> str:
        found = find_name(name, self.names)
        if found is None:
            raise self.lacks(name, option)
        return found

    def find_all(self, given: Iterable[str] | None, option: str) -> list[str]:
        """Each entry is a name, or several with commas between."""
        lists = ([text] if text in self.names else text.split(",") for text in given or ())
        return list(dict.fromkeys(self.find(name, option) for names in lists for name in names))

    def lacks(self, name: str, option: str) -> ValueError:
        return ValueError(
            f"{self.source} has no column {name!r} ({option}); it has {listed(self.names)}."
        )

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def error_at(self, row: int, name: str, fault: str) -> ValueError:
        column = repr(name) if self.has_names else name.removeprefix("column ")
        return ValueError(f"{self.source}, {self.place(row)}, column {column}: {fault}.")

    def with_frame(self, frame: pl.DataFrame) -> "Table":
        return dataclasses.replace(self, frame=frame)

    def noting(self, note: str) -> "Table":
        return dataclasses.replace(self, notes=(*self.notes, note))

    def sparse_names(self) -> tuple[str, ...]:
        return tuple(default_name(self.first_index + j) for j in range(self.sparse.shape[1]))

    def with_indices(self, first: int, count: int) -> "Table":
        """The sparse features as `count` columns, from the index `first`."""
        X = self.sparse.copy()
        shift = self.first_index - first
        X.resize(X.shape[0], X.shape[1] + shift)
        X.indices += shift
        X.resize(X.shape[0], count)
        return dataclasses.replace(self, sparse=X, first_index=first)

    def where(self, kept: np.ndarray) -> "Table":
        if kept.all():
            return self
        sparse = None if self.sparse is None else self.sparse[kept]
        frame, lines = self.frame.filter(kept), self.lines[kept]
        return dataclasses.replace(self, frame=frame, lines=lines, sparse=sparse)

    def complete_rows(self, remedy: str | None) -> np.ndarray:
        """A mask of the rows that lack nothing. With a `remedy`, any other row is an error."""
        complete = np.ones(self.frame.height, bool)
        for column in self.frame:
            if column.null_count():
                complete &= column.is_not_null().to_numpy()
                if remedy:
                    fault = f"the value is missing; fill it in, or pass {remedy}"
                    raise self.error_at(int(complete.argmin()), column.name, fault)
        return complete


def default_name(number: int) -> str:
    return f"column {number}"


def find_name(name: str, names: Collection[str], by_number: bool = True) -> str | None:
    """The column that a user means: as typed, in another letter case, or by its number."""
    if name in names:
        return name
    name = name.strip().casefold()
    alike = [other for other in names if other.casefold() == name]
    if len(alike) == 1:
        return alike[0]
    is_number = by_number and name.isdecimal() and 0 < int(name) <= len(names)
    return list(names)[int(name) - 1] if is_number else None


def listed(names: Iterable[Any]) -> str:
    texts = list(map(str, names))
    more = f" and {len(texts) - _LISTED:,} more" if len(texts) > _LISTED else ""
    return ", ".join(text[:60] for text in texts[:_LISTED]) + more
