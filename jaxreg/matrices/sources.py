"""Where streamed rows come from: an array, which may map a file, or Parquet files."""

import contextlib
import itertools
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jaxreg.runtime.remote import PILOT_ROWS, evenly_spread

_PILOT_GROUPS = 32
_BUFFER_BYTES = 2**16
# Arrow spends as long on starting a batch as on decoding a few hundred rows.
_LEAST_DECODED_ROWS = 4096


class Source(Protocol):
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
    def __init__(self, array: np.ndarray) -> None:
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise ValueError(
                f"Only a table of numbers can stream, not {array.dtype} in the shape {array.shape}."
            )
        self._array, self.rows = np.asarray(array), len(array)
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
    """A file, or a folder's files in order of name. Each row group is read from its start."""

    dtype = np.dtype(np.float64)

    def __init__(self, path: Path) -> None:
        import pyarrow.dataset  # slow to import
        import pyarrow.parquet

        with _reading(path):
            files = sorted(pyarrow.dataset.dataset(path.absolute(), format="parquet").files)
        if not files:
            raise ValueError(f"{path} holds no Parquet files.")
        self._path, self._footers, self._groups, sizes = path, {}, [], []
        for file in files:
            with _reading(file):
                footer = self._footers[file] = pyarrow.parquet.read_metadata(file)
            self._groups += [(file, index) for index in range(footer.num_row_groups)]
            sizes += [footer.row_group(index).num_rows for index in range(footer.num_row_groups)]
        self._schemas = [footer.schema.to_arrow_schema() for footer in self._footers.values()]
        for file, schema in zip(files, self._schemas, strict=True):
            if differing := set(schema.names) ^ set(self._schemas[0].names):
                raise ValueError(f"Only one of {files[0]} and {file} has {min(differing)!r}.")
        index = (self._schemas[0].pandas_metadata or {}).get("index_columns", ())
        self.names = tuple(name for name in self._schemas[0].names if name not in index)
        self._starts, self.rows = np.cumsum([0, *sizes]), sum(sizes)

    def blocks(self, start: int, length: int, columns: np.ndarray) -> Iterator[np.ndarray]:
        groups = range(np.searchsorted(self._starts, start, side="right") - 1, len(self._groups))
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
        groups = np.unique(np.linspace(0, len(self._groups) - 1, _PILOT_GROUPS).astype(int))
        rows = self._starts[groups, None] + np.arange(PILOT_ROWS // len(groups))
        return np.unique(np.minimum(rows, self.rows - 1))

    def column(self, place: int) -> Any:
        import pyarrow

        parts = []
        for file in self._footers:
            with self._open(file) as opened:
                parts.append(opened.read([self.names[place]]))
        with _reading(self._path):
            column = pyarrow.concat_tables(parts, promote_options="permissive")[0]
        # Only to pandas does the order of unordered categories mean anything.
        return column.to_pandas() if self._schemas[0].pandas_metadata else column

    def holds_numbers(self, place: int) -> bool:
        from pyarrow import types

        tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal
        found = (schema.field(self.names[place]).type for schema in self._schemas)
        return all(any(test(kind) for test in tests) for kind in found)

    def _parts(
        self, group: int, length: int, columns: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        """A group in parts of at most `length` rows, each with the number of its first."""
        import pyarrow

        (file, index), first = self._groups[group], self._starts[group]
        names = [self.names[place] for place in columns]
        floats = pyarrow.schema([(name, pyarrow.float64()) for name in names])
        with self._open(file) as opened:
            for batch in opened.iter_batches(length, [index], names):
                if names:
                    part = batch.cast(floats, safe=False).to_tensor(null_to_nan=True).to_numpy()
                yield first, part if names else np.empty((len(batch), 0))
                first += len(batch)

    @contextlib.contextmanager
    def _open(self, file: str) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        # Without a buffer, a whole row group would be read at once.
        options = {"metadata": self._footers[file], "buffer_size": _BUFFER_BYTES}
        with _reading(file), ParquetFile(file, pre_buffer=False, **options) as opened:
            yield opened


@contextlib.contextmanager
def _reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {str(error).strip()}") from None


def open_source(path: Path) -> Source:
    """An npy file is told by its content; anything else is taken for Parquet."""
    if not path.is_dir():
        with path.open("rb") as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
                return ArraySource(np.load(path, mmap_mode="r", allow_pickle=False))
    return ParquetSource(path)
