"""The objective of a linear model: Σ cᵢ·loss(zᵢ, yᵢ) + ½·l2·‖w‖², with z = Xw + b.

JAX differentiates one row's loss with respect to z. With those slopes r and curvatures R, the
gradient is Xᵀr and the Hessian is XᵀRX, whatever the loss.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.matrices.base import Block, from_upper
from jaxreg.objectives.base import Costs, require_hessian_fits
from jaxreg.objectives.curvature import Curvature, add_to_last
from jaxreg.objectives.point import Line, Point, Trial
from jaxreg.objectives.rowwise import RowObjective, Rows

_COARSE_FLOOR = 1e-5


class LinearObjective(RowObjective):
    #: Whether the intercept is that of the centred columns, which no timestamp can swamp.
    centred: bool = False
    #: Whether curvature comes from a QR factorisation of √R·X, in place of XᵀRX.
    precise: bool = False
    #: Whether XᵀRX is formed in float32, twice as fast, which will do for a preconditioner.
    coarse: bool = False
    #: Directions that change no prediction, as columns.
    null_space: jax.Array | None = None
    #: The curvature everywhere, if the loss is quadratic and it has been computed.
    constant_curvature: Curvature | None = None

    @property
    def has_curved_valleys(self) -> bool:
        return False

    def predict(self, block: Block, params: jax.Array) -> tuple[jax.Array, Callable[..., Any]]:
        return block.times(self._inner(params)), block.transposed_times

    def jacobian(self, block: Block, params: jax.Array) -> jax.Array:
        return block.dense()

    def gradient_from(self, summed: jax.Array) -> jax.Array:
        """The transpose of `_inner`."""
        pivot = self._pivot()
        return summed if pivot is None else summed + pivot * summed[-1]

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        def visit(block: Block, rows: Rows) -> jax.Array:
            curvatures = self.row_curvatures(block, rows, params)
            return block.transposed_times(curvatures * block.times(self._inner(vector)))

        return self.gradient_from(self.matrix.total(visit, self.rows)) + self.penalty() * vector

    def hessian(self, params: jax.Array) -> jax.Array:
        gram, _ = self._gram(params)
        outer = jax.vmap(self.gradient_from)
        return outer(outer(gram).T) + jnp.diag(self.penalty())

    def curvature(self, params: jax.Array) -> Curvature:
        if self.constant_curvature is not None:
            return self.constant_curvature
        if self.precise:
            root, total = self.weighted_root(params, lambda r: r)  # NaN if the loss is not convex
            diagonal = jnp.sum(root**2, axis=0)
            curvature = Curvature.of_root(self.with_penalty(root), self.null_space)
        else:
            gram, total = self._gram(params)
            diagonal = jnp.abs(jnp.diagonal(gram))
            curvature = Curvature.of_matrix(gram + jnp.diag(self.penalty()), self.null_space)
            if self.coarse:
                curvature = curvature._replace(floor=jnp.maximum(curvature.floor, _COARSE_FLOOR))
        column_norms = jnp.sqrt(
            jnp.where(total > 0, diagonal / total, 0) * self.rows.total_weight()
        )
        return curvature._replace(reach=column_norms / curvature.scale, pivot=self._pivot())

    def line(self, point: Point, direction: jax.Array) -> Line:
        return _PredictionLine(self, point, direction)

    def costs(self, size: int) -> Costs:
        return Costs(hvp=1, hessian=int(self.constant_curvature is None))

    def work_per_pass(self) -> int:
        return self.matrix.rows * (self.matrix.columns + 20)

    def statistical_error(self, point: Point, curvature: Curvature) -> jax.Array:
        rows = self.rows
        counted = self.matrix.rows if rows.weights is None else jnp.count_nonzero(rows.weights)
        return point.scatter * curvature.reach / curvature.scale / jnp.sqrt(counted)

    def users_params(self, params: Any) -> Any:
        if self.centred and self.matrix.intercept:
            return add_to_last(params, -self.matrix.centre @ params[:-1])
        return params

    def centred_params(self, params: Any) -> Any:
        """The user's parameters, with the intercept moved to the centre of the columns."""
        if self.matrix.intercept:
            return add_to_last(params, self.matrix.centre @ params[:-1])
        return params

    def users_grad(self, grad: jax.Array) -> jax.Array:
        return self.replace(centred=False).gradient_from(grad) if self.centred else grad

    def penalty(self) -> jax.Array:
        """The penalty's curvature for each parameter: none for the intercept."""
        return jnp.where(jnp.arange(self.matrix.columns) < len(self.matrix.centre), self.l2, 0)

    def _gram(self, params: jax.Array) -> tuple[jax.Array, jax.Array]:
        """XᵀRX of the centred columns, and Σ|R|."""
        require_hessian_fits(len(params))

        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            curvatures = self.row_curvatures(block, rows, params)
            if self.coarse:
                block = block.replace(features=block.features.astype(jnp.float32))
            gram = block.gram(curvatures.astype(block.features.dtype)).astype(params.dtype)
            return gram, jnp.abs(curvatures).sum()

        upper, total = self.matrix.total(visit, self.rows)
        return from_upper(upper), total

    def _pivot(self) -> jax.Array | None:
        if self.centred or not self.matrix.intercept:
            return None
        return jnp.pad(self.matrix.centre, (0, 1))

    def _inner(self, params: Any) -> Any:
        """The parameters that give the same predictions from the centred columns."""
        return params if self.centred else self.centred_params(params)


class _PredictionLine(Line):
    """Predictions move linearly along a line, so after one pass a try costs O(n), not O(nd)."""

    def __init__(self, objective: LinearObjective, start: Point, direction: jax.Array) -> None:
        super().__init__(objective.at, start, direction)
        self.origin = self.origin._replace(point=None)
        self._objective = objective
        inner, inner_direction = objective._inner(start.params), objective._inner(direction)
        self._z, self._rate = objective.matrix.each_row(
            lambda block, rows: (rows.shift(block.times(inner)), block.times(inner_direction)),
            objective.rows,
        )

    def at(self, length: Any) -> Trial:
        length = jnp.asarray(length, self.direction.dtype)
        objective, rows = self._objective, self._objective.rows
        losses, slopes = objective.losses_and_slopes(self._z + length * self._rate, rows.targets)
        value, slope = rows.weigh(jnp.stack([losses, slopes * self._rate])).sum(axis=1)
        params = self.start.params + length * self.direction
        pull = objective.penalty() * params
        return Trial(length, value + 0.5 * pull @ params, slope + pull @ self.direction, None)

    def passes(self, trial: Trial) -> Any:
        return 2
