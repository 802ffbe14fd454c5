"""Finding out that a linear model has no finite minimum, and which columns are to blame.

Some rows' losses fall for ever as z goes to +∞, or to −∞: those of a label in logistic regression,
or of a zero count. If a direction moves only such rows, each its own way, no minimum is finite.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matrices.base import Block
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.rowwise import Rows
from jaxreg.runtime.compiling import compiled

# Near enough that even a naive formula for the loss neither overflows nor rounds to a constant.
_DISTANCES = (0.5, 5.0, 60.0, 80.0)
_LISTED_COLUMNS = 10


def explain_runaway(
    objective: LinearObjective, suspects: list[Any], columns: tuple[Any, ...] | None
) -> str | None:
    """A message, if one column or a direction among `suspects` proves that no minimum is finite."""
    ways = np.asarray(_ways_down(objective))
    counted = (
        ways if objective.rows.weights is None else ways[np.asarray(objective.rows.weights) > 0]
    )
    if not counted.any():
        return None
    if objective.matrix.intercept and abs(counted.sum()) == len(counted):
        return (
            "No finite minimum: y has only one class (every row's loss falls as the intercept "
            "moves the same way)."
        )
    if objective.l2 > 0:
        return None
    guilty = _separating_columns(objective, ways, suspects)
    if not len(guilty):
        return None
    names = [repr(columns[j]) if columns else str(j) for j in guilty[:_LISTED_COLUMNS]]
    more = f" and {len(guilty) - len(names)} more" if len(guilty) > len(names) else ""
    subject = "column {} separates" if len(guilty) == 1 else "columns {} separate"
    return (
        f"No finite minimum: {subject.format(', '.join(names) + more)} the targets, wholly or in "
        "part, so the loss falls for ever as the coefficients grow. Add a penalty, such as l2=1."
    )


def _separating_columns(objective: LinearObjective, ways: np.ndarray, suspects: list[Any]) -> Any:
    alone, spread = map(np.asarray, _single_columns(objective, ways))
    if alone.any():
        return np.flatnonzero(alone)
    features = len(spread)
    sizes = np.pad(spread, (0, objective.matrix.intercept), constant_values=1)
    for suspect in map(np.asarray, suspects):
        effects = np.abs(suspect) * sizes
        # Coefficients that do have a finite limit still creep a little.
        for negligible in (0.1, 1e-3, 1e-6, 0):
            kept = effects > negligible * effects[:features].max(initial=0)
            if np.isfinite(effects).all() and _separates(objective, ways, suspect * kept):
                return np.flatnonzero(kept[:features])
    return []


@compiled
def _ways_down(objective: LinearObjective) -> jax.Array:
    """For each row, +1 or −1 if its loss levels off downward that way without end, else 0."""
    targets = objective.rows.targets

    def falls(way: jax.Array) -> jax.Array:
        def at(distance: jax.Array) -> tuple[jax.Array, jax.Array]:
            return objective.losses_and_slopes(jnp.full_like(targets, way * distance), targets)

        losses, slopes = jax.lax.map(at, jnp.array(_DISTANCES, targets.dtype))
        first, near, *far = way * slopes
        levels_off = jnp.abs(jnp.stack(far)).max(axis=0) < 1e-9 * jnp.abs(first)
        # A hinge is level from some point on, but an endless fall only ever slows down.
        return (first < near) & (near < 0) & levels_off & (losses[-1] <= losses[0])

    right, left = jax.lax.map(falls, jnp.array([1, -1], targets.dtype))
    return right.astype(targets.dtype) - left


@compiled
def _single_columns(objective: LinearObjective, ways: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Which columns separate by themselves, and each column's largest distance from the centre."""
    matrix = objective.matrix

    def visit(block: Block, per_row: tuple[Rows, jax.Array]) -> jax.Array:
        rows, ways = per_row
        counted = rows.weigh(jnp.ones_like(ways)) > 0
        groups = jnp.stack([ways >= 0, ways <= 0]) & counted
        values = jnp.stack([block.features, -block.features])[:, None]
        return jnp.max(jnp.where(groups[..., None], values, -jnp.inf), axis=2)

    highs, negated_lows = matrix.total(visit, (objective.rows, ways), jnp.maximum)
    lows = -negated_lows
    # Rows that may only go up must lie on one side of a threshold, and the others on the other.
    if matrix.intercept:
        splits = (lows[0] >= highs[1]) | (lows[1] >= highs[0])
        varies = highs.max(axis=0) > lows.min(axis=0)
    else:
        splits = ((lows[0] >= 0) & (highs[1] <= 0)) | ((lows[1] >= 0) & (highs[0] <= 0))
        varies = (highs.max(axis=0) > 0) | (lows.min(axis=0) < 0)
    return splits & varies, jnp.maximum(highs, negated_lows).max(axis=0)


@compiled
def _separates(objective: LinearObjective, ways: jax.Array, direction: jax.Array) -> jax.Array:
    """Whether a direction of the centred parameters moves some rows, and all only their own way."""
    tolerance = jnp.finfo(direction.dtype).eps ** 0.6

    def visit(block: Block, per_row: tuple[Rows, jax.Array]) -> jax.Array:
        rows, ways = per_row
        moves = block.times(direction)
        terms = block.replace(features=jnp.abs(block.features)).times(jnp.abs(direction))
        moved = rows.weigh(jnp.abs(moves) - tolerance * terms) > 0
        return jnp.stack([moved.any(), (moved & (moves * ways <= 0)).any()])

    moved, wrong_way = objective.matrix.total(visit, (objective.rows, ways), jnp.logical_or)
    return moved & ~wrong_way
