"""Where streamed rows come from: an array, which may map a file, or Parquet files."""

import itertools
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jaxreg.matrices.remote import PILOT_ROWS, evenly_spread
from jaxreg.reading.damage import read_as
from jaxreg.reading.signatures import Format, format_of
from jaxreg.runtime.checks import real_array

_PILOT_GROUPS = 32
# Arrow spends as long on starting a batch as on decoding a few hundred rows.
_LEAST_DECODED_ROWS = 4096


class RowSource(Protocol):
    """`columns` are places among `names`."""

    rows: int
    #: Numbers, if the columns have no names of their own.
    names: tuple[Any, ...]
    dtype: np.dtype

    def blocks(self, start: int, length: int, columns: np.ndarray) -> Iterator[np.ndarray]:
        """The rows from `start` on, `length` at a time, read into memory."""

    def take(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray: ...

    def pilot_rows(self) -> np.ndarray: ...

    def column(self, place: int) -> Any:
        """All of one column, as an array or a series. It may hold labels, or have gaps."""

    def holds_numbers(self, place: int) -> bool: ...


class ArraySource:
    def __init__(self, array: Any) -> None:
        array = np.asarray(array)
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise ValueError(
                f"Only a table of numbers can stream, not {array.dtype} in the shape {array.shape}."
            )
        self._array, self.rows = array, len(array)
        self.names = tuple(range(array.shape[1]))
        self.dtype = np.dtype(np.float32 if array.dtype.char == "f" else np.float64)

    def blocks(self, start: int, length: int, columns: np.ndarray) -> Iterator[np.ndarray]:
        are_adjacent = len(columns) and np.all(np.diff(columns) == 1)
        chosen = slice(columns[0], columns[-1] + 1) if are_adjacent else columns
        for first in range(start, self.rows, length):
            block = np.ascontiguousarray(self._array[first : first + length, chosen], self.dtype)
            # If that was no copy, a byte from each page makes the system read the file now.
            block.ravel().view(np.uint8)[:: mmap.PAGESIZE].sum()
            yield block

    def take(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._array[rows[:, None], columns].astype(self.dtype, copy=False)

    def pilot_rows(self) -> np.ndarray:
        return evenly_spread(self.rows)

    def column(self, place: int) -> np.ndarray:
        return self._array[:, place].astype(self._array.dtype.newbyteorder("="))

    def holds_numbers(self, place: int) -> bool:
        return True


class ParquetSource:
    """Each row group is read from its start."""

    dtype = np.dtype(np.float64)

    def __init__(self, path: Path) -> None:
        from jaxreg.reading.parquet import Parquet  # slow to import

        self.parquet = Parquet(str(path), path.absolute())
        self.names, self._groups = tuple(self.parquet.types), len(self.parquet.sizes)
        self._starts, self.rows = np.cumsum([0, *self.parquet.sizes]), sum(self.parquet.sizes)

    def blocks(self, start: int, length: int, columns: np.ndarray) -> Iterator[np.ndarray]:
        groups = range(np.searchsorted(self._starts, start, side="right") - 1, self._groups)
        held: list[np.ndarray] = []
        at_once = max(length, _LEAST_DECODED_ROWS)
        for first, part in itertools.chain(*(self._parts(g, at_once, columns) for g in groups)):
            held.append(part[max(start - first, 0) :])
            if sum(map(len, held)) >= length:
                rows = np.concatenate(held)
                *whole, rest = np.split(rows, range(length, len(rows) + 1, length))
                held = [rest]
                yield from whole
        if any(map(len, held)):
            yield np.concatenate(held)

    def take(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        order = np.argsort(rows)
        wanted, found = rows[order], np.empty((len(rows), len(columns)))
        owners = np.searchsorted(self._starts, wanted, side="right") - 1
        for group in np.unique(owners):
            last = wanted[np.searchsorted(owners, group, side="right") - 1]
            for first, part in self._parts(group, _LEAST_DECODED_ROWS, columns):
                within = slice(*np.searchsorted(wanted, [first, first + len(part)]))
                found[order[within]] = part[wanted[within] - first]
                if last < first + len(part):
                    break
        return found

    def pilot_rows(self) -> np.ndarray:
        """The first rows of a few groups."""
        groups = np.unique(np.linspace(0, self._groups - 1, _PILOT_GROUPS).astype(int))
        rows = self._starts[groups, None] + np.arange(PILOT_ROWS // len(groups))
        return np.unique(np.minimum(rows, self.rows - 1))

    def column(self, place: int) -> Any:
        column = self.parquet.read([self.names[place]])[0]
        # Only to pandas does the order of unordered categories mean anything.
        return column.to_pandas() if self.parquet.is_from_pandas else column

    def holds_numbers(self, place: int) -> bool:
        from pyarrow import types

        tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal
        return any(test(self.parquet.types[self.names[place]]) for test in tests)

    def _parts(
        self, group: int, length: int, columns: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        """A group in parts of at most `length` rows, each with the number of its first."""
        import pyarrow

        first, names = self._starts[group], [self.names[place] for place in columns]
        floats = pyarrow.schema([(name, pyarrow.float64()) for name in names])
        for batch in self.parquet.batches(group, length, names):
            if names:
                part = batch.cast(floats, safe=False).to_tensor(null_to_nan=True).to_numpy()
            yield first, part if names else np.empty((len(batch), 0))
            first += len(batch)


def open_source(source: Any) -> RowSource:
    """An array or a path. A file that is not npy is taken for Parquet."""
    if not isinstance(source, str | os.PathLike):
        # Unless there is a mask to refuse, checking could copy a huge array.
        return ArraySource(real_array("X", source) if np.ma.is_masked(source) else source)
    if Path(source).suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx"):
        raise ValueError(
            f"Only Parquet and npy are read by path; load {source} first, as with pandas.read_csv."
        )
    if format_of(Path(source)) is not Format.NPY:
        return ParquetSource(Path(source))
    with read_as("a table of numbers", os.fspath(source)):
        return ArraySource(np.load(source, mmap_mode="r", allow_pickle=False))
