"""How well a model fits: its likelihood, its deviance or R², and how much the targets vary."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.inference.constants import summed_constants
from jaxreg.inference.deviance import least_losses
from jaxreg.inference.information import Information
from jaxreg.inference.pearson import Sums, Variance
from jaxreg.inference.rows import FittedRows
from jaxreg.matrices.features import is_on_devices
from jaxreg.models.inputs import Inputs
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.rowwise import RowObjective

# Below this ratio of variances, the model's errors are less than a fifth too small.
_OVERDISPERSED = 1.5
# And it must be this many of its own standard errors above 1.
_BEYOND_CHANCE = 4


class Goodness(NamedTuple):
    """Each is None where it does not apply."""

    log_likelihood: float | None = None
    aic: float | None = None
    #: Whether those two lack a term that is the same for all fits of the loss to these rows.
    lacks_constant: bool = False
    deviance: float | None = None
    r_squared: float | None = None
    #: Pearson's dispersion, if it is far above the 1 that the model takes it for.
    overdispersion: float | None = None
    #: How many parameters the data determine.
    parameters: float = 0.0
    #: Minus the log-likelihood of a quadratic loss with a dispersion, up to a constant.
    profiled_loss: float | None = None

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        information: Information,
        sums: Sums,
        dispersion: float | None,
        freedom: float,
        parameters: float,
    ) -> "Goodness":
        problem, objective = inputs.problem, information.objective
        loss = problem.loss
        if not (loss.likelihood or _is_squares(objective)):
            return cls()
        figures: dict[str, Any] = {"parameters": parameters, "deviance": np.nan}
        has_likelihood = loss.likelihood and inputs.weight_kind != "sampling"
        if not is_on_devices(problem.data.X):  # where the rows are to stay
            rows = FittedRows.of(problem, objective.users_params(information.centred)).counted()
            if _is_squares(objective):
                figures["deviance"], figures["r_squared"] = _squares(problem, rows)
            else:
                least = rows.weights @ least_losses(rows, bool(loss.classes))
                figures["deviance"] = np.maximum(2 * (sums.loss - least), 0)
            if has_likelihood and dispersion is None and freedom:
                figures["overdispersion"] = _overdispersion(inputs, rows, freedom)
        if has_likelihood:
            figures |= _likelihood(inputs, objective, sums, dispersion, figures["deviance"])
            figures["aic"] = np.nan if problem.l2 else 2 * (parameters - figures["log_likelihood"])
        return cls(**{name: np.asarray(x).item() for name, x in figures.items() if np.isfinite(x)})


def _is_squares(objective: RowObjective) -> bool:
    return objective.loss.is_quadratic and not objective.loss.extras


def _likelihood(
    inputs: Inputs, objective: RowObjective, sums: Sums, dispersion: float | None, deviance: float
) -> dict[str, Any]:
    problem, are_counts = inputs.problem, inputs.weight_kind == "counts"
    has_one_target = problem.data.y.ndim == 1 or problem.data.fields is not None
    figures: dict[str, Any] = {"log_likelihood": -sums.loss}
    if dispersion is not None:
        count = sums.weight if are_counts else sums.rows
        # The saddlepoint's likelihood at its best dispersion, which is exact for squares.
        spreads = (sums.products if _is_squares(objective) else np.array([[deviance]])) / count
        figures["log_likelihood"] = -count / 2 * (np.linalg.slogdet(spreads)[1] + len(spreads))
        if _is_squares(objective):
            figures["profiled_loss"] = -figures["log_likelihood"]
            dispersion = spreads[0, 0] if dispersion > 0 else np.nan
    if problem.loss.constant is None or not has_one_target:
        return figures | {"lacks_constant": True}
    scale = np.float64(1 if dispersion is None else dispersion)
    constants = summed_constants(
        problem, objective, scale, are_counts or problem.data.weights is None
    )
    return figures | {"log_likelihood": -sums.loss / scale - constants}


def _squares(problem: Problem, rows: FittedRows) -> tuple[float, float]:
    """The residual sum of squares, and R² against a model with only the offset and a level."""

    def sums(rows: FittedRows) -> Any:
        terms = ((part.weights, *part.derivatives()) for part in rows.parts())
        return sum(np.array([w @ (r**2 / c), w @ r, w @ c]) for w, r, c in terms)

    data, z = problem.data.on_host(), np.zeros(rows.z.shape)
    if data.offset is not None:
        counted = slice(None) if data.weights is None else data.weights > 0
        z += data.offset[counted].reshape(len(z), -1)
    total, slope, curvature = sums(rows.at(z))
    if problem.intercept or problem.model:
        total = sums(rows.at(z - slope / curvature))[0]
    left = sums(rows)[0].sum()
    return left, 1 - left / total.sum()


def _overdispersion(inputs: Inputs, rows: FittedRows, freedom: float) -> float:
    """NaN unless there is any."""
    y, is_pooled = rows.targets, inputs.weight_kind != "counts" and np.any(rows.weights != 1)
    if not rows.loss.is_scalar or y.ndim > 1 or (not is_pooled and np.all((y == 0) | (y == 1))):
        return np.nan  # the mean of single labels leaves their variance no freedom
    variance = Variance(ends=[y.min(), y.max()])
    squares = sum(p.weights @ variance.residuals(*p[:3])[:, 0] ** 2 for p in rows.parts())
    usual = max(_OVERDISPERSED, 1 + _BEYOND_CHANCE * np.sqrt(2 / freedom))
    return squares / freedom if squares / freedom > usual else np.nan
