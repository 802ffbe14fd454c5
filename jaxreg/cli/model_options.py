"""The options of `jaxreg fit` that describe the model, and what to report of it."""

import dataclasses
import enum
import re
from pathlib import Path
from typing import Annotated

from typer import Option

_WEIGHT = re.compile(r"=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:,|$)")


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
    penalty_weights: Annotated[
        list[str] | None,
        Option(help="Factors on some columns' penalties, such as dose=0,age=2. Others get 1."),
    ] = None
    standardize: Annotated[
        bool, Option("--standardize", help="Penalise as if each column had unit variance.")
    ] = False
    cv: Annotated[
        str | None,
        Option(help="How many folds to choose the penalty by, or loo for one a row. By default 5."),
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

    def folds(self) -> int | str | None:
        if self.cv is None or self.cv.lower() == "loo":
            return self.cv and "loo"
        if not self.cv.isdecimal() or int(self.cv) < 2:
            raise ValueError(f"--cv must be loo, or a number of folds from 2 up, not {self.cv!r}.")
        return int(self.cv)

    def weights_by_name(self) -> dict[str, float] | None:
        """A name may hold commas and equals signs, as in `poly(x, degree=2)=0`."""
        weights: dict[str, float] = {}
        for text in self.penalty_weights or ():
            *pairs, rest = _WEIGHT.split(text)
            if rest or not pairs:
                raise ValueError(f"--penalty-weights must be like dose=0,age=2, not {text!r}.")
            weights |= {n.strip(): float(w) for n, w in zip(pairs[::2], pairs[1::2], strict=True)}
        return weights or None


@dataclasses.dataclass(frozen=True)
class ReportOptions:
    level: Annotated[float, Option(help="The intervals' coverage.")] = 0.95
    profile: Annotated[
        bool, Option("--profile", help="Take the intervals from the profile likelihood.")
    ] = False
    exponentiate: Annotated[
        bool, Option("--exponentiate", help="Report exp of the coefficients, such as odds ratios.")
    ] = False
    marginal_effects: Annotated[
        bool, Option("--marginal-effects", help="Report each column's average effect on the mean.")
    ] = False
    json: Annotated[bool, Option("--json", help="Print the fit as JSON.")] = False


@dataclasses.dataclass(frozen=True)
class PredictionOptions:
    offset: Annotated[
        str | None, Option(help="A column or number in place of the model's offset; 0 gives rates.")
    ] = None
    keep: Annotated[list[str] | None, Option(help="Columns to copy, such as an id.")] = None
    allow_missing: Annotated[
        bool, Option("--allow-missing", help="Give a row that lacks a value an empty prediction.")
    ] = False
    loss: Annotated[str | None, Option(help="Your own loss again, as file.py:function.")] = None
    intervals: Annotated[
        bool, Option("--intervals", help="Add a confidence interval for each predicted mean.")
    ] = False
    level: Annotated[
        float | None, Option(help="The coverage of --intervals, which it implies. By default 0.95.")
    ] = None
    json: Annotated[bool, Option("--json", help="Give a JSON list of rows in place of CSV.")] = (
        False
    )
