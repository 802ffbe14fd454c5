"""From the labels of clusters or groups to numbers."""

from typing import Any

import numpy as np

from jaxreg.frames.alignment import RowLabels, require_same_order
from jaxreg.frames.columns import Column
from jaxreg.matrices.sharded import beside
from jaxreg.models.inputs import Inputs, require_unmasked
from jaxreg.models.named import column_of
from jaxreg.wording import words


def given_later(inputs: Inputs, clusters: Any) -> Any:
    """The fitted rows' labels, from a column's name or from labels with or without dropped rows."""
    kept, index = inputs.kept, inputs.row_labels
    if np.isscalar(clusters):
        labels = column_of(inputs.table, "clusters", clusters).values
    else:
        require_unmasked("clusters", clusters)
        labels = _array(beside(inputs.problem.data.X, "clusters", clusters))
    is_whole = kept is None or labels.shape[:1] == kept.shape
    fitted = index if is_whole or index is None else index[kept]
    require_same_order({"the fitted data": RowLabels(fitted), "clusters": clusters})
    return labels[kept] if is_whole and kept is not None else labels


def numbered(inputs: Inputs, name: str, labels: Any) -> np.ndarray:
    """A number from 0 for each row. Rows of no weight make no cluster of their own."""
    data, labels = inputs.problem.data.on_host(), _array(labels)
    if labels.shape != (data.rows,):
        raise ValueError(
            f"{name} must have one label for each of the {data.rows} rows, "
            f"but has shape {labels.shape}."
        )
    if (lacking := Column(labels).missing()).any():
        rows = np.arange(data.rows) if inputs.kept is None else np.flatnonzero(inputs.kept)
        raise ValueError(f"{name} has no label at {words().row(rows[lacking.argmax()])}.")
    labels = Column(labels).narrowed()
    labels = labels.astype(str) if labels.dtype == object else labels
    counted = slice(None) if data.weights is None else data.weights > 0
    numbers = np.zeros(data.rows, int)
    numbers[counted] = np.unique(labels[counted], return_inverse=True)[1]
    if not numbers.any():
        raise ValueError(f"{name} must have at least two different labels.")
    return numbers


def _array(labels: Any) -> np.ndarray:
    array = Column.of(labels).values
    return array[:, 0] if array.shape[1:] == (1,) else array
