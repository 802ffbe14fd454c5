"""A user's bounds, as flat vectors."""

from typing import Any

import jax
import numpy as np

from jaxreg.runtime.checks import real_array
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.precision import is_traced, library_of


def flat_bounds(bounds: Any, layout: Layout, start: Any) -> tuple[Any, Any]:
    if bounds is None:
        return -(far := np.full(start.shape, np.inf, start.dtype)), far
    if not isinstance(bounds, tuple | list) or len(bounds) != 2 or _may_be_pairs(bounds, layout):
        raise ValueError(
            "bounds must be (lower, upper): each None, a number, or shaped like x0. They are not a "
            "pair for each parameter, as in SciPy: for a in [0, 5] and b in [1, 10], write "
            "bounds=([0, 1], [5, 10]), a tuple of two lists or arrays."
        )
    lower, upper = (
        _flat_bound(f"The {side} bound", bound, open_end, layout, start)
        for side, bound, open_end in zip(("lower", "upper"), bounds, (-np.inf, np.inf), strict=True)
    )
    if not (is_traced(lower) or is_traced(upper)):
        usable = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
        if not usable.all():
            at = np.argmin(usable)
            raise ValueError(
                f"bounds leave parameter {at} no room: lower {lower[at]}, upper {upper[at]}."
            )
    return lower, upper


def _may_be_pairs(bounds: Any, layout: Layout) -> bool:
    """Whether these could be two parameters' ranges, written as SciPy's users write them."""
    if not all(_is_flat(side) and len(side) == 2 for side in bounds):
        return False
    has_tuples = any(type(side) is tuple for side in bounds)
    return isinstance(bounds, list) or (has_tuples and layout.size == 2)


def _is_flat(bound: Any) -> bool:
    if isinstance(bound, list | tuple):
        return all(item is None or np.isscalar(item) or _has_axes(item, 0) for item in bound)
    return _has_axes(bound, 1)


def _has_axes(value: Any, count: int) -> bool:
    return getattr(value, "ndim", None) == count


def _flat_bound(name: str, bound: Any, open_end: float, layout: Layout, start: Any) -> Any:
    def spread(part: Any, shape: tuple[int, ...]) -> Any:
        if isinstance(part, list | tuple):
            part = [open_end if item is None else item for item in part]
        array = real_array(name, open_end if part is None else part)
        return library_of(array).broadcast_to(array, shape)

    whole = bound is None or np.isscalar(bound) or isinstance(bound, np.ndarray | jax.Array)
    listed = isinstance(bound, list) and _is_flat(bound) and len(bound) == len(start)
    try:
        if listed or (whole and (len(layout.shapes) > 1 or np.ndim(bound) <= 1)):
            parts = [spread(bound, start.shape)]
        else:
            parts = list(map(spread, layout.structure.flatten_up_to(bound), layout.shapes))
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} in bounds=(lower, upper) must be None, a number, or shaped like the "
            f"{len(start)} parameters."
        ) from None
    return flatten(name, tuple(parts), start.dtype)[0]
