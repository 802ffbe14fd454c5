"""XᵀRX when each row's curvature R is a matrix, over the outputs and the extra parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import Block, from_upper
from jaxreg.objectives.arrangement import Arrangement


class Gram(NamedTuple):
    """The distinct parts of the matrix, in a form that adds up over blocks of rows."""

    #: An upper triangle for each pair of outputs.
    between_outputs: jax.Array
    #: For each extra parameter, a table of its terms with the others, and its terms with its kind.
    extra_tables: jax.Array | None = None
    between_extras: jax.Array | None = None

    @classmethod
    def of(cls, block: Block, curvatures: jax.Array, outputs: int) -> "Gram":
        if outputs == 1:
            between = block.gram(curvatures[:, 0, 0])[None]
        else:
            between = block.grams(curvatures[:, *np.triu_indices(outputs)].T)
        extras = curvatures.shape[1] - outputs
        if not extras:
            return cls(between)
        mixed = block.transposed_times(
            curvatures[:, outputs:, :outputs].reshape(-1, extras * outputs)
        )
        among = curvatures[:, outputs:, outputs:].sum(axis=0)
        return cls(between, mixed.reshape(extras, outputs, -1), among)

    def assembled(self, arrangement: Arrangement) -> jax.Array:
        """The symmetric matrix, in the order of the parameters."""
        outputs, size = arrangement.outputs, arrangement.size - arrangement.extras
        squares = jax.vmap(from_upper)(self.between_outputs)
        matrix = squares[0]
        if outputs > 1:
            pairs = np.zeros((outputs, outputs), int)
            pairs[np.triu_indices(outputs)] = np.arange(len(squares))
            matrix = squares[np.maximum(pairs, pairs.T)].transpose(0, 2, 1, 3).reshape(size, size)
            order = arrangement.joined(np.arange(size).reshape(outputs, -1), np.arange(0))
            matrix = matrix[order][:, order]
        if self.extra_tables is None:
            return matrix
        last_rows = arrangement.joined(self.extra_tables, self.between_extras)
        return jnp.vstack([jnp.hstack([matrix, last_rows[:, :size].T]), last_rows])
