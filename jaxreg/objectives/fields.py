"""Targets given as a dict. They are stored side by side, so only the user's functions see one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxreg.runtime.checks import real_array, require_finite
from jaxreg.runtime.flat import Layout, flatten
from jaxreg.runtime.precision import library_of, working_dtype


class Fields(NamedTuple):
    """Where each of a dict's values lies among a row's stored targets."""

    layout: Layout
    #: The keys of those that were given as integers.
    whole: tuple[str, ...]

    def named(self, targets: Any, may_index: bool = False) -> dict[str, Any]:
        """The dict of one row, or of many. Integers stay floats unless the loss `may_index`."""
        values = self.layout.unflatten(targets)
        return values | {key: values[key].astype(int) for key in self.whole if may_index}


def stacked(name: str, given: Mapping[str, Any], axes: int = 1) -> tuple[Any, Fields]:
    """A dict's arrays side by side, as floats. They share their first `axes`."""
    if not given or not all(isinstance(key, str) for key in given):
        raise ValueError(f"{name} is a dict, so it needs one key or more, all of them text.")
    keys, dtype = sorted(given), working_dtype()  # JAX orders a dict's keys
    arrays = {key: real_array(f"{name}[{key!r}]", given[key]) for key in keys}
    shared = arrays[keys[0]].shape[:axes]
    for key, array in arrays.items():
        if array.ndim < axes or array.shape[:axes] != shared or not array.size:
            shapes = {key: array.shape for key, array in arrays.items()}
            raise ValueError(f"Each of {name}'s values needs an entry for each row: {shapes}.")
        require_finite(f"{name}[{key!r}]", array)
    layout = flatten(name, {key: array[(0,) * axes] for key, array in arrays.items()}, dtype)[1]
    whole = tuple(key for key in keys if arrays[key].dtype.kind in "iu")
    parts = [array.reshape(*shared, -1).astype(dtype) for array in arrays.values()]
    return library_of(*parts).concatenate(parts, axis=-1), Fields(layout, whole)
