"""What `jaxreg fit` prints: a summary to read, or JSON for another program."""

import dataclasses
import json
import math
from typing import Any, NamedTuple

import numpy as np

from jaxreg.cli.console import counted
from jaxreg.cli.datasets import Dataset
from jaxreg.inference.reporting.summary import COLUMNS, Summary
from jaxreg.regression.answers import Fit
from jaxreg.regression.validation import Validation
from jaxreg.runtime.devices import describe_device

_SCORE_NAMES = {
    "r2": "R²",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "mean_loss": "mean loss",
}
_FIGURES = "deviance", "r_squared", "dispersion", "log_likelihood", "aic"


class FitReport(NamedTuple):
    dataset: Dataset
    fit: Fit
    summary: Summary
    #: The summary exponentiated, and the marginal effects, if they are wanted.
    ratios: Summary | None
    effects: Summary | None
    #: The kind of standard errors; None if there are none.
    errors: str | None
    validation: Validation | None
    #: The number of held-out `rows`, and the scores on them.
    scores: dict[str, float] | None

    def text(self) -> str:
        fit, parts = self.fit, [str(self.ratios or self.summary)]
        if effects := self.effects:  # whose other lines would repeat the summary's
            parts.append(str(dataclasses.replace(effects, heading=effects.heading[1:2])))
        if self.validation:
            loss, tried = np.nanmin(self.validation.loss), len(self.validation.loss)
            parts.append(
                f"Cross-validation chose l2 = {fit.l2:g} and l1 = {fit.l1:g} of {tried} tried; "
                f"a held-out row's mean loss is {loss:.6g}."
            )
        if scores := self.scores:
            shown = [f"{name} {scores[k]:.4f}" for k, name in _SCORE_NAMES.items() if k in scores]
            parts.append(f"On {counted(int(scores['rows']), 'held-out row')}: {', '.join(shown)}.")
        return "\n\n".join(parts)

    def json(self) -> str:
        fit, dataset = self.fit, self.dataset
        classes = None if fit.classes is None else fit.classes.tolist()

        def by_class(values: Any) -> Any:
            has_classes = classes and np.shape(values) == (len(classes),)
            return dict(zip(classes or (), values, strict=True)) if has_classes else values

        names = map(str, fit.columns or ())
        fields = {
            "coef": dict(zip(names, map(by_class, fit.coef.T), strict=True)),
            "intercept": by_class(fit.intercept),
            "extra": fit.extra,
            **self._uncertainty(),
            "converged": fit.converged,
            "message": fit.message,
            "rows": fit.rows,
            "dropped": fit.dropped,
            "target": dataset.terms.target,
            "classes": classes,
            "categories": dataset.categories,
            "left_out": dataset.left_out,
            "loss": repr(fit.loss),
            "l2": fit.l2,
            "l1": fit.l1,
            "holdout": self.scores,
            "device": describe_device(),
        }
        return json.dumps(_plain(fields), indent=2)

    def _uncertainty(self) -> dict[str, Any]:
        summary, inference = self.summary, self.fit.inference
        figures = {name: self.errors and values for name, values in _table(summary).items()}
        del figures["estimate"]
        tables = {
            "exponentiated": self.ratios,
            "marginal_effects": self.effects,
            "thresholds": summary.thresholds,
        }
        return figures | {
            **{name: table and _table(table) for name, table in tables.items()},
            **{name: getattr(summary, name) for name in _FIGURES},
            "level": summary.level,
            "freedom": summary.freedom,
            "errors": self.errors,
            "clusters": inference.clusters,
            "weight_kind": inference.weight_kind,
            "offset": list(self.fit.encoding.offset_inputs) if self.fit.encoding else [],
            "notes": summary.notes,
        }


def _table(summary: Summary) -> dict[str, Any]:
    return {c: dict(zip(summary.names, getattr(summary, c), strict=True)) for c in COLUMNS}


def _plain(value: Any) -> Any:
    """JSON has neither arrays of NumPy's nor NaN."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
