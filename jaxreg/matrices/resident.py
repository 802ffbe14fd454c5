"""X in the memory of one device or many. Each scans its own rows, and only summaries travel."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.blocked import BlockedMatrix, equal_blocks
from jaxreg.matrices.dense import SmallMatrix
from jaxreg.matrices.partition import AXIS, BY_ROWS, WHOLE, Partition


class ResidentMatrix(DesignMatrix):
    """Its rows are the partition's positions, so those of padding need a weight of zero."""

    features: jax.Array
    partition: Partition
    block_rows: int

    @property
    def rows(self) -> int:
        return len(self.features)

    def take(self, indices: jax.Array) -> jax.Array:
        return rows_at(self.partition, self.features, indices).astype(self.centre.dtype)

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        def merged(part: jax.Array) -> jax.Array:
            return functools.reduce(combine, lax.all_gather(part, AXIS))

        def scan_own(features: jax.Array, per_row: Any) -> tuple[Any, Any]:
            summary, results = self._on_one_device(features).scan(visit, per_row, combine)
            if combine is operator.add:
                return lax.psum(summary, AXIS), results
            return jax.tree.map(merged, summary), results

        return self.partition.on_each_device(scan_own, (WHOLE, BY_ROWS))(self.features, per_row)

    def _on_one_device(self, features: jax.Array) -> DesignMatrix:
        if len(features) <= 2 * self.block_rows:
            return SmallMatrix(self.centre, self.intercept, features.astype(self.centre.dtype))
        blocks, length = equal_blocks(len(features) - 1, self.block_rows)
        ends = features[blocks * length :]
        return _Slices(self.centre, self.intercept, ends, 0, length, blocks, features)


class _Slices(BlockedMatrix):
    features: jax.Array

    def read(self, start: jax.Array, count: int) -> jax.Array:
        return lax.dynamic_slice_in_dim(self.features, start, count)


def rows_at(partition: Partition, array: jax.Array, positions: jax.Array) -> jax.Array:
    """A few rows of a partitioned array, on every device."""

    def own_share(part: jax.Array, device: jax.Array) -> jax.Array:
        owners, within = jnp.divmod(positions, len(part))
        is_own = jnp.expand_dims(owners == device, range(1, part.ndim))
        return lax.psum(jnp.where(is_own, part[within], 0), AXIS)

    return partition.on_each_device(own_share, WHOLE)(array, jnp.arange(len(partition.devices)))
