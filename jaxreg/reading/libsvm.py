"""LIBSVM's sparse format: a label, then index:value for each entry that is not zero."""

import io
import itertools
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from jaxreg.reading import limits
from jaxreg.reading.damage import read_as
from jaxreg.reading.table import Table

# No digit can match in two ways, or a row that fails would be tried in all of them.
_NUMBER = rb"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_is_row = re.compile(rb"%b(?:\s+qid:\d+)?(?:\s+\d+:%b)*" % (_NUMBER, _NUMBER)).fullmatch
# 10:30 and 09:05 are likelier to be times, in a table with spaces between its columns.
_has_entry = re.compile(rb"\s(?!\d\d:\d\d$)\d+:").search
_SAMPLED_ROWS = 20


def is_libsvm(text: bytes) -> bool:
    rows = [row for _, row in itertools.islice(_rows(text), _SAMPLED_ROWS)]
    fitting = [row for row in rows if _is_row(row)]
    return 2 * len(fitting) >= len(rows) and any(map(_has_entry, fitting))


def read_libsvm(text: bytes, source: str) -> Table:
    from sklearn.datasets import load_svmlight_file  # slow to import

    with read_as("LIBSVM", source):
        try:
            # Guessing where indices start would shift a file that happens to lack the first.
            X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
        except ValueError:
            _require_rows(text, source)
            raise
    if not np.isfinite(X.data).all():
        _require_rows(text, source)
    limits.require_within(limits.MAX_SPARSE_COLUMNS, X.shape[1] - 1, "columns", source)
    lines = np.array([line for line, _ in _rows(text)])
    first = 0 if (X.indices == 0).any() else 1
    labels = pl.DataFrame({"label": y})
    return Table(source, labels, lines, sparse=X[:, first:], first_index=first)


def _rows(text: bytes) -> Iterator[tuple[int, bytes]]:
    for line, content in enumerate(io.BytesIO(text), 1):
        if row := content.partition(b"#")[0].strip():
            yield line, row


def _require_rows(text: bytes, source: str) -> None:
    """scikit-learn does not say which line is at fault."""
    for line, row in _rows(text):
        indices = [float(index) for index in re.findall(rb"\s(\d+):", row)]
        if not _is_row(row) or indices != sorted(set(indices)):
            raise ValueError(
                f"{source}, line {line}: a LIBSVM row is a number, then index:number pairs with "
                "rising indices."
            )
