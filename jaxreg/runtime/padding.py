"""Every new shape compiles again, so sizes are rounded up to a few."""

import numpy as np


def rounded_size(size: int, steps: int = 2) -> int:
    """The next of `steps` evenly spaced sizes in each doubling."""
    unit = max(2 ** int(size).bit_length() // (2 * steps), 1)
    return max(-(-int(size) // unit) * unit, 1)


def padded(array: np.ndarray, length: int, filler: np.ndarray | float = 0) -> np.ndarray:
    """`array`, with `filler` rows added up to `length`."""
    longer = np.empty((length, *array.shape[1:]), array.dtype)
    longer[: len(array)], longer[len(array) :] = array, filler
    return longer
