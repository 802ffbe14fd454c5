"""`jaxreg predict`: one row of CSV for each row of a table."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import typer

from jaxreg import losses
from jaxreg.cli import choices
from jaxreg.cli.arguments import FileOptions, split_names
from jaxreg.cli.console import counted, in_command_terms, say
from jaxreg.cli.datasets import describe_notes, describe_rows, read_file
from jaxreg.cli.matching import Expected
from jaxreg.cli.model_options import PredictionOptions
from jaxreg.frames.columns import Column
from jaxreg.reading import cells
from jaxreg.reading.table import Table
from jaxreg.regression.answers import Fit, load
from jaxreg.runtime.files import replacing

_USUAL_LEVEL = 0.95
# Where the list separator is a semicolon, a spreadsheet starts a cell after that too.
_FORMULA_START = r"(^|[;\t\n])(\s*[=+\-@])"
_CONTROL_CODES = {
    chr(code): f"\\x{code:02x}"
    for code in [*range(32), *range(127, 160)]
    if chr(code) not in "\t\n"
}


def run(
    model: Path, file: Path, reading: FileOptions, out: Path | None, options: PredictionOptions
) -> None:
    loss, keep = options.loss, options.keep or []
    with in_command_terms(str):
        fit = load(model, loss=choices.loss(loss) if loss else None)
    given = _number_or_name(options.offset)
    expected = Expected.by(fit, given)
    names = expected.names if expected.has_names else ()
    kept = split_names(keep)
    table = read_file(file, reading, expected=names, as_text=[*expected.levels, *kept], copied=kept)
    copied = [table.frame[name] for name in table.find_all(keep, "--keep")]
    table = expected.matched(table)
    complete = table.complete_rows(None if options.allow_missing else "--allow-missing")
    if not complete.any():
        raise ValueError(f"Every row of {table.source} lacks a value that the model needs.")
    gaps = f", of which {np.sum(~complete):,} lack a value" * (not complete.all())
    say("\n".join([f"{describe_rows(table)}{gaps}.", *describe_notes(table)]), err=True)
    table = table.where(complete)
    with in_command_terms(table.place):
        X, offset = expected.features(table), _offset(fit, table, given)
        predicted = _predictions(fit, X, offset)
        if options.intervals or options.level:
            predicted += _intervals(fit, X, offset, options.level or _USUAL_LEVEL, predicted)
    rows = pl.Series(np.cumsum(complete) - 1).set(pl.Series(~complete), None)
    _write([*copied, *(column.gather(rows) for column in predicted)], out, options.json)


def _number_or_name(offset: str | None) -> str | float | None:
    return float(offset) if offset and cells.is_number_with["."](offset) else offset


def _offset(fit: Fit, table: Table, given: str | float | None) -> Any:
    if isinstance(given, str):
        return table.frame[given].to_numpy()
    if given is None and fit.encoding and fit.encoding.offset_inputs:
        return fit.encoding.offset(lambda name: Column.of(table.frame[str(name)]), len(table.lines))
    return given


def gives_chances(fit: Fit) -> bool:
    """A user's loss may be a likelihood without saying so, but a built-in one says."""
    return fit.loss.likelihood or fit.loss not in losses.BUILT_IN.values()


def _predictions(fit: Fit, X: Any, offset: Any) -> list[pl.Series]:
    classes = fit.classes
    declares_classes = fit.loss.classes or fit.loss.classify
    if classes is not None and (declares_classes or classes.dtype.kind in "US"):
        if gives_chances(fit):
            chances = zip(classes, fit.predict_proba(X, offset).T, strict=True)
            columns = [pl.Series(f"P({label})", values) for label, values in chances]
        else:
            columns = [pl.Series("z", fit.linear_predictor(X, offset))]
        return [*columns, pl.Series("prediction", fit.predict_class(X, offset))]
    predicted = fit.predict(X, offset)
    if predicted.ndim == 1:
        return [pl.Series("prediction", predicted)]
    return [pl.Series(f"prediction {k}", values) for k, values in enumerate(predicted.T, 1)]


def _intervals(
    fit: Fit, X: Any, offset: Any, level: float, predicted: list[pl.Series]
) -> list[pl.Series]:
    """`lower` and `upper`, which say what they are of unless that is the one prediction."""
    ends = np.stack(fit.predict_interval(X, level, offset=offset), axis=-1)
    prefixes = [f"{column.name} " for column in predicted]
    if ends.ndim == 2:  # with two classes, that of the second's probability
        of_class = f"{predicted[-2].name} " if len(predicted) > 1 and fit.loss.mean else "z "
        ends, prefixes = ends[:, None], [of_class if len(predicted) > 1 else ""]
    if blank := int(np.isnan(ends).any(axis=(1, 2)).sum()):
        lack = "rests on a parameter that has no standard error"
        say(f"Warning: for {counted(blank, 'row')}, the interval {lack}.", err=True)
    return [
        pl.Series(prefixes[j] + name, ends[:, j, side], nan_to_null=True)
        for j in range(ends.shape[1])
        for side, name in enumerate(("lower", "upper"))
    ]


def _write(columns: list[pl.Series], out: Path | None, as_json: bool) -> None:
    names = _as_text(pl.Series([column.name for column in columns]))
    if names.n_unique() < len(names):
        raise ValueError("--keep names a column that the predictions also have.")
    frame = pl.DataFrame(columns) if as_json else _for_csv(names, columns)
    if out is None:
        typer.echo((_json(frame) if as_json else frame.write_csv()).encode(), nl=False)
        return
    with replacing(out) as scratch:
        if as_json:
            scratch.write_text(_json(frame))
        else:
            frame.write_csv(scratch)
    say(f"Wrote to {out}", err=True)


def _json(frame: pl.DataFrame) -> str:
    """In ASCII, which no terminal will act on."""
    return json.dumps(json.loads(frame.write_json())) + "\n"


def _for_csv(names: pl.Series, columns: list[pl.Series]) -> pl.DataFrame:
    safe = [c if c.dtype.is_numeric() else _as_text(c.cast(pl.String)) for c in columns]
    frame = pl.DataFrame(dict(zip(names, safe, strict=True)))
    # Most readers skip a blank line, and so would shift the later rows.
    has_blank_lines = frame.width == 1 and frame.to_series().null_count()
    return frame.cast(pl.String).fill_null("") if has_blank_lines else frame


def _as_text(texts: pl.Series) -> pl.Series:
    """Text that neither a spreadsheet nor a terminal will act on."""
    inert = texts.str.replace_many(_CONTROL_CODES).str.replace_all(_FORMULA_START, "$1'$2")
    return texts.zip_with(texts.str.contains(f"^{cells.NUMBER}$").fill_null(True), inert)
