"""Summaries of figures that are functions of the parameters. Call these in full precision."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.inference.fitted import Fitted
from jaxreg.inference.means.effects import marginal_effects
from jaxreg.inference.naming import no_such_parameter, parameter_names
from jaxreg.inference.reporting import remarks
from jaxreg.inference.reporting.summary import Summary, wald_summary
from jaxreg.inference.uncertainty import Uncertainty
from jaxreg.runtime.checks import traced_call
from jaxreg.runtime.tracing import use_in_this_precision


def of_function(
    fit: Fitted, function: Callable[[Any], Any], uncertainty: Uncertainty, level: float
) -> Summary:
    if not callable(function):
        raise TypeError(
            f"function must be a function of the parameters, such as lambda p: jnp.exp(p['x0']), "
            f"not {function!r}."
        )
    known, names = parameter_names(fit), list[str]()

    def figures(params: list[jax.Array]) -> jax.Array:
        try:
            found = traced_call(
                "The function", lambda: function(dict(zip(known, params, strict=True)))
            )
        except KeyError as error:
            raise no_such_parameter(error.args[0], known) from None
        items = found.items() if isinstance(found, Mapping) else [("estimate", found)]
        arrays = {str(name): jnp.asarray(value, float) for name, value in items}
        if not any(array.size for array in arrays.values()):
            raise ValueError("The function must return a number, or a dict of numbers.")
        names[:] = (
            name + (str(list(index)) if index else "")
            for name, array in arrays.items()
            for index in np.ndindex(array.shape)
        )
        return jnp.concatenate([array.ravel() for array in arrays.values()])

    params = list(fit.inference.params.astype(float))
    use_in_this_precision(figures, params)
    columns, values = jax.jacrev(lambda p: (figures(p),) * 2, has_aux=True)(params)
    gradients = np.column_stack(list(map(np.asarray, columns)))
    runs_away = gradients[:, list(uncertainty.statistics.infinite)].any(axis=1)
    estimate = np.where(runs_away & np.isnan(uncertainty.of(gradients)[0]), np.nan, values)
    return _summary(fit, "By the delta method.", names, estimate, gradients, uncertainty, level)


def of_effects(fit: Fitted, uncertainty: Uncertainty, level: float) -> Summary:
    evidence = fit.inference.evidence_for("A marginal effect")
    names, effects, gradients = marginal_effects(fit, evidence.inputs)
    loss, is_weighted = fit.loss, fit.inference.weight_kind is not None
    has_mean = loss.mean or loss.classes or evidence.information.objective.loss.is_quadratic
    subject = "the predicted mean" if has_mean else "z, as the loss declares no mean"
    title = f"{'Weighted average' if is_weighted else 'Average'} marginal effects on {subject}."
    return _summary(fit, title, names, effects, gradients, uncertainty, level)


def _summary(
    fit: Fitted,
    title: str,
    names: list[str],
    estimate: np.ndarray,
    gradients: np.ndarray,
    uncertainty: Uncertainty,
    level: float,
) -> Summary:
    errors, freedoms = uncertainty.of(gradients)
    errors[np.isnan(estimate)] = np.nan
    is_blank, is_rough = np.isnan(errors), ~np.isfinite(gradients).all(axis=1)
    rests = is_blank & gradients[:, np.isnan(uncertainty.std_error)].any(axis=1)
    notes = [
        *remarks.listed(
            "Rests on a parameter that has no standard error", np.array(names)[rests].tolist()
        ),
        *remarks.listed("Has no slope here", np.array(names)[is_rough & ~rests].tolist()),
        *remarks.listed(
            "Has no variance beyond rounding, as when a column is far from zero",
            np.array(names)[is_blank & ~rests & ~is_rough].tolist(),
        ),
        *remarks.cautions(fit, uncertainty),
    ]
    heading = [remarks.about_model(fit)[0], title, f"{uncertainty.describe()}."]
    fields: dict[str, Any] = {"freedom": uncertainty.freedom, "heading": heading, "notes": notes}
    return wald_summary(names, estimate, errors, freedoms, level, **fields)
