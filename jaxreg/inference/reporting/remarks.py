"""The sentences above and below a summary's table."""

from collections.abc import Iterable

import numpy as np

from jaxreg.inference.fitted import Fitted
from jaxreg.inference.goodness import Goodness
from jaxreg.inference.naming import joined
from jaxreg.inference.uncertainty import Uncertainty
from jaxreg.models.weighting import UNSTATED
from jaxreg.wording import words


def about_model(fit: Fitted) -> list[str]:
    target = f" of {fit.encoding.target}" if fit.encoding and fit.encoding.target else ""
    dropped = f" ({fit.dropped:,} dropped for missing values)" if fit.dropped else ""
    penalties = "".join(f", {name} = {x:g}" for name, x in (("l2", fit.l2), ("l1", fit.l1)) if x)
    lines = [f"Model{target}: {fit.loss!r} loss, {fit.rows:,} rows{dropped}{penalties}."]
    if fit.classes is not None and fit.coef.ndim == 1 and fit.classes.dtype.kind in "US":
        lines.append(f"Classes, from low z to high: {', '.join(map(repr, fit.classes.tolist()))}.")
    if fit.classes is not None and fit.coef.ndim == 2 and len(fit.coef) > 1:
        # What rounding, or the tolerance under a penalty, leaves of a sum that is zero.
        are_centred = np.all(np.abs(fit.coef.sum(axis=0)) <= 1e-4 * np.abs(fit.coef).sum(axis=0))
        coding = (
            "Coefficients sum to zero over the classes"
            if are_centred
            else "No class is a reference"
        )
        if are_centred or fit.loss.classes:
            lines.append(f"{coding}; the difference of two classes' is a log odds ratio.")
    return [*lines, fit.message]


def about_errors(fit: Fitted, uncertainty: Uncertainty, goodness: Goodness) -> list[str]:
    """The kind of errors, the figures of the whole fit, and how the weights were taken."""
    figures = {
        "deviance": goodness.deviance if goodness.r_squared is None else None,
        "R²": goodness.r_squared,
        "dispersion": uncertainty.statistics.dispersion,
        "log-likelihood": goodness.log_likelihood,
        "AIC": goodness.aic,
    }
    shown = "; ".join(f"{name} {x:.6g}" for name, x in figures.items() if x is not None and x == x)
    lines = [f"{uncertainty.describe()}."]
    if shown:
        lacks = goodness.lacks_constant and goodness.log_likelihood is not None
        mark = " (the likelihood lacks a constant, so compare only within this loss)" * lacks
        lines.append(f"Fit: {shown}{mark}.")
    weight_kind, kind = fit.inference.weight_kind, uncertainty.kind
    if weight_kind == UNSTATED:
        taken = "precision" if kind == "model" else "sampling"
        has_likelihood = goodness.log_likelihood is not None and kind != "model"
        also = ", and as precision for the likelihood" * has_likelihood
        lines.append(f"Weights: their kind is not stated, so they are taken as {taken}{also}.")
    elif weight_kind:
        lines.append(f"Weights: {weight_kind}.")
    return lines


def about_parameters(fit: Fitted, uncertainty: Uncertainty, names: list[str]) -> list[str]:
    """Why some have no standard error, or fewer degrees of freedom."""
    statistics = uncertainty.statistics
    blank = set(np.flatnonzero(np.isnan(uncertainty.std_error)).tolist())
    unit = "cluster" if uncertainty.clusters else "row"
    source = "the Hessian" if _overlooks_straight_rows(fit, uncertainty) else "the data"
    reasons: dict[str, Iterable[int]] = {
        "No finite estimate": statistics.infinite,
        f"Not determined by {source}, so not tested": statistics.unidentified,
        "On a bound, so not tested": statistics.held,
    }
    if statistics.residual_freedom:
        reasons[f"Determined by a {unit} of leverage 1, whose error no residual shows"] = {*blank}
    notes = []
    for reason, places in reasons.items():
        notes += listed(reason, [names[j] for j in sorted(blank.intersection(places))])
        blank.difference_update(places)
    if not statistics.residual_freedom:
        notes.append(
            "The weights, which count rows, sum to no more than the parameters."
            if fit.inference.weight_kind == "counts"
            else "There are no more rows than parameters."
        )
    counts = [f"{names[j]} ({count:.1f})" for j, count in uncertainty.dominated.items()]
    return notes + listed("A few rows dominate, so t has fewer degrees of freedom", counts)


def cautions(fit: Fitted, uncertainty: Uncertainty) -> list[str]:
    """What any figure that rests on these errors should be read with."""
    notes = []
    if _overlooks_straight_rows(fit, uncertainty):
        notes.append("Few rows have curvature, which only smoothed and bootstrap errors allow for.")
    elif fit.inference.needs_smoothing() and uncertainty.kind == "smoothed":
        notes.append(
            "Few rows have curvature, so it is averaged over the uncertainty in each row's z."
        )
    if uncertainty.kind == "model" and not (fit.loss.likelihood or fit.loss.dispersion):
        notes.append("These errors hold only if the loss is exactly a negative log-likelihood.")
    if fit.l2:
        notes.append("l2 shrinks the estimates toward 0, and the intervals do not allow for it.")
    return notes


def _overlooks_straight_rows(fit: Fitted, uncertainty: Uncertainty) -> bool:
    return fit.inference.needs_smoothing() and uncertainty.kind not in ("smoothed", "bootstrap")


def about_dispersion(fit: Fitted, uncertainty: Uncertainty, ratio: float | None) -> list[str]:
    if ratio is None:
        return []
    found = f"Overdispersion: the targets vary {ratio:,.1f} times as much as the model allows"
    remedies = [words().loss("negative_binomial") + " for counts"] * (fit.loss.classify is None)
    if uncertainty.kind == "model":
        robust = words().option("kind", "HC1" if fit.inference.clusters else "HC3")
        return [f"{found}, so these errors are too small. Use {', or '.join([robust, *remedies])}."]
    advice = "".join(f" To model it, use {remedy}." for remedy in remedies)
    return [f"{found}. These errors allow for that, but the likelihood does not.{advice}"]


def listed(what: str, names: list[str]) -> list[str]:
    return [f"{what}: {joined(names)}."] if names else []
