"""What linear and nonlinear models share: a loss for each row, given that row's predictor."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.dense import SmallMatrix
from jaxreg.objectives.base import Objective, require_hessian_fits
from jaxreg.objectives.curvature import scaled
from jaxreg.objectives.point import Point
from jaxreg.objectives.rows import RowFunction, Rows
from jaxreg.runtime.precision import epsilon


class RowObjective(Objective):
    """Σ cᵢ·loss(zᵢ, yᵢ) + ½·Σ penaltyⱼ·paramsⱼ². Subclasses say what z is."""

    loss: RowFunction
    matrix: DesignMatrix
    rows: Rows
    l2: Any

    def predict(self, block: Block, params: jax.Array) -> tuple[jax.Array, Callable[..., Any]]:
        """The block's predictors without offsets, and the map from their slopes to a gradient."""
        raise NotImplementedError

    def row_gradients(self, block: Block, params: jax.Array, slopes: jax.Array) -> jax.Array:
        """What `predict`'s map gives for each row alone. `slopes` is (rows, width)."""
        raise NotImplementedError

    def penalised(self) -> np.ndarray:
        """Which parameters the penalties apply to."""
        raise NotImplementedError

    def for_each_parameter(self, norms: jax.Array) -> jax.Array:
        """From a norm for each entry of the predictor, one for each parameter."""
        raise NotImplementedError

    def penalty(self) -> jax.Array:
        """The penalty's curvature for each parameter."""
        return jnp.where(self.penalised(), self.l2, 0)

    def at(self, params: jax.Array) -> Point:
        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            z, pull_back = self.predict(block, params)
            z = rows.shift(z)
            losses, slopes = self.loss.losses_and_slopes(z, rows.targets)
            # Without the barrier, XLA evaluates the loss again for each sum.
            losses, slopes = lax.optimization_barrier((rows.weigh(losses), rows.weigh(slopes)))
            terms = jnp.abs(losses).sum() + jnp.vdot(jnp.abs(slopes), jnp.abs(z))
            squares = jnp.vecdot(slopes, rows.unweigh(slopes), axis=0)
            return jnp.hstack([losses.sum(), terms, squares]), pull_back(slopes)

        sums, grad = self.matrix.total(visit, self.rows)
        pull = self.penalty() * params
        penalty = 0.5 * pull @ params
        rounding = 64 * epsilon(params) * (sums[1] + penalty)
        norms = jnp.sqrt(sums[2:])
        scatter = norms[0] if self.loss.is_scalar else self.for_each_parameter(norms)
        return Point(params, sums[0] + penalty, self.gradient_from(grad) + pull, rounding, scatter)

    def gradient_from(self, summed: jax.Array) -> jax.Array:
        """The loss's gradient, from the sum of what `predict`'s maps gave."""
        return summed

    def predictors(self, block: Block, rows: Rows, params: jax.Array) -> jax.Array:
        return rows.shift(self.predict(block, params)[0])

    def row_curvatures(self, block: Block, rows: Rows, params: jax.Array) -> jax.Array:
        return rows.weigh(self.loss.curvatures(self.predictors(block, rows, params), rows.targets))

    def scaled_hessian(self, params: jax.Array) -> tuple[jax.Array, jax.Array, Any]:
        """The `scale`, `matrix` and `reach` of `curvature`, with nothing factorised."""
        return *scaled(self.hessian(params), None), 1.0

    def gauss_newton_matrix(self, params: jax.Array) -> jax.Array:
        def visit(block: Block, rows: Rows) -> jax.Array:
            jacobian, _ = self._weighted_jacobian(block, rows, params, jnp.abs)
            return jacobian.T @ jacobian

        return self.matrix.total(visit, self.rows) + jnp.diag(self.penalty())

    def gauss_newton_root(self, params: jax.Array) -> jax.Array:
        root, _ = self.weighted_root(params, jnp.abs)
        return self.with_penalty(jax.vmap(self.gradient_from)(root))

    def weighted_root(
        self, params: jax.Array, adjust: Callable[[jax.Array], jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        """A triangle T with TᵀT = JᵀRJ, and the sum of the diagonals of R.

        R holds the rows' curvatures, with `adjust` applied to their eigenvalues.
        """
        require_hessian_fits(len(params))

        def triangle(*parts: jax.Array) -> jax.Array:
            factor = jnp.linalg.qr(jnp.concatenate(parts), mode="r")
            return jnp.pad(factor, ((0, len(params) - len(factor)), (0, 0)))

        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            jacobian, totals = self._weighted_jacobian(block, rows, params, adjust)
            return triangle(jacobian), totals

        def combine(a: jax.Array, b: jax.Array) -> jax.Array:
            return triangle(a, b) if a.ndim == 2 else a + b

        return self.matrix.in_dense_blocks().total(visit, self.rows, combine)

    def with_penalty(self, root: jax.Array) -> jax.Array:
        return jnp.concatenate([root, jnp.diag(jnp.sqrt(self.penalty()))])

    def row_count(self) -> int:
        return self.matrix.rows

    def on_rows(self, indices: jax.Array) -> Self:
        matrix = SmallMatrix(self.matrix.centre, self.matrix.intercept, self.matrix.take(indices))
        return self.replace(matrix=matrix, rows=jax.tree.map(lambda all: all[indices], self.rows))

    def minibatch(self, indices: jax.Array) -> Self:
        batch = self.on_rows(indices)
        shares = jnp.full(len(indices), self.matrix.rows / len(indices), self.l2.dtype)
        return batch.replace(rows=batch.rows._replace(weights=batch.rows.weigh(shares)))

    def _weighted_jacobian(
        self, block: Block, rows: Rows, params: jax.Array, adjust: Callable[[jax.Array], jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        roots = _square_roots(self.row_curvatures(block, rows, params), adjust)
        gradients = jax.vmap(lambda slopes: self.row_gradients(block, params, slopes), 2)(roots)
        return gradients.reshape(-1, len(params)), jnp.sum(roots**2, axis=(0, 2))


def _square_roots(matrices: jax.Array, adjust: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """For each symmetric R, an L with LLᵀ = R."""
    if matrices.shape[-1] == 1:
        return jnp.sqrt(adjust(matrices))
    # Scaling keeps a small curvature from drowning in the rounding of a large one.
    scale = jnp.sqrt(jnp.abs(jnp.diagonal(matrices, axis1=1, axis2=2)))[..., None]
    scale = jnp.where(scale == 0, 1, scale)
    values, vectors = jnp.linalg.eigh(matrices / scale / scale.mT)
    values = jnp.where(jnp.abs(values) < 64 * epsilon(values), 0, values)
    return scale * vectors * jnp.sqrt(adjust(values))[:, None]
