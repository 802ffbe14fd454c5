"""A folder of Parquet files, and the columns that Hive's layout keeps in its subfolders' names."""

import contextlib
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from jaxreg.reading.damage import read_as

_MISSING = "__HIVE_DEFAULT_PARTITION__"
_PANDAS_TEXT = "unicode", "object"


def parquet_files(folder: Path, name: str) -> list[Path]:
    """Paths within the folder, in order. Names that start with a point or `_` are skipped."""
    import pyarrow.dataset  # slow to import

    folder = folder.resolve()
    with read_as("Parquet", name):
        files = pyarrow.dataset.dataset(folder, pa.schema([]), format="parquet").files
    if not files:
        raise ValueError(f"{name} holds no Parquet files.")
    return [Path(file).relative_to(folder) for file in sorted(files)]


def keys(files: list[Path], pandas_types: dict[str, str], name: str) -> dict[str, pa.Array]:
    """For each key in paths such as `year=2020/part.parquet`, its value for every file."""
    found = [dict(_pairs(file)) for file in files]
    for file, own in zip(files, found, strict=True):
        if differing := set(own) ^ set(found[0]):
            raise ValueError(
                f"In {name}, only one of {files[0]} and {file} is in a folder {min(differing)}=…."
            )
    return {key: _typed([own[key] for own in found], pandas_types.get(key)) for key in found[0]}


def _pairs(file: Path) -> list[tuple[str, str | None]]:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return [(unquote(key), None if value == _MISSING else unquote(value)) for key, value in pairs]


def _typed(values: list[str | None], pandas_type: str | None) -> pa.Array:
    """As the column was before it was written, or else numbers if all the values are."""
    texts = pa.array(values, pa.string())
    if pandas_type == "categorical":
        return texts.dictionary_encode()
    for kind in () if pandas_type in _PANDAS_TEXT else (pa.int64(), pa.float64(), pa.bool_()):
        with contextlib.suppress(pa.ArrowInvalid):
            return texts.cast(kind)
    return texts
