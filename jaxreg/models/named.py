"""Columns that go by name, in a frame or in a streamed file."""

from collections.abc import Hashable
from typing import Any

from narwhals.dependencies import is_pandas_dataframe

from jaxreg.frames.columns import Column
from jaxreg.frames.tables import Frame, is_frame
from jaxreg.matrices.features import as_file


def named_columns(X: Any) -> Any:
    """What to keep of X to read its columns later: no copy, and None if they lack names."""
    if is_pandas_dataframe(X):
        return X.copy(deep=False)  # which stays in order if the user sorts X in place
    return X if is_frame(X) or as_file(X) else None


def labels_of(X: Any) -> tuple[Hashable, ...]:
    """A stream has all the columns of its file, whichever were chosen as features."""
    if as_file(X):
        return X.source.names
    return Frame(X).labels if is_frame(X) else ()


def column_of(X: Any, argument: str, label: Hashable) -> Column:
    if label not in (labels := labels_of(X)):
        lack = "has no such column" if labels else "is not a data frame or a file"
        raise ValueError(f"{argument} names the column {label!r}, but X {lack}.")
    if as_file(X):
        return Column.of(X.source.column(X.place_of(label)))
    return Frame(X).column(label)
