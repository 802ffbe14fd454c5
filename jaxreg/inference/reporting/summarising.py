"""The summary of a fit's own parameters. Call these in full precision."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxreg.inference.fitted import Fitted
from jaxreg.inference.naming import extra_names, parameter_names, parameters_of, term_places
from jaxreg.inference.profile import profile_margins
from jaxreg.inference.ratios import require_likelihood
from jaxreg.inference.reporting import remarks
from jaxreg.inference.reporting.summary import FoldedTerm, Summary, wald_summary
from jaxreg.inference.reporting.thresholds import thresholds
from jaxreg.inference.uncertainty import Uncertainty, critical_values
from jaxreg.inference.wald import wald_test

INTERVALS = "wald", "profile"
# The twelve months are still worth reading one by one.
_MOST_LEVELS_SHOWN = 12


def summarise(
    fit: Fitted, kind: str | None, level: float, intervals: str, options: dict[str, Any]
) -> Summary:
    if intervals not in INTERVALS:
        raise ValueError(f"intervals must be one of {INTERVALS}, not {intervals!r}.")
    if intervals == "profile":
        _require_profile(fit, kind, options)
        kind = "model"
    inference, names, heading = fit.inference, parameter_names(fit), remarks.about_model(fit)
    estimate, extras = inference.params.astype(float), len(extra_names(fit))
    if inference.obstacle:
        blank, notes = np.full(len(names), np.nan), [f"No standard errors: {inference.obstacle}."]
        return wald_summary(
            names, estimate, blank, blank, level, extras, heading=heading, notes=notes
        )

    uncertainty, goodness = Uncertainty(inference, kind, options), inference.goodness()
    estimate[list(uncertainty.statistics.infinite)] = np.nan
    summary = wald_summary(
        *(names, estimate, uncertainty.std_error, uncertainty.freedoms, level, extras),
        freedom=uncertainty.freedom,
        log_likelihood=goodness.log_likelihood,
        aic=goodness.aic,
        dispersion=uncertainty.statistics.dispersion,
        deviance=goodness.deviance,
        r_squared=goodness.r_squared,
        thresholds=thresholds(fit, uncertainty, level),
        heading=heading + remarks.about_errors(fit, uncertainty, goodness),
        notes=[
            *remarks.about_parameters(fit, uncertainty, names),
            *remarks.about_dispersion(fit, uncertainty, goodness.overdispersion),
            *remarks.cautions(fit, uncertainty),
        ],
        _folded=list(_folded_terms(fit, uncertainty)),
    )
    return _profiled(fit, summary, uncertainty) if intervals == "profile" else summary


def _require_profile(fit: Fitted, kind: str | None, options: dict[str, Any]) -> None:
    purpose, instead = "A profile interval", "Wald's intervals, the default, do not"
    has_clusters = fit.inference.clusters or options.get("clusters") is not None
    require_likelihood(fit, purpose, has_clusters, instead)
    if kind not in (None, "model"):
        raise ValueError(f"{purpose} takes the model as true, so it cannot go with {kind} errors.")
    if fit.inference.needs_smoothing():
        raise ValueError(f"{purpose} needs a loss that curves at most rows; {instead}.")
    if fit.inference.evidence_for(purpose).bounds is not None:
        raise ValueError(f"{purpose} needs a fit without bounds; {instead}.")


def _profiled(fit: Fitted, summary: Summary, uncertainty: Uncertainty) -> Summary:
    information = fit.inference.evidence_for("A profile interval").information
    critical = critical_values(uncertainty.freedoms, summary.level)
    lower, upper = summary.lower, summary.upper
    if not information.objective.is_quadratic:  # for which Wald's intervals are the profile's
        down, up = profile_margins(information, summary.std_error, critical)
        lower, upper = summary.estimate - down, summary.estimate + up
    failed = np.flatnonzero((np.isnan(lower) | np.isnan(upper)) & (summary.std_error > 0))
    lost = remarks.listed("The profile could not be followed", [summary.names[j] for j in failed])
    heading = [*summary.heading, "Intervals: profile likelihood."]
    return dataclasses.replace(
        summary, lower=lower, upper=upper, heading=heading, notes=summary.notes + lost
    )


def _folded_terms(fit: Fitted, uncertainty: Uncertainty) -> Iterator[FoldedTerm]:
    if fit.encoding is None or fit.model is not None:
        return
    design = fit.encoding.design
    for term, columns in zip(design.terms, term_places(fit.encoding), strict=True):
        factors = [design.factors[part.factor] for part in term]
        if any(len(factor.levels or ()) > _MOST_LEVELS_SHOWN for factor in factors):
            places = parameters_of(fit, columns)
            known = [place for place in places if uncertainty.std_error[place] > 0]
            text = f"{len(places):,} coefficients"
            with contextlib.suppress(ValueError):  # as with fewer clusters than levels
                some = f" of {len(known):,}" * (len(known) < len(places))
                test = known and wald_test(fit.inference.params, uncertainty, known)
                text += f"; joint test{some}: {test}" if test else ""
            yield FoldedTerm(":".join(str(factor.source.name) for factor in factors), places, text)
