"""What a loss leaves out of the negative log-likelihood."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jaxreg.inference.derivatives import weighting_of
from jaxreg.matrices.passes import a_pass
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rows import RowFunction
from jaxreg.objectives.rowwise import RowObjective
from jaxreg.runtime.arrays import library
from jaxreg.runtime.kernels import each_value
from jaxreg.runtime.tracing import Traced, shaped, trace


def summed_constants(
    problem: Problem, objective: RowObjective, dispersion: float, are_counts: bool
) -> float:
    """What the loss leaves out of the negative log-likelihood."""
    loss = problem.loss
    constant, form = loss.constant, "repeated"
    if not are_counts and (loss.dispersion or loss.pooled_constant):
        constant, form = (
            (constant, "precise") if loss.dispersion else (loss.pooled_constant, "pooled")
        )
    number = shaped((), np.dtype(float))
    y = shaped(objective.rows.targets.shape[1:], np.dtype(float))
    of_targets = functools.partial(_of_targets, constant, problem.row_loss)
    match trace(of_targets, y, number).program.closed.jaxpr.outvars:
        case [Literal(val=0)]:  # as for classes, which so have nothing to compile
            return 0.0
    of_row = trace(functools.partial(_constant, of_targets, form), y, number, number)
    return float(_summed_constants(objective, of_row, np.float64(dispersion)))


def _of_targets(constant: Any, loss: RowFunction, y: Any, dispersion: Any) -> Any:
    return constant(loss.target(y), dispersion)


def _constant(constant: Any, form: str, y: Any, weight: Any, dispersion: Any) -> Any:
    if form == "repeated":
        return jnp.where(weight > 0, weight * constant(y, dispersion), 0)
    return jnp.where(
        weight > 0, constant(y, weight if form == "pooled" else dispersion / weight), 0
    )


@a_pass
def _summed_constants(objective: RowObjective, constant: Traced, dispersion: Any) -> Any:
    y, weights = objective.rows.targets.astype(float), weighting_of(objective.rows, False).weights
    return each_value(constant, y, weights, library().broadcast_to(dispersion, len(y))).sum()
