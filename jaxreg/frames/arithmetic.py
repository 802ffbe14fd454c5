"""A formula's operations: in floating point, unless that would lose a whole number's digits."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

#: From here on, float64 skips whole numbers.
LARGE = 2**53

_LOGICAL = np.logical_and, np.logical_or, np.logical_not
_EXACT = (
    *(np.add, np.subtract, np.multiply, np.floor_divide, np.mod, np.power, np.square),
    *(np.positive, np.negative, np.abs, np.minimum, np.maximum, np.floor, np.ceil),
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
)


def computed(function: Callable[..., Any], *operands: Any) -> Any:
    """Floats or truth values; or integers, if some are too large for floats."""
    arrays = [np.asarray(operand) for operand in operands]
    floats = [np.asarray(array, np.float64) for array in arrays]
    if function in _LOGICAL and not all(np.isin(array, (0, 1)).all() for array in floats):
        raise ValueError(
            "&, | and ~ are for true and false, or 0 and 1. Put comparisons in brackets; for a bit "
            "such as flags & 4, write flags // 4 % 2"
        )
    result = function(*floats)
    if function not in _EXACT or not any(map(_is_large, (*floats, result))):
        return result
    is_whole = np.isfinite(result).all() and all(np.all(array % 1 == 0) for array in floats)
    if function is np.mod and _is_large(floats[0]) and not (is_whole and _is_integer(arrays[0])):
        raise ValueError("% needs digits that floating point lacks beyond 2**53; use integers")
    is_rounded = any(_is_large(array) and array.ndim and not _is_integer(array) for array in arrays)
    if is_whole and not is_rounded and not (function is np.power and np.any(floats[1] < 0)):
        exact = np.asarray(function(*(_python_integers(array) for array in arrays)))
        if not _is_large(exact.astype(np.float64)):
            return exact.astype(result.dtype)
        with contextlib.suppress(OverflowError):
            return exact.astype(np.int64)
    return result


def _python_integers(array: np.ndarray) -> np.ndarray:
    return np.array([int(value) for value in array.ravel().tolist()], object).reshape(array.shape)


def _is_integer(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu"


def _is_large(array: np.ndarray) -> bool:
    return bool(np.max(array, initial=0) >= LARGE or np.min(array, initial=0) <= -LARGE)
