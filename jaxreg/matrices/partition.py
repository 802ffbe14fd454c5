"""How rows are dealt out to devices, which may belong to several processes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxreg.runtime.padding import padded

AXIS = "rows"
BY_ROWS, WHOLE = PartitionSpec(AXIS), PartitionSpec()


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Partition:
    """Each device holds `counts` consecutive rows, padded to one `length`, as JAX requires.

    A row's position counts the padding too.
    """

    devices: tuple[Any, ...]
    counts: tuple[int, ...]

    @classmethod
    def of(cls, devices: Sequence[Any], own_rows: int) -> "Partition":
        """Each process's rows, shared evenly among its own devices."""
        owners = np.array([device.process_index for device in devices])
        counts = np.zeros(len(devices), int)
        totals = cls(tuple(devices), ()).from_each_process(np.array(own_rows))
        for owner, total in zip(np.unique(owners), totals, strict=True):
            share = np.sum(owners == owner)
            counts[owners == owner] = total // share + (np.arange(share) < total % share)
        return cls(tuple(devices), tuple(counts.tolist()))

    @property
    def length(self) -> int:
        return max(self.counts)

    @property
    def rows(self) -> int:
        return sum(self.counts)

    @property
    def own_counts(self) -> list[int]:
        return [self.counts[index] for index in self._own()]

    @property
    def is_padded(self) -> bool:
        return min(self.counts) < self.length

    @property
    def spans_processes(self) -> bool:
        return len(self._own()) < len(self.devices)

    @property
    def sharding(self) -> NamedSharding:
        return NamedSharding(Mesh(np.array(self.devices), (AXIS,)), BY_ROWS)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        starts = self._starts()
        device = np.searchsorted(starts, rows, side="right") - 1
        return device * self.length + rows - starts[device]

    def row_at(self, position: int) -> int:
        device, within = divmod(position, self.length)
        return int(self._starts()[device] + within)

    def own_part(self, all_rows: np.ndarray) -> np.ndarray:
        if not self.spans_processes:
            return all_rows
        parts = np.split(all_rows, self._starts()[1:-1])
        return np.concatenate([parts[index] for index in self._own()])

    def place(self, own_rows: np.ndarray, filler: Any) -> jax.Array:
        """The padded array, from this process's rows."""
        parts = np.split(own_rows, np.cumsum(self.own_counts)[:-1])
        shards = [
            jax.device_put(
                part if len(part) == self.length else padded(part, self.length, filler),
                self.devices[index],
            )
            for part, index in zip(parts, self._own(), strict=True)
        ]
        shape = self.length * len(self.devices), *own_rows.shape[1:]
        return jax.make_array_from_single_device_arrays(shape, self.sharding, shards)

    def fetch_own(self, array: jax.Array) -> np.ndarray:
        """The inverse of `place`."""
        shards = {s.device: s.data for s in jax.device_put(array, self.sharding).addressable_shards}
        return np.concatenate(
            [np.asarray(shards[self.devices[i]])[: self.counts[i]] for i in self._own()]
        )

    def from_each_process(self, value: np.ndarray) -> np.ndarray:
        """Every process's `value`, stacked."""
        return multihost_utils.process_allgather(value) if self.spans_processes else value[None]

    def on_each_device(self, function: Callable[..., Any], results: Any) -> Callable[..., Any]:
        """`function` of each device's own rows. `results` says how those are laid out."""
        mesh = self.sharding.mesh
        # With the check on, JAX would itself sum over the devices inside any `vjp`.
        return jax.shard_map(
            function, mesh=mesh, in_specs=BY_ROWS, out_specs=results, check_vma=False
        )

    def _own(self) -> list[int]:
        return [i for i, d in enumerate(self.devices) if d.process_index == jax.process_index()]

    def _starts(self) -> np.ndarray:
        return np.cumsum((0, *self.counts))


def gathered(array: Any) -> np.ndarray:
    """All of an array, in this process's memory."""
    if isinstance(array, jax.Array) and not array.is_fully_addressable:
        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)
