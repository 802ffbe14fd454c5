"""A user's bounds, as flat vectors."""

from typing import Any

import jax
import numpy as np

from jaxreg.runtime.checks import real_array
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.precision import is_traced, library_of


def flat_bounds(bounds: Any, layout: Layout, start: Any) -> tuple[Any, Any]:
    bounds = (None, None) if bounds is None else bounds
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise ValueError("bounds must be (lower, upper): each None, a number, or shaped like x0.")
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


def _flat_bound(name: str, bound: Any, open_end: float, layout: Layout, start: Any) -> Any:
    def spread(part: Any, shape: tuple[int, ...]) -> Any:
        if isinstance(part, list | tuple):
            part = [open_end if item is None else item for item in part]
        array = real_array(name, open_end if part is None else part)
        return library_of(array).broadcast_to(array, shape)

    whole = bound is None or np.isscalar(bound) or isinstance(bound, np.ndarray | jax.Array)
    try:
        if whole and (len(layout.shapes) > 1 or np.ndim(bound) <= 1):
            parts = [spread(bound, start.shape)]
        else:
            parts = list(map(spread, layout.structure.flatten_up_to(bound), layout.shapes))
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} in bounds must be None, a number, or shaped like the {len(start)} parameters."
        ) from None
    return flatten(name, tuple(parts), start.dtype)[0]
