"""What goes with each row besides its features: the target, weights and the like."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxreg.frames.columns import Column, ValueKind
from jaxreg.frames.factors import FactorSource
from jaxreg.frames.rows import Sample
from jaxreg.frames.tables import Frame, is_frame


def is_label(value: Any, table: Frame) -> bool:
    """Whether `value` names a column, as opposed to holding the values."""
    return np.isscalar(value) or (isinstance(value, tuple) and value in table.labels)


def given_column(name: str, value: Any, table: Frame) -> Column:
    """The column that `value` names, or else its own entries, matched to the rows by position."""
    if is_label(value, table):
        table.require([value], f"named by {name}")
        return table.column(value)
    if is_frame(value):
        own = Frame(value)
        parts = [own.column(label) for label in own.labels]
        column = parts[0] if len(parts) == 1 else _stacked(parts)
    else:
        column = Column.of(value)
    rows, shape = table.rows, column.values.shape
    if shape[:1] != (rows,) or len(shape) > 2:
        raise ValueError(
            f"{name} must have one value for each of the {rows} rows of X, but has shape {shape}."
        )
    return column._replace(values=column.values[:, 0]) if shape[1:] == (1,) else column


def target_parts(y: Any) -> dict[str, Any]:
    """y, or each value of a dict, under the name that errors give it."""
    if isinstance(y, Mapping):
        return {f"y[{key!r}]": value for key, value in y.items()}
    return {} if y is None else {"y": y}


def joined_target(y: Mapping[Any, Any], parts: Mapping[str, Any]) -> Any:
    """The dict `y`, with the values that `parts` has under the names of `target_parts`."""
    return {key: parts[name] for key, name in zip(y, target_parts(y), strict=True)}


def computed_target(sources: Sequence[FactorSource], sample: Sample) -> Column:
    parts = [source.read(sample)[0] for source in sources]
    if len(parts) == 1:
        category = sources[0].category()
        if category is None or not category.levels:
            return parts[0]
        column = parts[0]._replace(declared=tuple(category.levels), is_ordered=True)
        if unlisted := set(column.values.tolist()) - set(category.levels):
            raise ValueError(f"{sources[0]} does not list the level {min(unlisted)!r}.")
        return column
    for source, part in zip(sources, parts, strict=True):
        if part.kind is not ValueKind.NUMBERS:
            raise ValueError(f"{source} must hold numbers to be one of several targets.")
    return _stacked(parts)


def target_name(sources: Sequence[FactorSource], y: Any, table: Frame) -> str | None:
    if sources:
        return " + ".join(str(source.name) for source in sources)
    if is_label(y, table):
        return str(y)
    if isinstance(y, Mapping):
        return ", ".join(map(str, y))
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def _stacked(parts: Sequence[Column]) -> Column:
    return Column(np.column_stack([part.values for part in parts]))
