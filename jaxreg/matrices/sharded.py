"""`shard`: a user's array, with its rows on devices."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.partition import Partition, gathered
from jaxreg.matrices.remote import Remote
from jaxreg.matrices.resident import rows_at
from jaxreg.runtime.checks import real_array, require_unnamed
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.precision import full_precision, is_traced, under_transformation

# A smaller array on one device is worth copying: on the host it is padded, and compiles less.
_LEAST_ENTRIES = 2**20


class Sharded(Remote):
    """The padding in `array` repeats the first row, so it changes no extreme and no check."""

    def __init__(self, array: jax.Array, partition: Partition) -> None:
        self.array, self.partition = array, partition
        self.shape, self.dtype = (partition.rows, *array.shape[1:]), array.dtype

    @full_precision()
    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        everything = gathered(self.array)
        if self.partition.is_padded:
            everything = everything[self.partition.positions(np.arange(len(self)))]
        return np.array(everything, dtype, copy=copy)

    @full_precision()
    def take(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(_rows_at(self.partition, self.array, self.partition.positions(rows)))

    @full_precision()
    def mapped(self, function: Callable[[jax.Array], jax.Array]) -> "Sharded":
        """`function` must treat each row by itself."""
        return Sharded(
            jax.device_put(function(self.array), self.partition.sharding), self.partition
        )

    def with_columns(self, chosen: Any) -> "Sharded":
        return self.mapped(lambda array: array[:, chosen])

    def reshape(self, _: int, *row_shape: int) -> "Sharded":
        return self.mapped(lambda array: array.reshape(len(array), *row_shape))

    @full_precision()
    def each_row(self, function: Callable[[Any], Any]) -> np.ndarray:
        return self.partition.fetch_own(jax.jit(lambda rows: function(rows))(self.array))

    @full_precision()
    def reduced(self, function: Callable[[jax.Array], Any]) -> Any:
        """One number that no repeated row would change."""
        return function(self.array).item()

    def min(self) -> Any:
        return self.reduced(jnp.min)

    def max(self) -> Any:
        return self.reduced(jnp.max)

    def any(self) -> bool:
        return self.reduced(jnp.any)

    def argmax(self) -> int:
        return self.partition.row_at(self.reduced(jnp.argmax))

    def first_non_finite_row(self) -> int | None:
        position = self.reduced(_first_non_finite)
        return None if position < 0 else self.partition.row_at(position)

    @full_precision()
    def padded_alike(self, values: Any) -> jax.Array:
        """Values for all the rows, of every process, laid out as `array` is."""
        if isinstance(values, Sharded):
            return values.array
        return self.partition.place(self.partition.own_part(values), values[0])


@full_precision()
def shard(array: Any, devices: Sequence[Any] | None = None) -> Sharded:
    """Spread any number of rows over `devices`, by default all of them.

    After `jax.distributed.initialize`, every process calls this with its own rows.

    Args:
        array: X, or values for its rows.
        devices: some of `jax.devices()`.

    Returns:
        Something to pass in the array's place.

    Example:
        >>> X = jaxreg.shard(np.arange(3.0).reshape(-1, 1))
        >>> jaxreg.fit(jaxreg.losses.squared, X, [1, 3, 5]).params.round(6)
        array([2., 1.])
    """
    require_unnamed("shard", array)
    rows = real_array("array", array)
    if rows.ndim not in (1, 2):
        raise ValueError(f"array must have one or two dimensions, not the shape {rows.shape}.")
    return _joined("array", rows, Partition.of(devices or jax.devices(), len(rows)))


@full_precision()
def where_it_is(X: jax.Array) -> Any:
    """A JAX matrix as `Sharded`, with no copy; or unchanged, if NumPy may as well have it."""
    devices = _in_order_of_rows(X)
    is_near = len(devices) == 1 and (devices[0].platform == "cpu" or X.size < _LEAST_ENTRIES)
    if is_near or under_transformation() or X.ndim != 2 or jnp.iscomplexobj(X) or not X.size:
        return X
    if len(X) % len(devices):  # so it is not sharded by rows alone
        return shard(X, devices) if X.is_fully_addressable else X
    partition = Partition(devices, (len(X) // len(devices),) * len(devices))
    return Sharded(jax.device_put(X, partition.sharding), partition)


@full_precision()
def beside(X: Any, name: str, values: Any) -> Any:
    """A user's values for the rows of X: left on its devices, or joined to other processes'."""
    if not isinstance(X, Sharded) or values is None:
        return np.asarray(values) if isinstance(values, Sharded) else values
    partition = X.partition
    if is_traced(values):
        raise TypeError(f"{name} is traced by JAX, so X must be an array, not one from shard.")
    if isinstance(values, Sharded) and values.partition == partition:
        return values
    is_whole = isinstance(values, jax.Array) and values.shape[:1] == (len(X),)
    if is_whole and not partition.is_padded and not jnp.iscomplexobj(values):
        return Sharded(jax.device_put(values, partition.sharding), partition)
    if partition.spans_processes:
        return _joined(name, np.atleast_1d(real_array(name, values)), partition)
    return np.asarray(values) if isinstance(values, Sharded) else values


def _joined(name: str, own: np.ndarray, partition: Partition) -> Sharded:
    """Every process sees every mistake, so that none is left waiting for the others."""
    facts = len(own), sum(partition.own_counts), own.ndim, np.prod(own.shape[1:]), own.dtype.num
    lengths, wanted, *shapes, types = partition.from_each_process(np.array(facts, int)).T
    if np.any(lengths != wanted):
        raise ValueError(
            f"{name} must have one value for each row of X, but the processes have "
            f"{lengths.tolist()} for {wanted.tolist()} rows."
        )
    if np.ptp(shapes, axis=1).any():
        raise ValueError(f"{name} must have the same columns in every process, not {shapes[1]}.")
    if not partition.rows:
        raise ValueError(f"{name} is empty: it has no rows.")
    if np.ptp(types):
        own = own.astype(float)
    first = own[0] if len(own) else np.zeros(own.shape[1:], own.dtype)
    filler = partition.from_each_process(np.asarray(first))[np.argmax(lengths > 0)]
    return Sharded(partition.place(own, filler), partition)


def _in_order_of_rows(X: jax.Array) -> tuple[Any, ...]:
    parts = X.sharding.devices_indices_map(X.shape)
    return tuple(sorted(parts, key=lambda d: ([part.start or 0 for part in parts[d]], d.id)))


_rows_at = compiled(rows_at)


@compiled
def _first_non_finite(array: jax.Array) -> jax.Array:
    finite = jnp.isfinite(array).all(axis=range(1, array.ndim))
    first = jnp.min(jnp.where(finite, len(finite), jnp.arange(len(finite))))
    return jnp.where(first == len(finite), -1, first)
