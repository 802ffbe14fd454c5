"""A table too large for memory: its features stream, and the other columns are read."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from jaxreg.cli.arguments import ColumnOptions, FileOptions, RowOptions
from jaxreg.cli.datasets import Dataset, typed_dataset
from jaxreg.cli.model_options import ModelOptions
from jaxreg.cli.terms import Roles
from jaxreg.reading import limits
from jaxreg.reading.formats import series, with_parquet_notes
from jaxreg.reading.naming import UNNAMED, named, numbers_the_rows
from jaxreg.reading.options import Options
from jaxreg.reading.signatures import Format, format_of
from jaxreg.reading.table import Table, listed

_LEAST_BYTES = 2**26
_LEAST_CELLS = 2**27
_REMEDY = "--drop-missing with --no-stream"


def streamed_dataset(
    file: Path, reading: FileOptions, given: ColumnOptions, per_row: RowOptions, model: ModelOptions
) -> Dataset | None:
    """None if the table is better read into memory."""
    if not (model.stream or (model.stream is None and _may_be_large(file))):
        return None
    if used := _options_for_memory(reading, given, model):
        if model.stream:
            raise ValueError(f"{file} is streamed, which rules out {listed(used)}.")
        return None
    from jaxreg.matrices.streamed import stream  # imports JAX

    whole = stream(file)
    source = whole.source
    limits.require_within(limits.MAX_COLUMNS, len(source.names), "columns", str(file))
    header, places = _header(file, source)
    ignored = header.find_all(given.ignore, "--ignore")
    terms = Roles.of(header, given.target, None, per_row, ignored)
    texts = [name for name in terms.features if not source.holds_numbers(places[name])]
    if texts and model.stream:
        raise ValueError(
            f"{file} is streamed, so its features must be numbers; pass {listed(texts)} to "
            "--ignore, or read it with --no-stream."
        )
    if texts or not (model.stream or source.rows * len(places) >= _LEAST_CELLS):
        return None
    needed = filter(None, [terms.target, *vars(terms.per_row).values()])
    frame = pl.DataFrame({name: _column(source, places[name]) for name in needed})
    table = dataclasses.replace(header, frame=frame, lines=np.arange(source.rows) + 1)
    dataset = typed_dataset(table.noting("the rows are streamed"), terms, given, _REMEDY)
    X = whole.named([source.names[places[name]] for name in terms.features])
    X.column_names = tuple(terms.features)
    return dataclasses.replace(dataset, streamed=X)


def _header(file: Path, source: Any) -> tuple[Table, dict[str, int]]:
    """One made-up row under the names that the table would have in memory, and their places."""
    places = [
        place
        for place, name in enumerate(source.names)
        if not (name in UNNAMED and numbers_the_rows(_column(source, place)))
    ]
    table = Table(str(file), pl.DataFrame(np.full((1, len(places)), 0.5)), np.ones(1), "row")
    if parquet := getattr(source, "parquet", None):
        table = with_parquet_notes(table, parquet)
    table = named(table, parquet and [source.names[place] for place in places], Options())
    return table, dict(zip(table.names, places, strict=True))


def _column(source: Any, place: int) -> pl.Series:
    if parquet := getattr(source, "parquet", None):
        return series(parquet.read([source.names[place]])[0])
    return series(source.column(place))


def _may_be_large(file: Path) -> bool:
    if not file.is_file() or file.stat().st_size < _LEAST_BYTES:
        return file.is_dir()
    return format_of(file) in (Format.PARQUET, Format.NPY)


def _options_for_memory(
    reading: FileOptions, given: ColumnOptions, model: ModelOptions
) -> list[str]:
    options = {
        "--formula": model.formula,
        "--category": given.category,
        "--drop-missing": given.drop_missing,
        "--holdout": model.holdout,
        "--names": reading.names,
    }
    return [name for name, value in options.items() if value]
