"""A user's rows, checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.losses import Loss
from jaxreg.matrices.features import (
    feature_array,
    holds_for_all,
    in_memory,
    is_at_hand,
    require_finite_rows,
    row_values,
)
from jaxreg.matrices.sharded import beside
from jaxreg.objectives.fields import Fields, stacked
from jaxreg.runtime.checks import require_count
from jaxreg.runtime.precision import is_traced
from jaxreg.wording import words

MAX_OUTPUTS = 1000


class Data(NamedTuple):
    """Arrays as the user stores them. X alone is not yet checked for NaN: that takes a pass.

    If X is `Sharded`, the others may be too.
    """

    X: Any
    y: Any
    weights: Any
    offset: Any
    columns: tuple[Any, ...] | None
    outputs: int | None
    #: If y was given as a dict, what its columns are.
    fields: Fields | None = None

    @classmethod
    def checked(
        cls,
        loss: Loss,
        X: Any,
        y: Any,
        weights: Any,
        offset: Any,
        outputs: Any,
        scalar_rows: bool,
        whole_rows: bool,
    ) -> "Data":
        features = feature_array(X, scalar_rows, whole_rows)
        rows = features.shape[0]
        if not rows:
            raise ValueError("X is empty: it has no rows.")
        y, fields = stacked("y", y) if isinstance(y, Mapping) else (y, None)
        given = {"y": y, "weights": weights, "offset": offset}
        y, weights, offset = (beside(features, *item) for item in given.items())
        targets = per_row("y", y, rows, several=True)
        targets = targets if fields is None else y  # a lone value stays a column
        require_in_domain(loss, targets, fields)
        outputs = _checked_outputs(loss, targets, fields, outputs)
        weights = None if weights is None else checked_weights(weights, rows)
        offset = None if offset is None else checked_offset(offset, rows, outputs)
        columns = column_names(X) or column_names(features)
        return cls(features, targets, weights, offset, columns, outputs, fields)

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    def is_traced(self) -> bool:
        return any(map(is_traced, self))

    def is_in_memory(self) -> bool:
        """Whether X is a dense array that NumPy can work on."""
        return is_at_hand(self.X, dense=True)

    def on_host(self) -> "Data":
        """With all but X in NumPy's memory, for every process's rows."""
        parts = self.y, self.weights, self.offset
        y, weights, offset = map(in_memory, parts)
        return self._replace(y=y, weights=weights, offset=offset)

    def counted_targets(self) -> np.ndarray:
        _, y, weights, *_ = self.on_host()
        return y if weights is None or is_traced(weights) else y[weights > 0]

    def on_rows(self, picks: np.ndarray | slice) -> "Data":
        parts = {name: getattr(self, name) for name in ("X", "y", "weights", "offset")}
        return self._replace(**{name: a[picks] for name, a in parts.items() if a is not None})


def column_names(X: Any) -> tuple[Any, ...] | None:
    names = getattr(X, "column_names", getattr(X, "columns", None))  # Arrow's, then the others'
    return None if names is None else tuple(names)


def per_row(name: str, values: Any, rows: int, several: bool = False) -> Any:
    """A finite number for each row or, if allowed, `several`. One column counts as a vector."""
    array = row_values(name, values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.shape[:1] != (rows,) or array.ndim > 1 + several:
        raise ValueError(
            f"{name} must have one value for each of the {rows} rows of X, "
            f"but has shape {np.shape(values)}."
        )
    require_finite_rows(name, array)
    return array


def checked_offset(offset: Any, rows: int, outputs: int | None) -> Any:
    """Shaped to add to z."""
    offset = per_row("offset", offset, rows, several=outputs is not None)
    if offset.shape[1:] != (() if outputs in (None, 1) else (outputs,)):
        raise ValueError(
            f"offset must have one column for each of the {outputs} outputs, but has shape "
            f"{offset.shape}; give zeros for an output that it should not shift."
        )
    return offset if outputs is None else offset.reshape(rows, -1)


def checked_weights(weights: Any, rows: int, name: str = "weights") -> Any:
    weights = per_row(name, weights, rows)
    if is_traced(weights):
        return weights
    if weights.min() < 0:
        row = int(np.argmax(np.asarray(weights) < 0))
        raise ValueError(f"{name} must not be negative, but {words().row(row)} has {weights[row]}.")
    if not weights.any():
        raise ValueError(f"The {name} are all zero; at least one row must count.")
    return weights


def _checked_outputs(loss: Loss, targets: Any, fields: Fields | None, outputs: Any) -> int | None:
    if outputs is None and callable(loss.outputs) and is_traced(targets):
        raise TypeError("Under jit, vmap or grad the classes cannot be counted; pass outputs=.")
    if outputs is None and callable(loss.outputs) and fields is not None:
        outputs = None if loss.classes else loss.outputs(fields.named(in_memory(targets), True))
    elif outputs is None:
        outputs = loss.outputs(targets) if callable(loss.outputs) else loss.outputs
    if loss.classes and targets.ndim > 1:
        raise ValueError(
            f"{words().target} must hold one class for each row, but has shape {targets.shape}."
        )
    if loss.classes and not is_traced(targets) and targets.max() >= (outputs or MAX_OUTPUTS):
        raise ValueError(
            f"{words().target} must number the classes from 0 to {(outputs or MAX_OUTPUTS) - 1}, "
            f"but {words().row(targets.argmax())} has {targets.max()}."
        )
    if outputs is None:
        return None
    require_count("outputs", outputs, least=1)
    if outputs > MAX_OUTPUTS:
        raise ValueError(f"{outputs:,} outputs or classes is past the limit of {MAX_OUTPUTS:,}.")
    return int(outputs)


def require_in_domain(
    loss: Loss, targets: Any, fields: Fields | None = None, name: str | None = None
) -> None:
    if (domain := loss.domain) is None or is_traced(targets):
        return
    named: Any = (lambda y: y) if fields is None else fields.named
    if not holds_for_all(lambda y: domain(named(y)), targets):
        valid = np.asarray(domain(named(np.asarray(targets).view())))
        row = int(np.argmin(valid.reshape(len(targets), -1).all(axis=1)))
        found = jax.tree.map(np.ndarray.tolist, named(targets[row])) if fields else targets[row]
        raise ValueError(
            f"For the {loss.name} loss, {name or words().target} must be {loss.targets}, "
            f"but {words().row(row)} has {found}."
        )
