"""`stream`: X that is read again, in blocks, for every pass."""

import collections
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental.buffer_callback import buffer_callback

from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.blocked import LEAST_BLOCK_ROWS, BlockedMatrix, equal_blocks
from jaxreg.matrices.remote import Remote
from jaxreg.matrices.sources import RowSource, open_source
from jaxreg.runtime.checks import require_count, require_unnamed
from jaxreg.runtime.devices import on_cpu

_BLOCK_ENTRIES = {True: 2**20, False: 2**23}  # by whether the work is on a CPU

# A compiled program is given a stream's number, so it serves any stream and keeps none alive.
_streams: weakref.WeakValueDictionary[int, "Streamed"] = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Streamed(Remote):
    """Some columns of a source. While one block is in use, a thread reads the next."""

    def __init__(
        self, source: RowSource, places: Any, block_rows: int | None, names: tuple[Any, ...] | None
    ) -> None:
        self.source, self.places, self.column_names = source, np.array(places, int), names
        self.shape, self.dtype = (source.rows, len(places)), source.dtype
        usual = max(_BLOCK_ENTRIES[on_cpu()] // max(len(places), 1), LEAST_BLOCK_ROWS)
        self.block_rows, self.number = block_rows or usual, next(_numbers)
        self._rows_read, self._lock = 0, threading.Lock()
        # Passes under way, by the block that each yields next. XLA may run several at once.
        self._under_way: dict[tuple[int, int], list[Iterator[np.ndarray]]] = (
            collections.defaultdict(list)
        )
        _streams[self.number] = self

    @property
    def passes(self) -> float:
        """How often the source has been read. Picking rows counts as reading all between them."""
        return self._rows_read / len(self)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self.block(key.start or 0, (key.stop or len(self)) - (key.start or 0))
        return super().__getitem__(key)

    def rows_at_once(self, row_work: int) -> int:
        """Fewer than `block_rows`, if a pass holds more numbers for each row than the row has."""
        most = self.block_rows * self.shape[1] // max(self.shape[1], row_work)
        return max(most, min(self.block_rows, LEAST_BLOCK_ROWS))

    def block(self, start: int, length: int) -> np.ndarray:
        """Consecutive rows. Asking for one block after another is fast."""
        with self._lock:
            waiting = self._under_way[start, length]
            blocks = waiting.pop() if waiting else None
            if not waiting:
                del self._under_way[start, length]
        blocks = blocks or _read_ahead(self.source.blocks(start, length, self.places))
        block = next(blocks)
        with self._lock:
            self._rows_read += len(block)
            if start + length < len(self):
                self._under_way[start + length, length].append(blocks)
        return block

    def take(self, rows: np.ndarray) -> np.ndarray:
        self._rows_read += int(np.minimum(np.diff(np.sort(rows), prepend=-1), 1024).sum())
        return self.source.take(rows, self.places)

    def pilot_rows(self) -> np.ndarray:
        return self.source.pilot_rows()

    def with_columns(self, chosen: Any) -> "Streamed":
        names = self.column_names and tuple(np.array(self.column_names, object)[chosen])
        return Streamed(self.source, self.places[chosen], self.block_rows, names)

    def named(self, labels: Sequence[Any]) -> "Streamed":
        """These columns of the source, whichever this stream has."""
        places = [self.place_of(label) for label in labels]
        return Streamed(self.source, places, self.block_rows, self.column_names and (*labels,))

    def require_numbers(self) -> None:
        for place in self.places:
            if not self.source.holds_numbers(place):
                raise ValueError(
                    f"Column {self.source.names[place]!r} does not hold numbers, so it cannot "
                    "stream; choose the others with jaxreg.stream(path, columns=...)."
                )

    def place_of(self, label: Any) -> int:
        if label not in self.source.names:
            raise ValueError(f"X has no column {label!r}.")
        return self.source.names.index(label)

    def each_row(self, function: Callable[[Any], Any]) -> np.ndarray:
        return np.concatenate([function(block) for _, block in self._blocks()])

    def first_non_finite_row(self) -> int | None:
        for start, block in self._blocks():
            if not (finite := np.isfinite(block)).all():
                return start + int(finite.all(axis=1).argmin())
        return None

    def _blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, len(self), self.block_rows):
            yield start, self.block(start, self.block_rows)


def stream(
    source: Any, columns: Sequence[Any] | None = None, *, block_rows: int | None = None
) -> Streamed:
    """X from an npy file, a Parquet file or folder, or an array, to be read in blocks.

    Args:
        source: a path, or an array such as a memory map.
        columns: the names or numbers of those to use; by default all.
        block_rows: by default, what suits the device.

    Returns:
        Something to pass as X, or to predict from.

    Example:
        >>> X = jaxreg.stream(np.arange(3.0).reshape(-1, 1), block_rows=2)
        >>> jaxreg.fit(jaxreg.losses.squared, X, [1, 3, 5]).params.round(6)
        array([2., 1.])
    """
    if block_rows is not None:
        require_count("block_rows", block_rows, least=1)
    require_unnamed("stream", source)
    opened = open_source(source)
    if not opened.rows or not opened.names:
        raise ValueError("X is empty: it has no rows or no columns.")
    names = opened.names if isinstance(opened.names[0], str) else None
    whole = Streamed(opened, range(len(opened.names)), block_rows and int(block_rows), names)
    return whole if columns is None else whole.named(list(columns))


def _read_ahead(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    reader = ThreadPoolExecutor(1)  # its thread ends once nothing refers to it
    coming = reader.submit(next, blocks, None)
    while (block := coming.result()) is not None:
        coming = reader.submit(next, blocks, None)
        yield block


class _StreamedMatrix(BlockedMatrix):
    """Compiled code calls back for each block."""

    number: Any
    #: Whether the host can write a block straight into the device's memory.
    in_place: bool

    def read(self, start: jax.Array, count: int) -> jax.Array:
        return self._fetch(lambda X, start: X.block(int(start), count), start, count)

    def take(self, indices: jax.Array) -> jax.Array:
        return self._fetch(Streamed.take, indices, len(indices)).astype(self.centre.dtype)

    def _fetch(self, rows_of: Callable[..., np.ndarray], where: jax.Array, count: int) -> jax.Array:
        shape, dtype = (count, len(self.centre)), self.ends.dtype

        def rows(number: Any, where: Any) -> np.ndarray:
            X = _streams[int(np.asarray(number))]
            try:
                return np.asarray(rows_of(X, np.asarray(where)), dtype)
            except ValueError:  # XLA would garble it; the search for this NaN meets it again
                return np.full(shape, np.nan, dtype)

        def write(_: Any, out: Any, *arguments: Any) -> None:
            np.asarray(out)[...] = rows(*arguments)

        if self.in_place:
            block = jax.ShapeDtypeStruct(shape, dtype)
            return buffer_callback(write, block, vmap_method="sequential")(self.number, where)
        # A callback may run outside the 64-bit context, where float64 would be rounded.
        words = jax.pure_callback(
            lambda *arguments: np.ascontiguousarray(rows(*arguments)).view(np.uint32),
            jax.ShapeDtypeStruct((count, shape[1] * dtype.itemsize // 4), np.uint32),
            *(self.number, where),
            vmap_method="sequential",
        )
        return lax.bitcast_convert_type(
            words.reshape(*shape, 2) if dtype.itemsize == 8 else words, dtype
        )


def streamed_matrix(X: Streamed, centre: Any, intercept: bool, row_work: int) -> DesignMatrix:
    """The matrix is good for as long as `X` is alive."""
    blocks, length = equal_blocks(len(X) - 1, X.rows_at_once(row_work))
    first = X[np.arange(len(X) - blocks * length)]
    layout = jax.device_put(first), len(first), length, blocks
    return _StreamedMatrix(centre, intercept, *layout, np.int32(X.number), on_cpu())
