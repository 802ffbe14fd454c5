"""What linear and nonlinear models share: a loss for each row, given that row's prediction z."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.dense import SmallMatrix
from jaxreg.objectives.base import Objective, require_hessian_fits
from jaxreg.objectives.point import Point
from jaxreg.runtime.checks import scalar_result
from jaxreg.runtime.precision import epsilon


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

    def total_weight(self) -> Any:
        return len(self.targets) if self.weights is None else self.weights.sum()


class RowObjective(Objective):
    """Σ cᵢ·loss(zᵢ, yᵢ) + ½·Σ penaltyⱼ·paramsⱼ². Subclasses say what z is."""

    loss: Callable[[Any, Any], Any]
    matrix: DesignMatrix
    rows: Rows
    l2: jax.Array

    def predict(self, block: Block, params: jax.Array) -> tuple[jax.Array, Callable[..., Any]]:
        """The block's z without offsets, and the map from slopes in z to a gradient."""
        raise NotImplementedError

    def jacobian(self, block: Block, params: jax.Array) -> jax.Array:
        raise NotImplementedError

    def penalty(self) -> jax.Array:
        """The penalty's curvature for each parameter."""
        raise NotImplementedError

    def at(self, params: jax.Array) -> Point:
        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            z, pull_back = self.predict(block, params)
            z = rows.shift(z)
            losses, slopes = self.losses_and_slopes(z, rows.targets)
            # Without the barrier, XLA evaluates the loss again for each sum.
            losses, slopes = lax.optimization_barrier((rows.weigh(losses), rows.weigh(slopes)))
            terms = jnp.abs(losses).sum() + jnp.abs(slopes) @ jnp.abs(z)
            return jnp.stack([losses.sum(), terms, slopes @ rows.unweigh(slopes)]), pull_back(
                slopes
            )

        (value, terms, squares), grad = self.matrix.total(visit, self.rows)
        pull = self.penalty() * params
        penalty = 0.5 * pull @ params
        rounding = 64 * epsilon(params) * (terms + penalty)
        return Point(
            params, value + penalty, self.gradient_from(grad) + pull, rounding, jnp.sqrt(squares)
        )

    def gradient_from(self, summed: jax.Array) -> jax.Array:
        """The loss's gradient, from the sum of what `predict`'s maps gave."""
        return summed

    def gauss_newton_root(self, params: jax.Array) -> jax.Array:
        root, _ = self.weighted_root(params, jnp.abs)
        return self.with_penalty(jax.vmap(self.gradient_from)(root))

    def weighted_root(
        self, params: jax.Array, adjust: Callable[[jax.Array], jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        """A triangle T with TᵀT = JᵀRJ, and ΣR, for R the rows' curvatures after `adjust`."""
        require_hessian_fits(len(params))

        def triangle(*parts: jax.Array) -> jax.Array:
            factor = jnp.linalg.qr(jnp.concatenate(parts), mode="r")
            return jnp.pad(factor, ((0, len(params) - len(factor)), (0, 0)))

        def visit(block: Block, rows: Rows) -> tuple[jax.Array, jax.Array]:
            curvatures = adjust(self.row_curvatures(block, rows, params))
            return triangle(
                self.jacobian(block, params) * jnp.sqrt(curvatures)[:, None]
            ), curvatures.sum()

        return self.matrix.total(visit, self.rows, lambda a, b: triangle(a, b) if a.ndim else a + b)

    def with_penalty(self, root: jax.Array) -> jax.Array:
        return jnp.concatenate([root, jnp.diag(jnp.sqrt(self.penalty()))])

    def without_centring(self) -> Self:
        return self.replace(matrix=self.matrix.replace(centre=0 * self.matrix.centre))

    def row_count(self) -> int:
        return self.matrix.rows

    def minibatch(self, indices: jax.Array) -> Self:
        rows = jax.tree.map(lambda column: column[indices], self.rows)
        weights = rows.weigh(jnp.full_like(rows.targets, self.matrix.rows / len(indices)))
        matrix = SmallMatrix(self.matrix.centre, self.matrix.intercept, self.matrix.take(indices))
        return self.replace(matrix=matrix, rows=rows._replace(weights=weights))

    def row_loss(self, z: jax.Array, y: jax.Array) -> jax.Array:
        return scalar_result("The loss", self.loss, z, y).astype(z.dtype)

    def losses_and_slopes(self, z: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.vmap(jax.value_and_grad(self.row_loss))(z, targets)

    def row_curvatures(self, block: Block, rows: Rows, params: jax.Array) -> jax.Array:
        z = rows.shift(self.predict(block, params)[0])
        return rows.weigh(jax.vmap(jax.jacfwd(jax.grad(self.row_loss)))(z, rows.targets))
