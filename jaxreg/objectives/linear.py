"""The objective of a linear model: Σ cᵢ·loss(zᵢ, yᵢ) + ½·l2·‖w‖², with z = Xw + b.

JAX differentiates one row's loss with respect to z. With those slopes r and curvatures R, the
gradient is Xᵀr and the Hessian is XᵀRX, whatever the loss.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.matrices.base import Block, DesignMatrix, from_upper
from jaxreg.objectives.base import Costs, Objective, require_hessian_fits
from jaxreg.objectives.curvature import Curvature, add_to_last
from jaxreg.objectives.point import Line, Point, Trial
from jaxreg.runtime.checks import scalar_result
from jaxreg.runtime.precision import epsilon

_COARSE_FLOOR = 1e-5


class Rows(NamedTuple):
    """What each row holds besides its features."""

    targets: jax.Array
    weights: jax.Array | None = None
    offsets: jax.Array | None = None

    def weigh(self, per_row: jax.Array) -> jax.Array:
        """Times the weights. A row of zero weight gives zero even if its loss overflows."""
        if self.weights is None:
            return per_row
        return jnp.where(self.weights == 0, 0, self.weights * per_row)

    def unweigh(self, per_row: jax.Array) -> jax.Array:
        if self.weights is None:
            return per_row
        return per_row / jnp.where(self.weights == 0, 1, self.weights)

    def shift(self, z: jax.Array) -> jax.Array:
        return z if self.offsets is None else z + self.offsets

    def count(self) -> Any:
        return len(self.targets) if self.weights is None else self.weights.sum()


class LinearObjective(Objective):
    loss: Callable[[Any, Any], Any]
    matrix: DesignMatrix
    rows: Rows
    l2: jax.Array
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

    def at(self, params: jax.Array) -> Point:
        inner = self._inner(params)

        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            z = rows.shift(block.times(inner))
            losses, slopes = self.losses_and_slopes(z, rows.targets)
            # Without the barrier, XLA evaluates the loss again for each sum.
            losses, weighted = lax.optimization_barrier((rows.weigh(losses), rows.weigh(slopes)))
            terms = jnp.abs(losses).sum() + jnp.abs(weighted) @ jnp.abs(z)
            squares = weighted @ rows.unweigh(weighted)
            return jnp.stack([losses.sum(), terms, squares]), block.transposed_times(weighted)

        (value, terms, squares), grad = self.matrix.total(visit, self.rows)
        pull = self.penalty() * params
        penalty = 0.5 * pull @ params
        rounding = 64 * epsilon(params) * (terms + penalty)
        return Point(params, value + penalty, self._outer(grad) + pull, rounding, jnp.sqrt(squares))

    def hvp(self, params: jax.Array, vector: jax.Array) -> jax.Array:
        inner, inner_vector = self._inner(params), self._inner(vector)

        def visit(block: Block, rows: Rows) -> jax.Array:
            curvatures = self._row_curvatures(block, rows, inner)
            return block.transposed_times(curvatures * block.times(inner_vector))

        return self._outer(self.matrix.total(visit, self.rows)) + self.penalty() * vector

    def hessian(self, params: jax.Array) -> jax.Array:
        gram, _ = self._gram(params)
        outer = jax.vmap(self._outer)
        return outer(outer(gram).T) + jnp.diag(self.penalty())

    def curvature(self, params: jax.Array) -> Curvature:
        if self.constant_curvature is not None:
            return self.constant_curvature
        if self.precise:
            root, total = self._root(params)
            diagonal = jnp.sum(root**2, axis=0)
            stacked = jnp.concatenate([root, jnp.diag(jnp.sqrt(self.penalty()))])
            curvature = Curvature.of_root(stacked, self.null_space)
        else:
            gram, total = self._gram(params)
            diagonal = jnp.abs(jnp.diagonal(gram))
            curvature = Curvature.of_matrix(gram + jnp.diag(self.penalty()), self.null_space)
            if self.coarse:
                curvature = curvature._replace(floor=jnp.maximum(curvature.floor, _COARSE_FLOOR))
        column_norms = jnp.sqrt(jnp.where(total > 0, diagonal / total, 0) * self.rows.count())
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
        return self.replace(centred=False)._outer(grad) if self.centred else grad

    def penalty(self) -> jax.Array:
        """The penalty's curvature for each parameter: none for the intercept."""
        return jnp.where(jnp.arange(self.matrix.columns) < len(self.matrix.centre), self.l2, 0)

    def row_loss(self, z: jax.Array, y: jax.Array) -> jax.Array:
        return scalar_result("The loss", self.loss, z, y).astype(z.dtype)

    def losses_and_slopes(self, z: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.vmap(jax.value_and_grad(self.row_loss))(z, targets)

    def _row_curvatures(self, block: Block, rows: Rows, inner: jax.Array) -> jax.Array:
        second_derivative = jax.vmap(jax.jacfwd(jax.grad(self.row_loss)))
        return rows.weigh(second_derivative(rows.shift(block.times(inner)), rows.targets))

    def _gram(self, params: jax.Array) -> tuple[jax.Array, jax.Array]:
        """XᵀRX of the centred columns, and Σ|R|."""
        require_hessian_fits(len(params))
        inner = self._inner(params)

        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            curvatures = self._row_curvatures(block, rows, inner)
            if self.coarse:
                block = block.replace(features=block.features.astype(jnp.float32))
            gram = block.gram(curvatures.astype(block.features.dtype)).astype(params.dtype)
            return gram, jnp.abs(curvatures).sum()

        upper, total = self.matrix.total(visit, self.rows)
        return from_upper(upper), total

    def _root(self, params: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A triangle T with TᵀT = XᵀRX, and ΣR. It is NaN if the loss is not convex here."""
        require_hessian_fits(len(params))
        inner = self._inner(params)

        def triangle(*parts: jax.Array) -> jax.Array:
            factor = jnp.linalg.qr(jnp.concatenate(parts), mode="r")
            return jnp.pad(factor, ((0, len(params) - len(factor)), (0, 0)))

        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            curvatures = self._row_curvatures(block, rows, inner)
            return triangle(block.dense() * jnp.sqrt(curvatures)[:, None]), curvatures.sum()

        return self.matrix.total(visit, self.rows, lambda a, b: triangle(a, b) if a.ndim else a + b)

    def _pivot(self) -> jax.Array | None:
        if self.centred or not self.matrix.intercept:
            return None
        return jnp.pad(self.matrix.centre, (0, 1))

    def _inner(self, params: Any) -> Any:
        """The parameters that give the same predictions from the centred columns."""
        return params if self.centred else self.centred_params(params)

    def _outer(self, grad: jax.Array) -> jax.Array:
        """The transpose of `_inner`."""
        pivot = self._pivot()
        return grad if pivot is None else grad + pivot * grad[-1]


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
