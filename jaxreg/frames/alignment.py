"""Rows go by position, so pandas objects whose labels are in different orders are refused."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from narwhals.dependencies import is_pandas_dataframe, is_pandas_series


class RowLabels(NamedTuple):
    """Stands for rows of which only the index is kept."""

    labels: Any


def require_same_order(arguments: Mapping[str, Any]) -> None:
    """Refuse two arguments that have the same index labels in another order.

    `arguments` maps names to values. Those with no pandas index pass; a dict's are each checked.
    """
    seen: dict[str, Any] = {}
    for name, index in _indexes(arguments):
        for other, known in seen.items():
            if _is_reordered(index, known):
                raise ValueError(
                    f"{name} has the same index labels as {other}, but in another order. Put them "
                    "in one order with .loc or .reindex; or, to match the rows by position, pass "
                    f"{name}.to_numpy()."
                )
        seen[name] = index


def shared_index(arguments: Mapping[str, Any]) -> Any:
    """The first argument's index that is pandas', or None."""
    return next((index for _, index in _indexes(arguments)), None)


def _indexes(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            yield from _indexes({f"{name}[{key!r}]": part for key, part in value.items()})
        elif is_pandas_dataframe(value) or is_pandas_series(value):
            yield name, value.index
        elif isinstance(value, RowLabels) and value.labels is not None:
            yield name, value.labels


def _is_reordered(ours: Any, theirs: Any) -> bool:
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return False
    # Indexes of different types can differ to `equals` and still agree label by label.
    return ours.isin(theirs).all() and theirs.isin(ours).all() and ours.tolist() != theirs.tolist()
