"""From rows of cells, out of a text file or a worksheet, to a table."""

import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl

from jaxreg.reading import limits
from jaxreg.reading.layout import Layout, Row

# Rows pass to polars in batches, as a Python string takes several times the memory.
_BATCH_CELLS = 500_000


def gathered(rest: Iterator[Row], layout: Layout, source: str) -> tuple[pl.DataFrame, np.ndarray]:
    """The sampled rows and the `rest` as columns of text, and the line of each row."""
    rows, width = itertools.chain(layout.body, rest), layout.width
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    frames, lines, count = [], [], 0
    while batch := list(itertools.islice(rows, max(_BATCH_CELLS // width, 100))):
        count += len(batch)
        limits.require_shape(count, width, source)
        columns = zip(*(_cells(row, width, source) for row in batch), strict=True)
        frames.append(pl.DataFrame(list(columns), schema, orient="col"))
        lines.append(np.array([row.line for row in batch]))
    return pl.concat(frames).select(pl.all().replace("", None)), np.concatenate(lines)


def _cells(row: Row, width: int, source: str) -> list[str]:
    if len(row.cells) < width or any(row.cells[width:]):
        raise ValueError(
            f"{source}, line {row.line}: the row has {row.extent} of the table's {width} values; "
            "a value is missing or stray, or the row is a note to remove."
        )
    return row.cells[:width]
