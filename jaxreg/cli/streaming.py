"""A table too large for memory: its target and weights are read, and its features stream."""

import dataclasses
from pathlib import Path

import numpy as np
import polars as pl

from jaxreg.cli.arguments import ColumnOptions, FileOptions
from jaxreg.cli.datasets import Dataset, typed_dataset
from jaxreg.cli.model_commands import ModelOptions
from jaxreg.cli.terms import Terms
from jaxreg.reading import limits
from jaxreg.reading.naming import tidy
from jaxreg.reading.table import Table, default_name, listed

_STARTS = b"PAR1\x15", b"\x93NUMPY"
_LEAST_BYTES = 2**26
_LEAST_CELLS = 2**27
_REMEDY = "--drop-missing with --no-stream"


def streamed_dataset(
    file: Path, reading: FileOptions, given: ColumnOptions, model: ModelOptions
) -> Dataset | None:
    """None if the table is better read into memory."""
    if not (model.stream or (model.stream is None and _may_be_large(file))):
        return None
    from jaxreg.matrices.streamed import Streamed, stream  # imports JAX

    source = stream(file).source
    limits.require_within(limits.MAX_COLUMNS, len(source.names), "columns", str(file))
    has_names = isinstance(source.names[0], str)
    names = [tidy(name) if has_names else default_name(name + 1) for name in source.names]
    header = Table(str(file), pl.DataFrame(np.zeros((1, len(names))), names), np.ones(1), "row")
    ignored = header.find_all(given.ignore, "--ignore")
    terms = Terms.of(header, given.target, None, model.weights, ignored)
    places = {name: place for place, name in enumerate(names)}
    texts = [name for name in terms.features if not source.holds_numbers(places[name])]
    obstacle = _obstacle(reading, given, model, texts)
    if obstacle and model.stream:
        raise ValueError(f"{file} is streamed, {obstacle}.")
    if obstacle or not (model.stream or source.rows * len(names) >= _LEAST_CELLS):
        return None
    read = {name: source.column(places[name]) for name in (terms.target, terms.weights) if name}
    frame = pl.DataFrame({name: pl.Series(values) for name, values in read.items()})
    table = Table(str(file), frame, np.arange(1, source.rows + 1), "row", has_names)
    dataset = typed_dataset(table.noting("the rows are streamed"), terms, [], _REMEDY)
    X = Streamed(source, [places[name] for name in terms.features], None, (*terms.features,))
    return dataclasses.replace(dataset, streamed=X)


def _may_be_large(file: Path) -> bool:
    if not file.is_file() or file.stat().st_size < _LEAST_BYTES:
        return file.is_dir()
    with file.open("rb") as opened:
        return opened.read(8).startswith(_STARTS)


def _obstacle(
    reading: FileOptions, given: ColumnOptions, model: ModelOptions, texts: list[str]
) -> str | None:
    options = {
        "--formula": model.formula,
        "--category": given.category,
        "--drop-missing": given.drop_missing,
        "--holdout": model.holdout,
        "--names": reading.names,
    }
    if used := [name for name, value in options.items() if value]:
        return f"which rules out {listed(used)}"
    return f"so its features must be numbers; pass {listed(texts)} to --ignore" if texts else None
