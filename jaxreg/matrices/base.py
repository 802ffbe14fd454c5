"""The design matrix, as objectives see it."""

import operator
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp

from jaxreg.runtime.struct import Struct

# XLA has no symmetric product, so a wide Gram matrix is formed from its upper panels alone.
_LEAST_PANEL_COLUMNS, _MOST_PANELS = 32, 6


class Block(Struct):
    """Consecutive rows of the design matrix. The intercept's column of ones is implied, last.

    Vectors may come stacked: k of them are (k, columns), with (rows, k) values for the rows.
    """

    features: Any
    intercept: bool

    def times(self, vector: jax.Array) -> jax.Array:
        """X·v"""
        if self.intercept:
            return self.features_times(vector[..., :-1].T) + vector[..., -1]
        return self.features_times(vector.T)

    def transposed_times(self, per_row: jax.Array) -> jax.Array:
        """Xᵀ·r"""
        product = self.times_features(per_row)
        if self.intercept:
            return jnp.concatenate([product, per_row.sum(axis=0)[..., None]], axis=-1)
        return product

    def features_times(self, columns: jax.Array) -> jax.Array:
        return self.features @ columns

    def times_features(self, per_row: jax.Array) -> jax.Array:
        return per_row.T @ self.features  # `features.T @ per_row` would copy the block

    def gram(self, per_row: jax.Array) -> jax.Array:
        """XᵀRX, for the diagonal R that holds `per_row`. Only its upper triangle is reliable."""
        rows = self.dense()
        weighted = rows * per_row[:, None]
        count = min(max(rows.shape[1] // _LEAST_PANEL_COLUMNS, 1), _MOST_PANELS)
        width = -(-rows.shape[1] // count)
        panels = [
            jnp.pad(weighted[:, at : at + width].T @ rows[:, at:], ((0, 0), (at, 0)))
            for at in range(0, rows.shape[1], width)
        ]
        return jnp.concatenate(panels)

    def grams(self, per_row: jax.Array) -> jax.Array:
        """`gram` for each row of `per_row`."""
        return jax.lax.map(self.gram, per_row)

    def dense(self) -> jax.Array:
        if self.intercept:
            return jnp.pad(self.features, ((0, 0), (0, 1)), constant_values=1)
        return self.features

    def mapped(self, function: Callable[[jax.Array], jax.Array]) -> Self:
        """The block with `function`, which must keep zeros, applied to each entry."""
        return self.replace(features=function(self.features))

    def column_maxima(self, chosen: jax.Array) -> jax.Array:
        """Each feature's largest value in the `chosen` rows."""
        return jnp.max(jnp.where(chosen[:, None], self.features, -jnp.inf), axis=0)


def from_upper(matrix: jax.Array) -> jax.Array:
    """The symmetric matrix with this upper triangle."""
    return jnp.where(jnp.tri(len(matrix), dtype=bool), matrix.T, matrix)


class DesignMatrix(Struct):
    """X with `centre` subtracted from every row. Ways of storing X differ only in `scan`.

    Centring each block as it is read keeps timestamps and other offset columns accurate, with no
    copy of X.
    """

    centre: Any
    intercept: bool

    @property
    def rows(self) -> int:
        raise NotImplementedError

    @property
    def columns(self) -> int:
        """The number of parameters that a row multiplies, the intercept included."""
        return len(self.centre) + self.intercept

    @property
    def entries(self) -> int:
        """The number of multiplications in X·v."""
        return self.rows * self.columns

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        """One pass over X.

        `visit` gets a block and the matching rows of the pytree `per_row`. It returns a summary and
        results for each row. Summaries are merged, leaf by leaf, with `combine`.
        Row results come back joined, in order.
        """
        raise NotImplementedError

    def take(self, indices: jax.Array) -> jax.Array:
        """The rows at `indices`, not centred."""
        raise NotImplementedError

    def in_dense_blocks(self) -> "DesignMatrix":
        """The same matrix, with blocks that offer `dense`."""
        return self

    def total(
        self,
        visit: Callable[[Block, Any], Any],
        per_row: Any = None,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> Any:
        """`scan` for a summary alone."""
        return self.scan(lambda block, rows: (visit(block, rows), None), per_row, combine)[0]

    def each_row(self, visit: Callable[[Block, Any], Any], per_row: Any = None) -> Any:
        """`scan` for row results alone."""
        return self.scan(lambda block, rows: (None, visit(block, rows)), per_row)[1]
