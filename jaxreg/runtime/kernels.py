"""A JAX function of one row, applied to any number of rows by one small compiled program.

The program's buffers have a fixed length, and it is told how much of them to work on. So it knows
neither the rows nor the columns of X, and a short call is still a quick one.
"""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.devices import on_cpu
from jaxreg.runtime.padding import aligned_empty
from jaxreg.runtime.precision import full_precision, under_transformation
from jaxreg.runtime.tracing import Traced

# The numbers that one call reads and writes: about a core's own cache.
_ENTRIES = 2**17
# As long as a block of X. A short call computes one chunk of it, and not all.
_MOST_ROWS, _CHUNKS = 2**14, 32
# About as much work as a call to JAX costs in any case.
_BLOCK_ENTRIES = 2**13
# XLA vectorises along the last axis, so the rows go there unless each has many entries of its own.
# A call then takes more of them, or Python would spend a third of the time.
_LEAST_CHUNK_LAST, _LONG_ROW, _LONG_ROWS_ENTRIES = 8, 64, 2**19
# XLA runs a program in the caller's thread if its loop's body is under 1,000 operations. That saves
# two changes of thread, or 0.1 ms. So many rows of a brief scalar loss fit, and fill the vectors.
_SHORT_CHUNK, _SCALAR_ENTRIES, _BRIEF_OPERATIONS = 16, 6, 32
# Allowing for a negative index would add a kernel to compile.
_IN_RANGE = {"allow_negative_indices": False}

_buffers = threading.local()


class _Plan(NamedTuple):
    function: Callable[..., tuple[Any, ...]]
    capacity: int
    chunk: int
    rows_last: bool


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
    is_brief = entries <= _SCALAR_ENTRIES and shared.program.operations <= _BRIEF_OPERATIONS
    is_long = math.prod(arrays[0].shape[1:]) >= _LONG_ROW
    plan = _plan(function, entries, is_brief and on_cpu(), is_long)
    rows, capacity = len(arrays[0]), plan.capacity
    if rows <= capacity:
        return _call(plan, shared, arrays)
    starts = range(0, rows, capacity)
    slices = ([a[at : at + capacity] if a.ndim else a for a in arrays] for at in starts)
    return tuple(map(np.concatenate, zip(*(_call(plan, shared, s) for s in slices), strict=True)))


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


@functools.cache
def _plan(function: Any, entries: int, is_brief: bool, is_long: bool) -> _Plan:
    rows = min((_LONG_ROWS_ENTRIES if is_long else _ENTRIES) / entries, _MOST_ROWS)
    chunk = 2 ** max(int(math.log2(rows / _CHUNKS)), 0)
    rows_last = chunk >= _LEAST_CHUNK_LAST and not is_long
    return _Plan(function, chunk * _CHUNKS, _SHORT_CHUNK if is_brief else chunk, rows_last)


def _call(plan: _Plan, shared: Any, arrays: Any) -> tuple[np.ndarray, ...]:
    rows, buffers = len(arrays[0]), []
    chunks = -(-rows // plan.chunk)
    for place, array in enumerate(arrays):
        buffers.append(_buffer(plan, place, array.shape[1:], array.dtype))
        by_rows = buffers[-1].T if plan.rows_last else buffers[-1]
        by_rows[:rows] = array
        by_rows[rows : chunks * plan.chunk] = by_rows[0]  # a real row, so that no loop runs wild
    results = map(np.asarray, _on_chunks(plan, shared, np.int32(rows), *buffers))
    return tuple([(result.T if plan.rows_last else result)[:rows] for result in results])


def _buffer(plan: _Plan, place: int, row: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """This thread's own, and aligned, so that JAX reads it in place."""
    held: dict[Any, np.ndarray] = vars(_buffers)
    key = plan[1:], place, row, dtype
    if key not in held:
        if len(held) > 64:
            held.clear()
        shape = plan.capacity, *row
        held[key] = aligned_empty(shape[::-1] if plan.rows_last else shape, dtype)
    return held[key]


@functools.partial(compiled, static=("plan",))
def _on_chunks(plan: _Plan, shared: Any, rows: jax.Array, *buffers: jax.Array) -> list[jax.Array]:
    axis = -1 if plan.rows_last else 0

    def of_row(*row: jax.Array) -> list[jax.Array]:
        turned = jnp.transpose if plan.rows_last else jnp.asarray
        return [turned(result) for result in plan.function(shared, *map(turned, row))]

    def part(buffer: jax.Array, first: Any) -> jax.Array:
        return lax.dynamic_slice_in_dim(buffer, first, plan.chunk, axis % buffer.ndim, **_IN_RANGE)

    # Traced once, for its results' shapes and for the loop.
    of_chunk = jax.jit(jax.vmap(of_row, axis, axis))

    def add(state: tuple[Any, list[jax.Array]]) -> tuple[Any, list[jax.Array]]:
        first, results = state
        found = of_chunk(*(part(buffer, first) for buffer in buffers))
        return first + plan.chunk, [
            lax.dynamic_update_slice_in_dim(whole, new, first, axis % new.ndim, **_IN_RANGE)
            for whole, new in zip(results, found, strict=True)
        ]

    def whole(new: Any) -> jax.Array:
        shape = list(new.shape)
        shape[axis] = plan.capacity
        return lax.empty(tuple(shape), new.dtype)

    shapes = of_chunk.eval_shape(*(part(buffer, 0) for buffer in buffers))
    start = np.int32(0), list(map(whole, shapes))
    return lax.while_loop(lambda state: state[0] < rows, add, start)[1]
