"""The options of `jaxreg fit` that describe the model, and what to report of it."""

import dataclasses
import enum
from pathlib import Path
from typing import Annotated

from typer import Option


class WeightKind(enum.StrEnum):
    COUNTS = "counts"
    PRECISION = "precision"
    SAMPLING = "sampling"


class ErrorKind(enum.StrEnum):
    MODEL = "model"
    SANDWICH = "sandwich"
    HC1 = "HC1"
    HC3 = "HC3"
    SMOOTHED = "smoothed"
    BOOTSTRAP = "bootstrap"


@dataclasses.dataclass(frozen=True)
class ModelOptions:
    formula: Annotated[
        str | None, Option(help="The target and terms, such as 'price ~ np.log(area) + district'.")
    ] = None
    loss: Annotated[
        str | None,
        Option(help="A name such as poisson or huber:2, or file.py:function. By default, chosen."),
    ] = None
    weight_kind: Annotated[
        WeightKind | None,
        Option(case_sensitive=False, help="What --weights mean, for the standard errors."),
    ] = None
    errors: Annotated[
        ErrorKind | None,
        Option(case_sensitive=False, help="The kind of standard errors. By default, chosen."),
    ] = None
    l2: Annotated[
        str | None, Option(help="The ridge penalty; or, to cross-validate, a list or auto.")
    ] = None
    l1: Annotated[str | None, Option(help="The lasso penalty, likewise.")] = None
    cv: Annotated[
        int | None, Option(min=2, help="How many folds to choose the penalty by. By default 5.")
    ] = None
    intercept: Annotated[bool, Option(help="Whether to fit an intercept.")] = True
    optimizer: Annotated[str | None, Option(help="A name such as lbfgs, or file.py:name.")] = None
    max_steps: Annotated[int | None, Option(min=0, help="The optimizer's budget.")] = None
    holdout: Annotated[
        float | None, Option(help="The share of rows to keep out of the fit, and score it on.")
    ] = None
    seed: Annotated[int, Option(min=0, help="For --holdout and the bootstrap.")] = 0
    stream: Annotated[
        bool | None,
        Option(help="Whether npy or Parquet stays on disk. By default, if large."),
    ] = None
    checkpoint: Annotated[
        Path | None, Option(help="A file from which the same command resumes, if it is killed.")
    ] = None
