"""Arrays as JAX likes them: aligned, and of a few sizes, since every new shape compiles again."""

import math

import numpy as np

#: JAX shares NumPy's memory only from a boundary of this many bytes.
ALIGNMENT = 64


def rounded_size(size: int, steps: int = 2) -> int:
    """The next of `steps` evenly spaced sizes in each doubling."""
    unit = max(2 ** int(size).bit_length() // (2 * steps), 1)
    return max(-(-int(size) // unit) * unit, 1)


def power_within(size: int) -> int:
    """The greatest power of two up to `size`, or 1."""
    return 2 ** max(size.bit_length() - 1, 0)


def padded(array: np.ndarray, length: int, filler: np.ndarray | float = 0) -> np.ndarray:
    """`array`, with `filler` rows added up to `length`."""
    longer = np.empty((length, *array.shape[1:]), array.dtype)
    longer[: len(array)], longer[len(array) :] = array, filler
    return longer


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    buffer = np.empty(math.prod(shape) + ALIGNMENT, dtype)
    return buffer[entries_to_boundary(buffer) :][: math.prod(shape)].reshape(shape)


def entries_to_boundary(array: np.ndarray) -> int:
    return -array.ctypes.data % ALIGNMENT // array.itemsize
