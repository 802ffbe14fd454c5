"""The objective of a linear model: Σ cᵢ·loss(zᵢ, yᵢ) + ½·l2·‖w‖², with z = Xw + b.

JAX differentiates one row's loss with respect to z. With those slopes r and curvatures R, the
gradient is Xᵀr and the Hessian is XᵀRX, whatever the loss.
"""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from jaxreg.matrices.base import Block
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.arrangement import Arrangement, Centring
from jaxreg.objectives.base import Costs, require_hessian_fits
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.exact import exact_gradient
from jaxreg.objectives.gram import Gram
from jaxreg.objectives.krylov import Product, Units
from jaxreg.objectives.point import Line, Point
from jaxreg.objectives.preconditioning import preconditioned
from jaxreg.objectives.prediction_line import PredictionLine
from jaxreg.objectives.products import (
    kept_curvatures,
    kept_product,
    overlap_sums,
    row_curvatures,
    rows_that_matter,
)
from jaxreg.objectives.rows import MOST_CURVED_WIDTH, Rows, Terms
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library, usable
from jaxreg.runtime.precision import epsilon

# Up to this many numbers, each row's matrix of curvatures is kept from one product to the next.
_MOST_KEPT = 2**24
# Rows that add under this share to a penalty's curvature tie its parameter to no other.
_FAINT = 1e-3


class LinearObjective(RowObjective):
    #: Whether the intercept is that of the centred columns, which no timestamp can swamp.
    centred: bool = False
    #: Whether curvature comes from a QR factorisation of √R·X, in place of XᵀRX.
    precise: bool = False
    #: Whether the gradient is summed in doubled precision.
    exact: bool = False
    #: Whether XᵀRX is formed in float32, twice as fast, which will do to guide a step.
    coarse: bool = False
    #: Whether the loss stays the same when all the outputs move together.
    ignores_shifts: bool = False
    #: Directions that change no row's loss, as columns.
    null_space: Any = None
    #: The curvature everywhere, if the loss is quadratic and it has been computed.
    constant_curvature: Curvature | None = None

    @property
    def has_curved_valleys(self) -> bool:
        return False

    @property
    def is_quadratic(self) -> bool:
        return self.loss.is_quadratic

    @property
    def keeps_curvatures(self) -> bool:
        """Whether `hessian_product` evaluates the loss just once, for all its vectors."""
        width = self.loss.width
        has_room = width <= MOST_CURVED_WIDTH and self.matrix.rows * width**2 <= _MOST_KEPT
        return self.loss.is_scalar or (self.on_host and has_room)

    @functools.cached_property
    def arrangement(self) -> Arrangement:
        features, loss = len(self.matrix.centre), self.loss
        return Arrangement(features, self.matrix.intercept, loss.outputs or 1, loss.extras)

    @functools.cached_property
    def centring(self) -> Centring:
        return Centring(self.arrangement, self.matrix.centre)

    def predict(self, block: Block, params: Any) -> tuple[Any, Callable[..., Any]]:
        params = params if self.centred else self.centring.centred_params(params)
        return self.times(block, params), functools.partial(self.transposed_times, block)

    def evaluated(
        self, block: Block, rows: Rows, params: Any
    ) -> tuple[Any, Callable[..., Any], Terms]:
        def compute() -> tuple[Any, Terms]:
            return (z := self.predictors(block, rows, params)), self.loss.terms(z, rows)

        z, terms = block.recall(Terms, compute, self.loss, self.centred, rows, params)
        return z, functools.partial(self.transposed_times, block), terms

    def times(self, block: Block, params: Any) -> Any:
        """The predictors, for the intercepts of the centred columns."""
        if self.loss.is_scalar:
            return block.times(params)
        z = block.times(self.arrangement.table(params))
        return self.loss.predictors(z, self.arrangement.extra(params))

    def transposed_times(self, block: Block, slopes: Any) -> Any:
        if self.loss.is_scalar:
            return block.transposed_times(slopes.reshape(-1))
        outputs = self.arrangement.outputs
        table = block.transposed_times(slopes[:, :outputs])
        return self.arrangement.joined(table, slopes[:, outputs:].sum(axis=0))

    def row_gradients(self, block: Block, params: Any, slopes: Any) -> Any:
        if self.loss.is_scalar:
            return slopes * block.dense()
        outputs = self.arrangement.outputs
        tables = slopes[:, :outputs, None] * block.dense()[:, None]
        return self.arrangement.joined(tables, slopes[:, outputs:])

    def for_each_parameter(self, norms: Any) -> Any:
        return norms[self.arrangement.owners]

    def gradient_from(self, summed: Any) -> Any:
        return summed if self.centred else self.centring.users_grad(summed)

    def at(self, params: Any) -> Point:
        point = super().at(params)
        return point._replace(grad=_exact_gradient(self, params)) if self.exact else point

    def sizes(self, params: Any) -> Any:
        """A huge shift that the loss ignores would make any step look small."""
        if not self.ignores_shifts:
            return abs(params)
        return library().minimum(abs(params), self.arrangement.ranges(params))

    def exactly(self) -> Self | None:
        if self.exact or self.l2.dtype != np.float64:
            return None
        return self.replace(exact=True)

    @a_pass
    def hvp(self, params: Any, vector: Any) -> Any:
        def visit(block: Block, rows: Rows) -> Any:
            change, pull_back = self.predict(block, vector)
            return pull_back(self.loss.bends(self.predictors(block, rows, params), rows, change))

        return self.gradient_from(self.matrix.total(visit, self.rows)) + self.penalty() * vector

    def hessian_product(self, params: Any) -> Product:
        if not self.keeps_curvatures:
            return super().hessian_product(params)
        return functools.partial(kept_product, self, kept_curvatures(self, params))

    def rough_product(self, params: Any, scale: Any) -> Product:
        """Rows that a model has all but learnt, such as long documents, have no curvature left."""
        if not (self.loss.is_scalar and self.on_host and self.l2 > 0):
            return self.hessian_product(params)
        curvatures = kept_curvatures(self, params)
        matters = functools.partial(
            rows_that_matter, self.matrix, curvatures, self.penalty(), scale
        )
        matrix, kept = self.matrix.thinned(matters, curvatures)
        return functools.partial(kept_product, self.replace(matrix=matrix), kept)

    def units(self, params: Any) -> Units:
        diagonal, totals, concave, overlaps = overlap_sums(
            self, params, self.arrangement, self.ignores_shifts
        )
        xp, penalty = library(), self.penalty()
        scale = xp.sqrt(diagonal + penalty)
        lightest = self.l2_factors[: self.arrangement.coefficients].min(initial=np.inf)
        floor = self.l2 * xp.where(lightest < np.inf, lightest, 1)
        units = Units(
            scale,
            reach=self._column_norms(diagonal, totals) / usable(scale),
            least=xp.where((concave >= 0) & (self.loss.extras == 0), floor, -1),
            apart=diagonal < _FAINT * penalty,
            sums_are_exact=self.exact,
        )
        heavy = self.matrix.heavy_columns()
        return preconditioned(
            units, self.arrangement, heavy, overlaps, penalty, self.ignores_shifts
        )

    def hessian(self, params: Any) -> Any:
        gram = self.gram(params)[0]
        if not self.centred:
            gram = self.gradient_from(self.gradient_from(gram).T)
        return gram + library().diag(self.penalty())

    @a_pass
    def gram(self, params: Any) -> tuple[Any, Any]:
        """XᵀRX of the centred columns, and the sum of the sizes of R's diagonals."""
        require_hessian_fits(len(params))
        gram, totals = self.matrix.total(functools.partial(self.gram_sums, params), self.rows)
        return gram.assembled(self.arrangement), totals

    @a_pass
    def at_with_gram(self, params: Any) -> tuple[Point, Any]:
        """`at` and XᵀRX from one pass."""

        def visit(block: Block, rows: Rows) -> tuple[Any, Gram]:
            arguments = params, block.remembering(), rows
            return self.point_sums(*arguments), self.gram_sums(*arguments)[0]

        sums, gram = self.matrix.total(visit, self.rows)
        return self.point_from(params, *sums), gram.assembled(self.arrangement)

    def gram_sums(self, params: Any, block: Block, rows: Rows) -> tuple[Gram, Any]:
        """A block's part of `gram`."""
        curvatures = self.row_terms(block, rows, params).curvatures
        totals = abs(curvatures.diagonal(0, 1, 2)).sum(axis=0)
        dtype = np.float32 if self.coarse else params.dtype
        return Gram.of(block, curvatures, self.arrangement.outputs, dtype), totals

    def curvature(self, params: Any) -> Curvature:
        if self.constant_curvature is not None:
            return self.constant_curvature._replace(sums_are_exact=self.exact)
        if self.precise:
            root, totals = _convex_root(self, params)
            diagonal = (root**2).sum(axis=0)
            curvature = Curvature.of_root(self.with_penalty(root), self.null_space)
        else:
            gram, totals = self.gram(params)
            diagonal = abs(gram.diagonal())
            curvature = Curvature.of_matrix(gram + library().diag(self.penalty()), self.null_space)
        return curvature._replace(
            reach=self._column_norms(diagonal, totals) / curvature.scale,
            centring=None if self.centred else self.centring,
            sums_are_exact=self.exact,
        )

    def line(self, point: Point, direction: Any) -> Line:
        if self.exact or self.loss.width > MOST_CURVED_WIDTH:
            return super().line(point, direction)
        return PredictionLine(self, point, direction)

    def costs(self, size: int) -> Costs:
        return Costs(hvp=1, hessian=int(self.constant_curvature is None))

    def work_per_pass(self) -> int:
        return (self.matrix.entries + 20 * self.matrix.rows) * self.loss.width

    @a_pass
    def gradient_spread(self, params: Any) -> tuple[Any, Any]:
        def visit(block: Block, rows: Rows) -> Any:
            slopes = self.evaluated(block, rows, params)[2].slopes
            return self.transposed_times(block.squared(), slopes**2)

        return library().sqrt(self.matrix.total(visit, self.rows)), self.rows.counted()

    @a_pass
    def curves_along(self, params: Any, direction: Any, hidden: Any = 0) -> Any:
        way = direction if self.centred else self.centring.centred_params(direction)

        def visit(block: Block, rows: Rows) -> Any:
            z, change = self.predictors(block, rows, params), self.times(block, way)
            terms = self.times(block.mapped(abs), abs(way)).reshape(len(z), -1).max(axis=1)
            bend = (change * self.loss.bends(z, rows, change)).reshape(len(z), -1).sum(axis=1)
            most = abs(row_curvatures(self, block, rows, params)[0]).max(axis=1) * terms**2
            # Along dependent columns the terms of a row's change cancel, to well within this.
            return (bend > epsilon(way) ** 0.6 * most + hidden).any()

        return self.matrix.total(visit, self.rows, library().logical_or)

    def users_params(self, params: Any) -> Any:
        return self.centring.users_params(params) if self.centred else params

    def users_grad(self, grad: Any) -> Any:
        return self.centring.users_grad(grad) if self.centred else grad

    def _column_norms(self, diagonal: Any, totals: Any) -> Any:
        """Each column's norm, with the rows weighted by their share of the curvature."""
        xp, totals = library(), self.for_each_parameter(totals)
        return xp.sqrt(xp.where(totals > 0, diagonal / totals, 0) * _total_weight(self))


_exact_gradient = a_pass(lambda it, params: exact_gradient(it, it.arrangement, it.centred, params))
_total_weight = a_pass(lambda objective: objective.rows.total_weight())
#: NaN if the loss is not convex.
_convex_root = a_pass(lambda objective, params: objective.weighted_root(params, lambda r: r))
