"""A pass over X as a loop over blocks of rows, wherever those are read from."""

import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.runtime.devices import block_entries

# Fewer rows than this would make adding up the blocks' Gram matrices cost more than forming them.
LEAST_BLOCK_ROWS = 1024


class BlockedMatrix(DesignMatrix):
    """Equal blocks, and `ends`: a copy of the rows before and after them."""

    ends: jax.Array
    first_row: int
    block_rows: int
    blocks: int

    @property
    def rows(self) -> int:
        return len(self.ends) + self.blocks * self.block_rows

    def read(self, start: jax.Array, count: int) -> jax.Array:
        """Rows from `start` on, as stored. They must lie between the ends."""
        raise NotImplementedError

    def take(self, indices: jax.Array) -> jax.Array:
        between = self.blocks * self.block_rows
        inner = jnp.clip(indices, self.first_row, self.first_row + between - 1)
        shared = jax.vmap(lambda row: self.read(row, 1)[0])(inner)
        ends = self.ends[jnp.where(indices > inner, indices - between, indices)]
        return jnp.where((indices == inner)[:, None], shared, ends).astype(self.centre.dtype)

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        head, tail = self.first_row, self.first_row + self.blocks * self.block_rows

        def visit_stored(stored: jax.Array, rows: Any) -> tuple[Any, Any]:
            return visit(
                Block(stored.astype(self.centre.dtype) - self.centre, self.intercept), rows
            )

        def at_ends(column: jax.Array) -> jax.Array:
            return jnp.concatenate([column[:head], column[tail:]])

        def spread(ends: jax.Array) -> jax.Array:
            gap = jnp.zeros((tail - head, *ends.shape[1:]), ends.dtype)
            return jnp.concatenate([ends[:head], gap, ends[head:]])

        def add_block(index: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            start = head + index * self.block_rows
            rows = jax.tree.map(
                lambda c: lax.dynamic_slice_in_dim(c, start, self.block_rows), per_row
            )
            summary, results = visit_stored(self.read(start, self.block_rows), rows)
            return jax.tree.map(combine, carry[0], summary), jax.tree.map(
                lambda all_rows, new: lax.dynamic_update_slice_in_dim(all_rows, new, start, 0),
                carry[1],
                results,
            )

        summary, results = visit_stored(self.ends, jax.tree.map(at_ends, per_row))
        return lax.fori_loop(0, self.blocks, add_block, (summary, jax.tree.map(spread, results)))


def rows_per_block(width: int, device: Any = None) -> int:
    return max(block_entries(device) // max(width, 1), LEAST_BLOCK_ROWS)


def equal_blocks(rows: int, most: int) -> tuple[int, int]:
    """How many blocks, and of what length, leave over the fewest rows."""
    blocks = math.ceil(rows / most)
    return blocks, rows // blocks if blocks else 1
