"""Telling a minimum from a plateau, where derivatives at one point cannot."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.objectives.base import Objective
from jaxreg.objectives.curvature import Curvature
from jaxreg.objectives.krylov import scattered
from jaxreg.objectives.point import Point
from jaxreg.runtime.compiling import compiled
from jaxreg.runtime.precision import epsilon
from jaxreg.solving.progress import Progress

_RUNAWAY_GROWTH = 1e4


@compiled
def is_flat_minimum(objective: Objective, point: Point, flat: jax.Array) -> jax.Array:
    """Whether, along a direction without curvature, the function is level or rises both ways.

    That holds for a redundant parameter, and at the bottom of x⁴. It fails on a plateau, where the
    function rises on one side only or falls further out.
    """
    objective, params = objective.face(point), point.params
    here = objective.at(params)
    lengths = jnp.array([0.01, 0.1, 0.5, 1.0], params.dtype)
    points = lax.map(
        lambda t: objective.at(params + t * flat), jnp.concatenate([lengths, -lengths])
    )
    rises = jnp.nan_to_num(points.value - here.value, nan=jnp.inf).reshape(2, -1)
    # Stepping far along a direction that is flat only to rounding adds an error of its own.
    noise = here.rounding + epsilon(params) ** 1.5 * jnp.abs(objective.hvp(params, params) @ params)
    highest = rises.max(axis=1)
    one_sided = (highest.min() <= noise) & (highest.max() > 1e3 * noise)
    return jnp.isfinite(noise) & ~one_sided & jnp.all(rises >= -noise)


def probe(progress: Progress) -> jax.Array:
    """Roughly the way from the origin to here, which is the way that a runaway has come."""
    params, past = progress.point.params, jnp.minimum(progress.extent, 1)
    past = jnp.where(past > epsilon(params) ** 2, past, 1)
    return jnp.where(jnp.abs(params) > 1e-4 * past, params, past) * (1 + 0.1 * scattered(params))


def lost_in_a_valley(progress: Progress, curvature: Curvature) -> jax.Array:
    """Whether a parameter has grown enormously and now drowns in rounding.

    That is how a curved valley that falls for ever ends, and no straight probe can follow it.
    """
    size, first = jnp.abs(progress.point.params), jnp.abs(progress.first.params)
    grown = size > _RUNAWAY_GROWTH * jnp.where(first == 0, _RUNAWAY_GROWTH, first)
    blurred = curvature.uncertainty(progress.point) > epsilon(size) ** 0.3 * size
    return jnp.any(grown & blurred)
