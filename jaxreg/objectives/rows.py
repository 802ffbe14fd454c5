"""One row's loss as a function of its predictor: z, followed by any extra parameters.

With one output and nothing extra the predictor is a scalar, and otherwise a vector. Either way,
JAX's derivatives with respect to it are all that the solvers need of a loss.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.partition import gathered
from jaxreg.runtime.checks import scalar_result
from jaxreg.runtime.flat import Layout
from jaxreg.runtime.pinning import Pinned


class Rows(NamedTuple):
    """What each row holds besides its features."""

    targets: Any
    weights: jax.Array | None = None
    #: Shaped like the predictors.
    offsets: jax.Array | None = None

    def weigh(self, per_row: jax.Array) -> jax.Array:
        """Times the weights. A row of zero weight gives zero even if its loss overflows."""
        if self.weights is None:
            return per_row
        weights = self._weights_like(per_row)
        return jnp.where(weights == 0, 0, weights * per_row)

    def unweigh(self, per_row: jax.Array) -> jax.Array:
        if self.weights is None:
            return per_row
        weights = self._weights_like(per_row)
        return per_row / jnp.where(weights == 0, 1, weights)

    def shift(self, predictors: jax.Array) -> jax.Array:
        return predictors if self.offsets is None else predictors + self.offsets

    def total_weight(self) -> Any:
        return len(self.targets) if self.weights is None else self.weights.sum()

    def weights_on_host(self) -> np.ndarray:
        return np.ones(len(self.targets)) if self.weights is None else gathered(self.weights)

    def is_counted(self) -> jax.Array:
        return self.weigh(jnp.ones(len(self.targets))) > 0

    def counted(self) -> Any:
        """The number of rows that have any weight."""
        return len(self.targets) if self.weights is None else jnp.count_nonzero(self.weights)

    def _weights_like(self, per_row: jax.Array) -> jax.Array:
        assert self.weights is not None
        return jnp.expand_dims(self.weights, range(1, per_row.ndim))


@dataclasses.dataclass(frozen=True)
class RowFunction:
    """A user's loss, called with a predictor. Methods take all the rows of a block."""

    function: Pinned
    #: The length of z; None if z is a scalar.
    outputs: int | None = None
    extra: Layout | None = None

    @property
    def extras(self) -> int:
        return 0 if self.extra is None else self.extra.size

    @property
    def is_scalar(self) -> bool:
        return self.outputs is None and self.extra is None

    @property
    def width(self) -> int:
        """The number of entries in a predictor."""
        return (self.outputs or 1) + self.extras

    def __call__(self, predictor: jax.Array, y: jax.Array) -> jax.Array:
        def summed() -> Any:
            value = self.function(*self._arguments(predictor, y))
            # A loss for one target serves for several, one each.
            return (
                value.sum() if y.ndim and getattr(value, "shape", ()) == (self.outputs,) else value
            )

        return scalar_result("The loss", summed).astype(predictor.dtype)

    def predictors(self, z: jax.Array, extra: jax.Array) -> jax.Array:
        if self.is_scalar:
            return z.reshape(len(z))
        return jnp.hstack([z.reshape(len(z), -1), jnp.broadcast_to(extra, (len(z), len(extra)))])

    def losses_and_slopes(self, predictors: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.vmap(jax.value_and_grad(self))(predictors, y)

    def curvatures(self, predictors: jax.Array, y: jax.Array) -> jax.Array:
        """A square matrix for each row, even if the predictor is a scalar."""
        curvatures = jax.vmap(jax.jacfwd(jax.grad(self)))(predictors, y)
        return curvatures.reshape(-1, self.width, self.width)

    def _arguments(self, predictor: jax.Array, y: jax.Array) -> tuple[Any, ...]:
        if self.is_scalar:
            return predictor, y
        z = predictor[0] if self.outputs is None else predictor[: self.outputs]
        if self.extra is None:
            return z, y
        return z, y, self.extra.unflatten(predictor[self.outputs or 1 :])
