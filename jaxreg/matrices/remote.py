"""Arrays that are not in NumPy's memory: spread over devices, or left in a file."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

PILOT_ROWS = 1024


class Remote:
    """What host code may ask of such an array, without fetching all of it.

    `array[rows]` fetches those rows; `array[:, columns]` stays where it is.
    """

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype})"

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return self.with_columns(key[1])
        return self.take(np.atleast_1d(key)).reshape(np.shape(key) + self.shape[1:])

    def take(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def with_columns(self, chosen: Any) -> Self:
        raise NotImplementedError

    def each_row(self, function: Callable[[Any], Any]) -> np.ndarray:
        """A function of a block of rows, NumPy's or JAX's, for all of this process's rows."""
        raise NotImplementedError

    def first_non_finite_row(self) -> int | None:
        raise NotImplementedError

    def pilot_rows(self) -> np.ndarray:
        """The numbers of a few rows that are well spread, and cheap to fetch."""
        return evenly_spread(len(self))

    @functools.cached_property
    def pilot(self) -> np.ndarray:
        return self[self.pilot_rows()].astype(float)


def evenly_spread(rows: int) -> np.ndarray:
    return np.linspace(0, rows - 1, min(rows, PILOT_ROWS)).astype(int)
