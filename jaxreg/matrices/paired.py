"""A small X with the products of every pair of its columns, for many XᵀRX at once.

Each XᵀRX is then one row of a single matrix product, with none of its entries computed twice.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.dense import SmallMatrix
from jaxreg.runtime.devices import block_entries

_MOST_PRODUCTS = 2**23


class _PairedBlock(Block):
    products: jax.Array

    def gram(self, per_row: jax.Array) -> jax.Array:
        places = np.zeros((self.features.shape[1] + self.intercept,) * 2, int)
        places[np.triu_indices(len(places))] = np.arange(self.products.shape[1])
        return (per_row @ self.products)[..., places]

    def grams(self, per_row: jax.Array) -> jax.Array:
        return self.gram(per_row)


class _PairedMatrix(SmallMatrix):
    products: jax.Array

    def scan(
        self,
        visit: Callable[[Block, Any], tuple[Any, Any]],
        per_row: Any,
        combine: Callable[[Any, Any], Any] = operator.add,
    ) -> tuple[Any, Any]:
        return visit(
            _PairedBlock(self.features - self.centre, self.intercept, self.products), per_row
        )


def with_pairs(matrix: DesignMatrix) -> DesignMatrix:
    """`matrix` with its products, if it is small enough to hold them. Call this while tracing."""
    room = max(_MOST_PRODUCTS, block_entries())
    if not isinstance(matrix, SmallMatrix) or matrix.entries * matrix.columns > room:
        return matrix
    rows = Block(matrix.features - matrix.centre, matrix.intercept).dense()
    first, second = np.triu_indices(matrix.columns)
    products = rows[:, first] * rows[:, second]
    return _PairedMatrix(matrix.centre, matrix.intercept, matrix.features, products)
