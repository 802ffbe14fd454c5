"""What linear and nonlinear models share: a loss for each row, given that row's predictor."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.matrices.base import Block, DesignMatrix
from jaxreg.matrices.drawing import taken
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.base import Objective, require_hessian_fits
from jaxreg.objectives.gram import stacked_root
from jaxreg.objectives.point import VALUE_NOISE, Point
from jaxreg.objectives.rows import Rows, Terms, TracedLoss
from jaxreg.runtime.arrays import library, usable
from jaxreg.runtime.linalg import eigh
from jaxreg.runtime.precision import epsilon, under_transformation


class RowObjective(Objective):
    """Σ cᵢ·loss(zᵢ, yᵢ) + ½·Σ penaltyⱼ·paramsⱼ². Subclasses say what z is."""

    loss: TracedLoss
    matrix: DesignMatrix
    rows: Rows
    l2: Any
    #: How much of `l2` falls on each parameter.
    l2_factors: Any

    @property
    def on_host(self) -> bool:
        return self.matrix.on_host

    @property
    def curves_by_differences(self) -> bool:
        return self.loss.function.program.has_backward_rules

    def predict(self, block: Block, params: Any) -> tuple[Any, Callable[..., Any]]:
        """The block's predictors without offsets, and the map from their slopes to a gradient."""
        raise NotImplementedError

    def row_gradients(self, block: Block, params: Any, slopes: Any) -> Any:
        """What `predict`'s map gives for each row alone. `slopes` is (rows, width)."""
        raise NotImplementedError

    def penalised(self) -> np.ndarray:
        """Which parameters the penalties apply to."""
        return self.l2_factors > 0

    def for_each_parameter(self, norms: Any) -> Any:
        """From a norm for each entry of the predictor, one for each parameter."""
        raise NotImplementedError

    def penalty(self) -> Any:
        """The penalty's curvature for each parameter."""
        return self.l2 * self.l2_factors

    @a_pass
    def at(self, params: Any) -> Point:
        sums = self.matrix.total(functools.partial(self.point_sums, params), self.rows)
        return self.point_from(params, *sums)

    def point_sums(self, params: Any, block: Block, rows: Rows) -> tuple[Any, ...]:
        """A block's part of what `point_from` takes."""
        xp = library()
        z, pull_back, (losses, slopes, _) = self.evaluated(block, rows, params)
        if under_transformation():  # or XLA evaluates the loss again for each sum
            losses, slopes = lax.optimization_barrier((losses, slopes))
        sizes = abs(losses).sum() + abs(slopes * z).sum()
        squares = xp.einsum("n...,n...->...", slopes, rows.unweigh(slopes))
        return losses.sum(), sizes, squares, pull_back(slopes)

    def point_from(self, params: Any, value: Any, sizes: Any, squares: Any, grad: Any) -> Point:
        pull = self.penalty() * params
        penalty = 0.5 * (pull @ params)
        rounding = VALUE_NOISE * epsilon(params) * (sizes + penalty)
        norms = library().sqrt(squares)
        scatter = norms if self.loss.is_scalar else self.for_each_parameter(norms)
        return Point(params, value + penalty, self.gradient_from(grad) + pull, rounding, scatter)

    def gradient_from(self, summed: Any) -> Any:
        """The loss's gradient, from the sum of what `predict`'s maps gave."""
        return summed

    def predictors(self, block: Block, rows: Rows, params: Any) -> Any:
        return rows.shift(self.predict(block, params)[0])

    def evaluated(
        self, block: Block, rows: Rows, params: Any
    ) -> tuple[Any, Callable[..., Any], Terms]:
        """The predictors with their offsets, `predict`'s map, and the loss's terms there."""
        z, pull_back = self.predict(block, params)
        return (z := rows.shift(z)), pull_back, self.loss.terms(z, rows)

    def row_terms(self, block: Block, rows: Rows, params: Any) -> Terms:
        """The loss's terms, with their curvatures."""
        if not under_transformation():
            terms = self.evaluated(block, rows, params)[2]
            if terms.curvatures is not None:
                return terms
        return self.loss.terms(self.predictors(block, rows, params), rows, curved=True)

    def gauss_newton_matrix(self, params: Any) -> Any:
        def visit(block: Block, rows: Rows) -> Any:
            jacobian, _ = self._weighted_jacobian(block, rows, params, abs)
            return jacobian.T @ jacobian

        return self.matrix.total(visit, self.rows) + library().diag(self.penalty())

    @a_pass
    def gauss_newton_root(self, params: Any) -> Any:
        return self.with_penalty(self.gradient_from(self.weighted_root(params, abs)[0]))

    def weighted_root(self, params: Any, adjust: Callable[[Any], Any]) -> tuple[Any, Any]:
        """A triangle T with TᵀT = JᵀRJ, and the sum of the diagonals of R.

        R holds the rows' curvatures, with `adjust` applied to their eigenvalues.
        """
        require_hessian_fits(len(params))
        rows_of = functools.partial(self._weighted_jacobian, params=params, adjust=adjust)
        return stacked_root(self.matrix, rows_of, self.rows)

    def with_penalty(self, root: Any) -> Any:
        xp = library()
        return xp.concatenate([root, xp.diag(xp.sqrt(self.penalty()))])

    def row_count(self) -> int:
        return self.matrix.rows

    def on_rows(self, indices: Any) -> Self:
        rows = jax.tree.map(lambda all: all[indices], self.rows)
        return self.replace(matrix=taken(self.matrix, indices), rows=rows)

    def minibatch(self, indices: jax.Array) -> Self:
        batch = self.on_rows(indices)
        shares = jnp.full(len(indices), self.matrix.rows / len(indices), self.l2.dtype)
        return batch.replace(rows=batch.rows._replace(weights=batch.rows.weigh(shares)))

    def _weighted_jacobian(
        self, block: Block, rows: Rows, params: Any, adjust: Callable[[Any], Any]
    ) -> tuple[Any, Any]:
        roots = _square_roots(self.row_terms(block, rows, params).curvatures, adjust)
        gradients = functools.partial(self.row_gradients, block, params)
        stacked = library().concatenate([gradients(roots[..., k]) for k in range(roots.shape[2])])
        return stacked, (roots**2).sum(axis=(0, 2))


def _square_roots(matrices: Any, adjust: Callable[[Any], Any]) -> Any:
    """For each symmetric R, an L with LLᵀ = R."""
    xp = library()
    if matrices.shape[-1] == 1:
        return xp.sqrt(adjust(matrices))
    # Scaling keeps a small curvature from drowning in the rounding of a large one.
    scale = usable(xp.sqrt(abs(xp.diagonal(matrices, axis1=1, axis2=2))))[..., None]
    values, vectors = eigh(matrices / scale / scale.mT)
    values = xp.where(abs(values) < 64 * epsilon(values), 0, values)
    return scale * vectors * xp.sqrt(adjust(values))[:, None]
