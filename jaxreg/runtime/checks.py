"""Checks of users' arguments, with errors that name the cause."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.runtime.precision import is_traced
from jaxreg.wording import words


def is_sparse(value: Any) -> bool:
    """Whether `value` is one of SciPy's sparse arrays or matrices, without importing them."""
    return hasattr(value, "tocsr")


def real_array(name: str, value: Any) -> Any:
    """`value` as an array of real numbers, in its stored type and without a copy if possible."""
    if is_traced(value):
        return value
    if is_sparse(value):
        raise TypeError(f"{name} is sparse; pass a dense array, such as {name}.toarray().")
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill or drop them.")
    try:
        array = np.asarray(value)
        if array.dtype.kind in "OV":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        example = f", such as {array.flat[0].item()!r}" if array.size else ""
        raise ValueError(f"{name} must hold real numbers, but holds {array.dtype}{example}.")
    return array if array.dtype.isnative and array.itemsize <= 8 else array.astype(np.float64)


def require_unnamed(function: str, array: Any) -> None:
    if hasattr(array, "columns"):
        raise TypeError(f"{function} would lose a data frame's column names; pass an array.")


def require_finite(name: str, array: Any, columns: tuple[Any, ...] | None = None) -> None:
    if is_traced(array) or array.dtype.kind != "f":
        return
    with np.errstate(all="ignore"):  # a sum shows NaN and infinity, with no mask as large as X
        summed = array @ np.ones(array.shape[1], array.dtype) if array.ndim == 2 else array.sum()
    if not (np.isfinite(summed).all() or (finite := np.isfinite(array)).all()):
        index = np.unravel_index(np.argmin(finite), array.shape)
        raise not_finite(name, array[index], index, columns)


def not_finite(name: str, value: float, index: tuple[Any, ...], columns: Any) -> ValueError:
    column = f", column {columns[index[1]] if columns else int(index[1])!r}" if index[1:] else ""
    place = f" at {words().row(index[0], column, explained=True)}" if index else ""
    found = "NaN" if np.isnan(value) else "infinity"
    return ValueError(f"{name} has {found}{place}; every value must be finite.")


def require_number(
    name: str, value: Any, *, positive: bool = False, below: float = float("inf")
) -> None:
    """Require one finite number that is at least zero, or above it, and less than `below`."""
    if is_traced(value):
        return
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (number > 0 if positive else number >= 0) or not number < below:
        limit = "finite" if np.isinf(below) else f"less than {below}"
        sign = "positive" if positive else "at least 0"
        raise ValueError(f"{name} must be {sign} and {limit}, not {value}.")


def require_count(name: str, value: Any, least: int = 0) -> None:
    require_number(name, value)
    if not is_traced(value) and (value != int(value) or value < least):
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value}.")


def traced_call(name: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call a user's function during tracing, and explain the usual mistakes."""
    try:
        return function(*args)
    except jax.errors.TracerBoolConversionError as error:
        raise TypeError(
            f"{name} branches on a value with Python's if, max or min, which JAX cannot trace; "
            "use jnp.where, jnp.maximum or jnp.minimum."
        ) from error
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise TypeError(
            f"{name} passes its arguments to NumPy or math, which JAX cannot differentiate; "
            "use jax.numpy instead (jnp.log for np.log)."
        ) from error


def scalar_result(name: str, function: Callable[..., Any], *args: Any) -> jax.Array:
    """`traced_call`, for a function that must return one real number."""
    result = traced_call(name, function, *args)
    if not isinstance(result, jax.Array | np.ndarray | np.number | float | int):
        hint = "; for (value, aux), pass has_aux=True" * (name == "f" and type(result) is tuple)
        raise TypeError(
            f"{name} must return one number (a scalar), not {type(result).__name__}{hint}."
        )
    result = jnp.asarray(result)
    if result.ndim:
        raise TypeError(
            f"{name} must return a scalar, but returns shape {result.shape}; sum the entries."
        )
    if not jnp.issubdtype(result.dtype, jnp.floating):
        raise TypeError(f"{name} must return a real floating-point scalar, not {result.dtype}.")
    return result
