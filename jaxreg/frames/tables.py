"""A pandas, polars or Arrow frame, read by the names of its columns."""

import difflib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe, is_pyarrow_table

from jaxreg.frames.columns import Column


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or eager polars frame, or an Arrow table. Imports none of them."""
    return is_pandas_dataframe(X) or is_polars_dataframe(X) or is_pyarrow_table(X)


class Frame:
    """narwhals reads polars and Arrow. pandas is read directly, as its labels need not be text."""

    def __init__(self, frame: Any) -> None:
        if not is_frame(frame):
            raise TypeError(
                "X must be a pandas or polars DataFrame or an Arrow table, so that its columns "
                f"have names, not {type(frame).__name__}."
            )
        self.labels = tuple(frame.column_names if is_pyarrow_table(frame) else frame.columns)
        self.rows = len(frame)
        self._positions = {label: position for position, label in enumerate(self.labels)}
        repeated = [label for label, count in Counter(self.labels).items() if count > 1]
        if repeated:
            raise ValueError(f"X has several columns named {repeated[0]!r}; rename them.")
        self._is_pandas = is_pandas_dataframe(frame)
        self._frame: Any = frame if self._is_pandas else nw.from_native(frame, eager_only=True)

    def require(self, labels: Iterable[Hashable], purpose: str) -> None:
        absent = [label for label in labels if label not in self._positions]
        if absent:
            alike = {str(label).casefold(): label for label in self.labels}
            nearest = difflib.get_close_matches(str(absent[0]).casefold(), alike, n=1)
            hint = f" Did you mean {alike[nearest[0]]!r}?" if nearest else ""
            hint = " A formula goes in formula=." if "~" in str(absent[0]) else hint
            raise ValueError(f"X lacks the columns {absent} {purpose}.{hint}")

    def column(self, label: Hashable) -> Column:
        if self._is_pandas:
            return Column.of(self._frame.iloc[:, self._positions[label]])
        return Column.of(self._frame.get_column(label).to_native())

    def finite_matrix(self, labels: Sequence[Hashable]) -> np.ndarray | None:
        """The columns all at once, with no copy if possible. None unless all are finite numbers."""
        if not labels:
            return None
        matrix = self._pandas_matrix(labels) if self._is_pandas else self._narwhals_matrix(labels)
        if matrix is None:
            return None
        with np.errstate(all="ignore"):
            return matrix if np.isfinite(matrix.sum()) else None

    def _pandas_matrix(self, labels: Sequence[Hashable]) -> np.ndarray | None:
        part = self._frame
        if tuple(labels) != self.labels:
            part = part.iloc[:, [self._positions[label] for label in labels]]
        dtypes = set(part.dtypes)
        if any(dtype.kind not in "biuf" for dtype in dtypes):
            return None
        is_single = all(dtype.type is np.float32 for dtype in dtypes)
        return part.to_numpy(dtype=np.float32 if is_single else np.float64)

    def _narwhals_matrix(self, labels: Sequence[Hashable]) -> np.ndarray | None:
        part = self._frame[:, [self._positions[label] for label in labels]]
        dtypes = set(part.schema.dtypes())
        if not all(d.is_float() or d.is_integer() or d == nw.Boolean for d in dtypes):
            return None
        dtype = nw.Float32 if dtypes == {nw.Float32()} else nw.Float64
        if part.implementation.is_polars():
            return part.select(nw.all().cast(dtype)).to_numpy()
        # Arrow's columns lie apart, and copying them as rows is several times faster.
        columns = [column.to_numpy() for column in part.iter_columns()]
        return np.array(columns, dtype=np.float32 if dtype == nw.Float32 else np.float64).T
