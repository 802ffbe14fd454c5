"""A JAX function of one row, applied to any number of rows by one small compiled program.

The program's buffers have a fixed length, so it knows neither the rows nor the columns of X. They
hold about a quarter of a millisecond's work: several times the cost of a call, yet no long wait.
"""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.padding import aligned_empty, power_within
from jaxreg.runtime.precision import full_precision, under_transformation
from jaxreg.runtime.tracing import Traced

# The numbers that one call reads and writes: about a core's own cache.
_ENTRIES = 2**17
# And its operations. But some may be the same for all rows, and those a call does only once.
_OPERATIONS, _LEAST_AFFORDABLE = 2**20, 512
# As long as a block of X.
_MOST_ROWS = 2**14
# About as much work as a call to JAX costs in any case.
_BLOCK_ENTRIES = 2**13
# A call takes more rows if each has many entries, or Python would spend a third of the time.
_LONG_ROW, _LONG_ROWS_ENTRIES = 64, 2**19
# A pass already has a thread on each core, so XLA's own would only wait for one. And these short
# loops compile sooner, and run faster, as plain code in the widest vectors.
_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter",
    "xla_cpu_prefer_vector_width": 512,
}

_buffers = threading.local()


def each_row(
    function: Callable[..., tuple[Any, ...]], shared: Traced, *arrays: Any, entries: int = 1
) -> tuple[Any, ...]:
    """`function(shared, *row)` for each row of the `arrays`.

    On the host, a scalar among them serves every row.

    `function` is compiled in. `entries` is about how many numbers a row and its results hold.
    On the host the results are NumPy's, and may be read-only.
    """
    if under_transformation():
        return jax.vmap(functools.partial(function, shared))(*arrays)
    rows, capacity = len(arrays[0]), _capacity(shared, arrays[0], entries)
    call = functools.partial(_call, function, shared, capacity)
    if rows <= capacity:
        return call(arrays)
    starts = range(0, rows, capacity)
    slices = ([a[at : at + capacity] if a.ndim else a for a in arrays] for at in starts)
    return tuple(map(np.concatenate, zip(*map(call, slices), strict=True)))


def each_value(function: Traced, *arrays: Any) -> Any:
    """A traced function of one row, for each row of the `arrays`."""
    closed = function.program.closed
    sizes = (aval.size for aval in (*closed.in_avals[-len(arrays) :], *closed.out_avals))
    return each_row(_applied, function, *arrays, entries=sum(sizes))[0]


def _applied(function: Traced, *row: jax.Array) -> tuple[jax.Array]:
    return (function(*row),)


def in_blocks(function: Callable[[Any], Any], array: np.ndarray) -> np.ndarray:
    """A function of any number of rows, called on blocks of one length so that it compiles once.

    It is not traced, so it may as well be NumPy's.
    """
    length = max(_BLOCK_ENTRIES // math.prod(array.shape[1:]), 1)

    def of_block(start: int) -> np.ndarray:
        rows, block = (
            array[start : start + length],
            aligned_empty((length, *array.shape[1:]), array.dtype),
        )
        block[: len(rows)], block[len(rows) :] = rows, rows[0] if len(rows) else 0
        return np.asarray(function(block))[: len(rows)]

    with full_precision():
        return np.concatenate(list(map(of_block, range(0, max(len(array), 1), length))))


def _capacity(shared: Traced, array: Any, entries: int) -> int:
    most = _LONG_ROWS_ENTRIES if math.prod(array.shape[1:]) >= _LONG_ROW else _ENTRIES
    affordable = max(_OPERATIONS // max(shared.program.work, 1), _LEAST_AFFORDABLE)
    return power_within(min(most // entries, affordable, _MOST_ROWS))


def _call(function: Any, shared: Traced, capacity: int, arrays: Any) -> tuple[np.ndarray, ...]:
    rows, buffers = len(arrays[0]), []
    for place, array in enumerate(arrays):
        buffers.append(buffer := _buffer(place, (capacity, *array.shape[1:]), array.dtype))
        buffer[:rows] = array
        buffer[rows:] = buffer[0] if rows else 0  # a real row, so that no loop runs wild
    return tuple([np.asarray(result)[:rows] for result in _on_buffers(function, shared, *buffers)])


def _buffer(place: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """This thread's own, and aligned, so that JAX reads it in place."""
    held: dict[Any, np.ndarray] = vars(_buffers)
    if (key := (place, shape, dtype)) not in held:
        if len(held) > 64:
            held.clear()
        held[key] = aligned_empty(shape, dtype)
    return held[key]


@functools.partial(compiled, static=("function",), options=_OPTIONS)
def _on_buffers(function: Any, shared: Traced, *buffers: jax.Array) -> tuple[jax.Array, ...]:
    return jax.vmap(functools.partial(function, shared))(*buffers)
