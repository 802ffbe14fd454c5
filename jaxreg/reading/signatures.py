"""Formats are told apart by a file's first bytes, and never by its name."""

import enum
from pathlib import Path


class Format(enum.Enum):
    PARQUET = b"PAR1\x15"
    NPY = b"\x93NUMPY"
    XLSX = b"PK\x03\x04"
    GZIP = b"\x1f\x8b"
    #: Last, as anything starts so.
    TEXT = b""


def format_of(content: Path | bytes) -> Format:
    """A folder is taken to hold Parquet files."""
    if isinstance(content, Path):
        if content.is_dir():
            return Format.PARQUET
        with content.open("rb") as file:
            content = file.read(max(len(form.value) for form in Format))
    return next(form for form in Format if content.startswith(form.value))
