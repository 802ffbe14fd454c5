"""The objective of a linear model: Σ cᵢ·loss(zᵢ, yᵢ) + ½·l2·‖w‖², with z = Xw + b.

JAX differentiates one row's loss with respect to z. With those slopes r and curvatures R, the
gradient is Xᵀr and the Hessian is XᵀRX, whatever the loss.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import Block
from jaxreg.objectives.arrangement import Arrangement, Centring
from jaxreg.objectives.base import Costs, require_hessian_fits
from jaxreg.objectives.curvature import Curvature, scaled
from jaxreg.objectives.gram import Gram
from jaxreg.objectives.krylov import Product
from jaxreg.objectives.point import Line, Point, Trial
from jaxreg.objectives.rows import Rows
from jaxreg.objectives.rowwise import RowObjective

COARSE_FLOOR = 1e-5


class LinearObjective(RowObjective):
    #: Whether the intercept is that of the centred columns, which no timestamp can swamp.
    centred: bool = False
    #: Whether curvature comes from a QR factorisation of √R·X, in place of XᵀRX.
    precise: bool = False
    #: Whether XᵀRX is formed in float32, twice as fast, which will do for a preconditioner.
    coarse: bool = False
    #: Whether the loss stays the same when all the outputs move together.
    ignores_shifts: bool = False
    #: Directions that change no row's loss, as columns.
    null_space: jax.Array | None = None
    #: The curvature everywhere, if the loss is quadratic and it has been computed.
    constant_curvature: Curvature | None = None

    @property
    def has_curved_valleys(self) -> bool:
        return False

    @property
    def arrangement(self) -> Arrangement:
        features, loss = len(self.matrix.centre), self.loss
        return Arrangement(features, self.matrix.intercept, loss.outputs or 1, loss.extras)

    @property
    def centring(self) -> Centring:
        return Centring(self.arrangement, self.matrix.centre)

    def predict(self, block: Block, params: jax.Array) -> tuple[jax.Array, Callable[..., Any]]:
        params = params if self.centred else self.centring.centred_params(params)
        return self.times(block, params), lambda slopes: self._transposed_times(block, slopes)

    def times(self, block: Block, params: jax.Array) -> jax.Array:
        """The predictors, for the intercepts of the centred columns."""
        if self.loss.is_scalar:
            return block.times(params)
        z = block.times(self.arrangement.table(params))
        return self.loss.predictors(z, self.arrangement.extra(params))

    def row_gradients(self, block: Block, params: jax.Array, slopes: jax.Array) -> jax.Array:
        outputs = self.arrangement.outputs
        tables = slopes[:, :outputs, None] * block.dense()[:, None]
        return self.arrangement.joined(tables, slopes[:, outputs:])

    def penalised(self) -> np.ndarray:
        return np.arange(self.arrangement.size) < self.arrangement.coefficients

    def for_each_parameter(self, norms: jax.Array) -> jax.Array:
        return norms[self.arrangement.owners()]

    def gradient_from(self, summed: jax.Array) -> jax.Array:
        return summed if self.centred else self.centring.users_grad(summed)

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        def slopes(predictors: jax.Array, rows: Rows) -> jax.Array:
            return rows.weigh(self.loss.losses_and_slopes(predictors, rows.targets)[1])

        def visit(block: Block, rows: Rows) -> jax.Array:
            change, pull_back = self.predict(block, vector)
            here = self.predictors(block, rows, params)
            return pull_back(jax.jvp(lambda z: slopes(z, rows), (here,), (change,))[1])

        return self.gradient_from(self.matrix.total(visit, self.rows)) + self.penalty() * vector

    def hessian_product(self, params: jax.Array) -> Product:
        if not self.loss.is_scalar:
            return super().hessian_product(params)  # a matrix for each row is too much to keep
        curvatures = self._scalar_curvatures(params)

        def product(vector: jax.Array) -> jax.Array:
            def visit(block: Block, curvatures: jax.Array) -> jax.Array:
                change, pull_back = self.predict(block, vector)
                return pull_back(curvatures * change)

            summed = self.matrix.total(visit, curvatures)
            return self.gradient_from(summed) + self.penalty() * vector

        return product

    def hessian_scale(self, params: jax.Array) -> tuple[jax.Array, Any]:
        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            sizes = jnp.abs(jnp.diagonal(self.row_curvatures(block, rows, params), 0, 1, 2))
            return self._transposed_times(block.mapped(jnp.square), sizes), sizes.sum(axis=0)

        diagonal, totals = self.matrix.total(visit, self.rows)
        scale = jnp.sqrt(diagonal + self.penalty())
        return scale, self._column_norms(diagonal, totals) / jnp.where(scale == 0, 1, scale)

    def least_curvature(self, params: jax.Array) -> Any:
        if not self.loss.is_scalar:
            return super().least_curvature(params)
        return jnp.where(self._scalar_curvatures(params).min() >= 0, self.l2, -1)

    def hessian(self, params: jax.Array) -> jax.Array:
        gram, _ = self._gram(params)
        return self.gradient_from(self.gradient_from(gram).T) + jnp.diag(self.penalty())

    def scaled_hessian(self, params: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        gram, totals = self._gram(params)
        scale, matrix = scaled(gram + jnp.diag(self.penalty()), self.null_space)
        return scale, matrix, self._column_norms(jnp.abs(jnp.diagonal(gram)), totals) / scale

    def curvature(self, params: jax.Array) -> Curvature:
        if self.constant_curvature is not None:
            return self.constant_curvature
        if self.precise:
            root, totals = self.weighted_root(params, lambda r: r)  # NaN if the loss is not convex
            diagonal = jnp.sum(root**2, axis=0)
            curvature = Curvature.of_root(self.with_penalty(root), self.null_space)
        else:
            gram, totals = self._gram(params)
            diagonal = jnp.abs(jnp.diagonal(gram))
            curvature = Curvature.of_matrix(gram + jnp.diag(self.penalty()), self.null_space)
            if self.coarse:
                curvature = curvature._replace(floor=jnp.maximum(curvature.floor, COARSE_FLOOR))
        reach = self._column_norms(diagonal, totals) / curvature.scale
        return curvature._replace(reach=reach, centring=None if self.centred else self.centring)

    def line(self, point: Point, direction: jax.Array) -> Line:
        return _PredictionLine(self, point, direction)

    def costs(self, size: int) -> Costs:
        return Costs(hvp=1, hessian=int(self.constant_curvature is None))

    def work_per_pass(self) -> int:
        return (self.matrix.entries + 20 * self.matrix.rows) * self.loss.width

    def statistical_error(self, point: Point, scale: jax.Array, reach: Any) -> jax.Array:
        return point.scatter * reach / scale / jnp.sqrt(self.rows.counted()).astype(scale.dtype)

    def users_params(self, params: Any) -> Any:
        return self.centring.users_params(params) if self.centred else params

    def users_grad(self, grad: jax.Array) -> jax.Array:
        return self.centring.users_grad(grad) if self.centred else grad

    def _scalar_curvatures(self, params: jax.Array) -> jax.Array:
        return self.matrix.each_row(
            lambda block, rows: self.row_curvatures(block, rows, params)[:, 0, 0], self.rows
        )

    def _transposed_times(self, block: Block, slopes: jax.Array) -> jax.Array:
        if self.loss.is_scalar:
            return block.transposed_times(slopes.reshape(-1))
        outputs = self.arrangement.outputs
        table = block.transposed_times(slopes[:, :outputs])
        return self.arrangement.joined(table, slopes[:, outputs:].sum(axis=0))

    def _gram(self, params: jax.Array) -> tuple[jax.Array, jax.Array]:
        """XᵀRX of the centred columns, and the sum of the sizes of R's diagonals."""
        require_hessian_fits(len(params))

        def visit(block: Block, rows: Rows) -> tuple[Gram, jax.Array]:
            curvatures = self.row_curvatures(block, rows, params)
            totals = jnp.abs(jnp.diagonal(curvatures, 0, 1, 2)).sum(axis=0)
            if self.coarse:
                block = block.mapped(lambda entries: entries.astype(jnp.float32))
                curvatures = curvatures.astype(jnp.float32)
            gram = Gram.of(block, curvatures, self.arrangement.outputs)
            return jax.tree.map(lambda part: part.astype(params.dtype), gram), totals

        gram, totals = self.matrix.total(visit, self.rows)
        return gram.assembled(self.arrangement), totals

    def _column_norms(self, diagonal: jax.Array, totals: jax.Array) -> jax.Array:
        """Each column's norm, with the rows weighted by their share of the curvature."""
        totals = totals[0] if self.loss.is_scalar else self.for_each_parameter(totals)
        return jnp.sqrt(jnp.where(totals > 0, diagonal / totals, 0) * self.rows.total_weight())


class _PredictionLine(Line):
    """Predictions move linearly along a line, so after one pass a try costs O(n), not O(nd)."""

    def __init__(self, objective: LinearObjective, start: Point, direction: jax.Array) -> None:
        super().__init__(objective.at, start, direction)
        self.origin = self.origin._replace(point=None)
        self._objective = objective
        self._z, self._rate = objective.matrix.each_row(
            lambda block, rows: (
                objective.predictors(block, rows, start.params),
                objective.predict(block, direction)[0],
            ),
            objective.rows,
        )

    def at(self, length: Any) -> Trial:
        length = jnp.asarray(length, self.direction.dtype)
        objective, rows = self._objective, self._objective.rows
        z = self._z + length * self._rate
        losses, slopes = objective.loss.losses_and_slopes(z, rows.targets)
        rates = (slopes * self._rate).reshape(len(z), -1).sum(axis=1)
        value, slope = jnp.stack([rows.weigh(losses), rows.weigh(rates)]).sum(axis=1)
        params = self.start.params + length * self.direction
        pull = objective.penalty() * params
        return Trial(length, value + 0.5 * pull @ params, slope + pull @ self.direction, None)

    def passes(self, trial: Trial) -> Any:
        return 2
