"""The design matrix, as objectives see it."""

import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from jaxreg.runtime.arrays import library, stacked_map
from jaxreg.runtime.struct import Struct

#: Preconditioning for a column exactly costs one product with X.
MOST_HEAVY_COLUMNS = 64

# XLA has no symmetric product, so a wide Gram matrix is formed from its upper panels alone.
_LEAST_PANEL_COLUMNS, _MOST_PANELS = 32, 6


class Block(Struct):
    """Consecutive rows of the design matrix. The intercept's column of ones is implied, last.

    Vectors may come stacked: k of them are (k, columns), with (rows, k) values for the rows.
    """

    stored: Any
    intercept: bool

    @property
    def features(self) -> Any:
        """The centred rows, without the intercept."""
        return self.stored

    def times(self, vector: Any) -> Any:
        """X·v"""
        if self.intercept:
            return self.features_times(vector[..., :-1].T) + vector[..., -1]
        return self.features_times(vector.T)

    def transposed_times(self, per_row: Any) -> Any:
        """Xᵀ·r"""
        product = self.times_features(per_row)
        if self.intercept:
            return library().concatenate([product, per_row.sum(axis=0)[..., None]], axis=-1)
        return product

    def features_times(self, columns: Any) -> Any:
        return self.stored @ columns

    def times_features(self, per_row: Any) -> Any:
        return per_row.T @ self.stored  # in XLA, `stored.T @ per_row` would copy the block

    def gram(self, per_row: Any) -> Any:
        """XᵀRX, for the diagonal R that holds `per_row`, and in its type."""
        xp, rows = library(), self.dense().astype(per_row.dtype)
        weighted = rows * per_row[:, None]
        count = min(max(rows.shape[1] // _LEAST_PANEL_COLUMNS, 1), _MOST_PANELS)
        width = -(-rows.shape[1] // count)
        panels = [
            xp.pad(weighted[:, at : at + width].T @ rows[:, at:], ((0, 0), (at, 0)))
            for at in range(0, rows.shape[1], width)
        ]
        upper = xp.concatenate(panels)
        return xp.where(xp.tri(len(upper), dtype=bool), upper.T, upper)

    def grams(self, per_row: Any) -> Any:
        """`gram` for each row of `per_row`."""
        return stacked_map(self.gram, per_row)

    def dense(self) -> Any:
        xp, features = library(), self.features
        ones = xp.ones((len(features), int(self.intercept)), features.dtype)
        return xp.concatenate([features, ones], axis=1)

    def mapped(self, function: Callable[[Any], Any]) -> "Block":
        """The block with `function`, which must keep zeros, applied to each entry."""
        return self.replace(stored=function(self.stored))

    def in_units(self, units: Any, kept: Any) -> "Block":
        """The `kept` rows, in each column's unit, with the intercept as a feature; else zeros."""
        return Block(library().where(kept[:, None], self.dense(), 0) / units, intercept=False)

    def squared(self) -> "Block":
        return self.mapped(library().square)

    def column_maxima(self, chosen: Any) -> Any:
        """Each feature's largest value in the `chosen` rows."""
        return library().where(chosen[:, None], self.features, -np.inf).max(axis=0)

    def remembering(self) -> Self:
        """For a block that every pass visits: `recall` may keep its last results."""
        vars(self).setdefault("_memory", {})
        return self

    def recall(self, what: Any, compute: Callable[[], Any], *inputs: Any) -> Any:
        """`compute()`, unless `what` was last asked for with these very `inputs`."""
        memory = vars(self).get("_memory", {})
        known, result = memory.get(what, (None, None))
        if known is None or any(map(operator.is_not, known, inputs)):
            memory[what] = inputs, (result := compute())
        return result


class DesignMatrix(Struct):
    """X with `centre` subtracted from every row. Ways of storing X differ only in `scan`.

    Centring each block as it is read keeps timestamps and other offset columns accurate, with no
    copy of X.
    """

    centre: Any
    intercept: bool

    #: Whether NumPy runs its passes. Otherwise each must be compiled.
    on_host: ClassVar[bool] = False

    def __getstate__(self) -> dict[str, Any]:
        """Without its blocks, which may remember a traced loss."""
        return vars(self.replace())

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

    @property
    def is_dense(self) -> bool:
        return self.entries == self.rows * self.columns

    def precisely(self) -> Self:
        """The same matrix, with no shortcut that costs its products digits."""
        return self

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

    def take(self, indices: Any) -> Any:
        """The rows at `indices`, not centred."""
        raise NotImplementedError

    def in_dense_blocks(self) -> "DesignMatrix":
        """The same matrix, with blocks that offer `dense`."""
        return self

    def thinned(self, matters: Callable[[], Any], per_row: Any) -> tuple["DesignMatrix", Any]:
        """It and `per_row`, without some rows outside the mask `matters()`, if that saves time."""
        return self, per_row

    def uncentred(self) -> Self:
        """X exactly as the user has it: subtracting a centre rounds."""
        return self.replace(centre=0 * self.centre)

    def heavy_columns(self) -> np.ndarray:
        """A few columns that most rows have, and that so overlap with all the others."""
        first = 0 if self.columns <= MOST_HEAVY_COLUMNS else len(self.centre)
        return np.arange(first, self.columns)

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
