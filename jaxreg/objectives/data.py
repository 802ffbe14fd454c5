"""A user's rows, checked."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.losses import Loss
from jaxreg.runtime.checks import real_array, require_finite
from jaxreg.runtime.precision import is_traced


class Data(NamedTuple):
    """Arrays as the user stores them. X alone is not yet checked for NaN: that takes a pass."""

    X: Any
    y: Any
    weights: Any
    offset: Any
    columns: tuple[Any, ...] | None

    @classmethod
    def checked(
        cls, loss: Loss, X: Any, y: Any, weights: Any, offset: Any, scalar_rows: bool
    ) -> "Data":
        features = feature_array(X, scalar_rows)
        rows = len(features)
        if not rows:
            raise ValueError("X is empty: it has no rows.")
        weights = None if weights is None else _checked_weights(per_row("weights", weights, rows))
        offset = None if offset is None else per_row("offset", offset, rows)
        targets = per_row("y", y, rows)
        _require_in_domain(loss, targets)
        return cls(features, targets, weights, offset, column_names(X))

    def is_traced(self) -> bool:
        return any(map(is_traced, self))


def feature_array(X: Any, scalar_rows: bool = False) -> Any:
    """X as a matrix. With `scalar_rows`, a vector counts as one column."""
    features = real_array("X", X)
    if scalar_rows and features.ndim == 1:
        return features[:, None]
    if features.ndim != 2:
        hint = "; for one feature, pass X.reshape(-1, 1)" if features.ndim == 1 else ""
        raise ValueError(f"X must have shape (rows, columns), not {features.shape}{hint}.")
    return features


def column_names(X: Any) -> tuple[Any, ...] | None:
    return tuple(X.columns) if hasattr(X, "columns") else None


def per_row(name: str, values: Any, rows: int) -> Any:
    """One finite number for each row. A single column counts as a vector."""
    array = real_array(name, values)
    if array.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} must have one value for each of the {rows} rows of X, "
            f"but has shape {array.shape}."
        )
    array = array.reshape(rows)
    require_finite(name, array)
    return array


def _checked_weights(weights: Any) -> Any:
    if is_traced(weights):
        return weights
    if weights.min() < 0:
        row = np.argmax(weights < 0)
        raise ValueError(f"weights must not be negative, but row {row} has {weights[row]}.")
    if not weights.any():
        raise ValueError("weights are all zero; at least one row must count.")
    return weights


def _require_in_domain(loss: Loss, targets: Any) -> None:
    if loss.domain is None or is_traced(targets):
        return
    valid = np.asarray(loss.domain(targets.view()))
    if not valid.all():
        row = np.argmin(valid)
        raise ValueError(
            f"For the {loss.name} loss, y must be {loss.targets}, but row {row} has {targets[row]}."
        )
