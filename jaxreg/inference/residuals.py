"""The training rows' residuals. Call these in full precision."""

import numpy as np

from jaxreg.inference.deviance import least_losses
from jaxreg.inference.fitted import Fitted
from jaxreg.inference.means.response import Response
from jaxreg.inference.pearson import Variance
from jaxreg.inference.rows import FittedRows
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.kernels import in_blocks
from jaxreg.runtime.precision import epsilon

KINDS = "response", "pearson", "deviance"


def residuals(fit: Fitted, kind: str) -> np.ndarray:
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}, not {kind!r}.")
    problem, rows = _fitted_rows(fit, "A residual")
    if kind == "deviance":
        found = np.concatenate([_deviance(fit, problem, part) for part in rows.parts()])
    elif kind == "response" or problem.loss.classes:
        found = np.concatenate([_response(fit, problem, part, kind) for part in rows.parts()])
    else:
        found = _pearson(fit, problem, rows)
        if not np.isfinite(found[rows.weights > 0]).all():
            raise ValueError(
                "Pearson's residuals need a smooth likelihood of one target, with its mean "
                "declared as in @jaxreg.loss(mean=jnp.exp); ask for 'deviance'."
            )
    if kind != "response" and fit.inference.weight_kind != "counts":
        roots = np.sqrt(rows.weights)[:, None]
        found = np.where(roots > 0, roots * found, 0)
    return found[:, 0] if found.shape[1] == 1 else found


def plotted_residuals(fit: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """z and Pearson's residuals, or minus the slopes where the model gives no variance."""
    problem, rows = _fitted_rows(fit, "A plot of residuals")
    loss, rows = problem.loss, rows.counted()
    if loss.dispersion or (loss.likelihood and loss.mean and not loss.classes):
        return rows.z, _pearson(fit, problem, rows)
    return rows.z, -np.concatenate([part.derivatives()[0] for part in rows.parts()])


def _fitted_rows(fit: Fitted, purpose: str) -> tuple[Problem, FittedRows]:
    problem = fit.inference.evidence_for(purpose).inputs.problem
    return problem, FittedRows.of(problem, fit.inference.params)


def _pearson(fit: Fitted, problem: Problem, rows: FittedRows) -> np.ndarray:
    variance = Variance.of(problem, rows.loss, rows.predictors.dtype)
    return np.concatenate([_directions(fit, p) * variance.residuals(*p[:3]) for p in rows.parts()])


def _deviance(fit: Fitted, problem: Problem, rows: FittedRows) -> np.ndarray:
    if rows.loss.is_quadratic and not rows.loss.extras:
        return _pearson(fit, problem, rows)
    excess = rows.losses() - least_losses(rows, bool(problem.loss.classes))
    if np.isnan(excess[rows.weights > 0]).any():
        raise ValueError("There is no deviance, as a row's loss can fall without end.")
    signs = 1 if rows.z.shape[1] > 1 else np.where(rows.derivatives()[0] > 0, -1, 1)
    return _directions(fit, rows) * signs * np.sqrt(2 * np.maximum(excess, 0))[:, None]


def _directions(fit: Fitted, rows: FittedRows) -> np.ndarray | int:
    """−1 where the mean falls as z rises, as under an inverse link, and otherwise 1."""
    if fit.loss.mean is None or rows.z.shape[1] > 1:
        return 1
    response = Response(fit)
    return np.copysign(1, response.means(response.predictors(rows.z))[1][:, :1, 0])


def _response(fit: Fitted, problem: Problem, rows: FittedRows, kind: str) -> np.ndarray:
    if problem.data.fields is not None:
        raise ValueError("y is a dict, so no one target can be compared; ask for 'deviance'.")
    y, z = rows.targets.reshape(len(rows.targets), -1), rows.z
    if problem.loss.classes:
        response = Response(fit, of_classes=True)
        chances = response.means(response.predictors(z))[0]
        differences = (y == fit.codes) - chances
        return differences if kind == "response" else differences / np.sqrt(chances)
    if problem.loss.mean is not None:
        means = in_blocks(problem.loss.mean, z.reshape(-1, *fit.row_shape)).reshape(len(z), -1)
    else:
        means = z
        # If z predicts y, then no z suits a row better than its own target.
        losses = rows.losses()
        slack = epsilon(z) ** 0.5 * (1 + np.abs(losses))
        if y.shape != z.shape or np.any(rows.at(y).losses() > losses + slack):
            raise ValueError(
                "z is not on the scale of the target's mean; declare that, as in "
                "@jaxreg.loss(mean=jnp.exp), or ask for 'deviance'."
            )
    if means.shape != y.shape:
        raise ValueError("The loss's mean is not shaped like the target; ask for 'deviance'.")
    return y - means
