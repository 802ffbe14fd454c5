"""`jaxreg fit`: from a dataset to a fit, its scores and its files."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg.cli import choices, holdout, reports
from jaxreg.cli.arguments import split_numbers
from jaxreg.cli.console import in_command_terms, say
from jaxreg.cli.datasets import Dataset
from jaxreg.cli.model_options import ModelOptions, ReportOptions
from jaxreg.cli.outputs import PLOT_FILES
from jaxreg.cli.targets import Target
from jaxreg.inference.reporting.summary import Summary
from jaxreg.models.inputs import Inputs
from jaxreg.objectives.penalties import checked_penalty_weights
from jaxreg.optimizers.base import Optimizer
from jaxreg.regression.fit import Fit, fitted
from jaxreg.regression.validation import Validation, validated
from jaxreg.runtime.devices import describe_device
from jaxreg.runtime.files import replacing
from jaxreg.solving.request import Request

MAX_PARAMETERS = 50_000_000
_USUAL_FOLDS = 5


def run(
    dataset: Dataset,
    options: ModelOptions,
    wanted: ReportOptions,
    out: Path | None,
    plots: Path | None,
) -> bool:
    """Returns whether the fit converged. If not, no file is written."""
    as_json = wanted.json
    say(dataset.describe(), err=as_json)
    target = Target.of(dataset.target, dataset.table.source, options.loss, dataset.ordered_by)
    say(f"{target.describe()}.\nDevice: {describe_device()}", err=as_json)
    held = holdout.held_out_rows(dataset, target, options.holdout, options.seed)
    training, scores = dataset.where(~held), None
    with in_command_terms(training.table.place):
        fit, validation = _fit(_inputs(training, target, target.y[~held], options), options)
    fit = dataclasses.replace(fit, dropped=dataset.dropped)
    if held.any():
        scores = _scores(fit, dataset.where(held), target.y[held], target.classes)
    with in_command_terms(training.table.place):
        report = reports.FitReport(
            dataset, fit, *_summaries(fit, options, wanted), validation, scores
        )
        say(report.json() if as_json else f"\n{report.text()}")
        if not fit.converged:
            say(f"Error: {fit.message}" + " No file is written." * bool(out or plots), err=True)
            return False
        if out:
            fit.save(out)
            say(f"Wrote to {out}", err=True)
        if plots:
            _save_plots(fit, validation, plots)
    return True


def _inputs(dataset: Dataset, target: Target, y: np.ndarray, options: ModelOptions) -> Inputs:
    terms, (weights, offset, _) = dataset.terms, dataclasses.astuple(dataset.terms.per_row)
    shared: dict[str, Any] = {
        "intercept": options.intercept,
        "clusters": dataset.clusters,
        "standardize": options.standardize,
        "penalty_weights": options.weights_by_name(),
        "weight_kind": options.weight_kind and options.weight_kind.value,
    }
    if dataset.streamed is not None:
        shared |= {"weights": dataset.amount(weights), "offset": dataset.amount(offset)}
        inputs = Inputs.of(target.loss, dataset.streamed, y, **shared)
        assert inputs.encoding is not None
        design = inputs.encoding.design
        design = design.with_offset_column(offset) if offset else design
        encoding = dataclasses.replace(inputs.encoding, target=terms.target, design=design)
        inputs = inputs._replace(encoding=encoding)
    elif dataset.table.sparse is None:
        frame = terms.model_frame(dataset.table.frame, y)
        shared |= {"formula": terms.formula, "weights": weights, "offset": offset}
        inputs = Inputs.of(target.loss, frame, terms.target, **shared)
    else:
        names = dataset.table.sparse_names()
        shared["penalty_weights"] = checked_penalty_weights(
            shared["penalty_weights"], len(names), names
        )
        inputs = Inputs.of(target.loss, dataset.table.sparse, y, **shared)
        inputs.problem.data = inputs.problem.data._replace(columns=names)
    if inputs.problem.size > MAX_PARAMETERS:
        raise ValueError(f"The model has more than the limit of {MAX_PARAMETERS:,} parameters.")
    if target.classes is None:
        return inputs
    # A class whose rows all have a weight of zero is no part of the model.
    present = slice(None) if inputs.classes is None else inputs.classes
    return inputs._replace(classes=np.array(target.classes)[present])


def _fit(inputs: Inputs, options: ModelOptions) -> tuple[Fit, Validation | None]:
    l2, l1 = _penalty("--l2", options.l2), _penalty("--l1", options.l1)
    if options.cv and options.l2 is None and options.l1 is None:
        l2 = "auto"
    is_fixed = isinstance(l2, float) and isinstance(l1, float)
    if is_fixed:
        inputs = inputs.varied(l2=l2, l1=l1)
    optimizer = choices.optimizer(
        options.optimizer or "default", lambda: choices.safe_step(inputs.problem)
    )
    if not isinstance(optimizer, Optimizer | None):
        raise ValueError("SciPy's methods are for `jaxreg compare`; choose another --optimizer.")
    request = Request(optimizer, max_steps=options.max_steps)
    if is_fixed and not options.cv:
        return fitted(inputs, request, checkpoint=options.checkpoint), None
    if options.checkpoint:
        raise ValueError("--checkpoint is for one fit, so it cannot go with cross-validation.")
    folds = options.folds() or _USUAL_FOLDS
    if isinstance(folds, str):
        if inputs.clusters is not None or np.any(l1 != 0):
            raise ValueError(
                "--cv loo goes with --l2 alone; for --l1 or --clusters, give a number."
            )
    elif folds > inputs.problem.data.rows:
        raise ValueError(f"There are fewer rows than the {folds:,} folds; lower --cv.")
    elif inputs.clusters is not None and folds > len(np.unique(inputs.clusters)):
        raise ValueError(f"There are fewer clusters than the {folds:,} folds; lower --cv.")
    validation = validated(inputs.varied(l2=0.0, l1=0.0), l2, l1, folds, request)
    return validation.fit, validation


def _penalty(option: str, text: str | None) -> Any:
    if text and text.lower() == "auto":
        return "auto"
    values = split_numbers(option, text or "0")
    return values if len(values) > 1 else values[0]


def _summaries(
    fit: Fit, options: ModelOptions, wanted: ReportOptions
) -> tuple[Summary, Summary | None, Summary | None, str | None]:
    """The parameters; their ratios and the effects, if wanted; and the kind of errors, if any."""
    kind = options.errors and options.errors.value
    shared: dict[str, Any] = {"level": wanted.level, "seed": options.seed}
    # If the fit failed, that is the error to report.
    is_usable = fit.converged or not fit.inference.obstacle
    intervals = "profile" if wanted.profile and is_usable else "wald"
    summary = fit.summary(kind, intervals=intervals, **shared)
    ratios = summary.exponentiated() if wanted.exponentiate else None
    kind = "model" if intervals == "profile" else kind
    if wanted.marginal_effects and is_usable and (obstacle := fit.inference.obstacle):
        raise ValueError(f"--marginal-effects needs standard errors, but {obstacle}.")
    effects = (
        fit.marginal_effects(kind, **shared) if wanted.marginal_effects and is_usable else None
    )
    errors = None if fit.inference.obstacle else kind or fit.inference.covariance()[0][0]
    return summary, ratios, effects, errors


def _scores(fit: Fit, held: Dataset, y: np.ndarray, classes: list[str] | None) -> dict[str, float]:
    table, weights = held.table, held.amount(held.terms.per_row.weights)
    X = table.frame if table.sparse is None else table.sparse
    with in_command_terms(table.place):
        return {"rows": len(y), **holdout.scores(fit, X, y, weights, classes)}


def _save_plots(fit: Fit, validation: Validation | None, folder: Path) -> None:
    figures = fit.plot_residuals(), validation.plot() if validation else None
    for name, figure in zip(PLOT_FILES, figures, strict=True):
        if figure:
            with replacing(folder / name) as scratch:
                figure.savefig(scratch)
            say(f"Wrote to {folder / name}", err=True)
