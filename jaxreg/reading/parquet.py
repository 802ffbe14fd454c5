"""The one reader of Parquet, for tables in memory and for streams. It is slow to import."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from jaxreg.reading import folders
from jaxreg.reading.damage import read_as

_BUFFER_BYTES = 2**16
# pandas' name for an index that had none, which outlives its metadata.
_is_unnamed_index = re.compile(r"__index_level_\d+__").fullmatch


class _File(NamedTuple):
    name: str
    content: Path | bytes
    footer: pq.FileMetaData
    #: Leaves out `index_types`.
    types: dict[str, pa.DataType]
    #: The columns in which pandas kept its index.
    index_types: dict[str, pa.DataType]
    #: What pandas recorded of each column, if it wrote the file.
    pandas_types: dict[str, str]

    @classmethod
    def of(cls, name: str, content: Path | bytes) -> "_File":
        with read_as("Parquet", name):
            footer = pq.read_metadata(_opened(content))
            schema = footer.schema.to_arrow_schema()
            if repeated := [n for n in schema.names if schema.get_field_index(n) < 0]:
                raise ValueError(f"several columns are named {repeated[0]!r}")
            pandas = schema.pandas_metadata or {}
            recorded = {c.get("field_name"): c["pandas_type"] for c in pandas.get("columns", ())}
            types = {field.name: _plain_type(field, footer) for field in schema}
        listed = pandas.get("index_columns", ())
        index = {n: types.pop(n) for n in schema.names if n in listed or _is_unnamed_index(n)}
        return cls(name, content, footer, types, index, recorded)

    @contextlib.contextmanager
    def open(self) -> Iterator[pq.ParquetFile]:
        # Without a buffer, a whole row group would be read at once.
        options = {"pre_buffer": False, "buffer_size": _BUFFER_BYTES, "metadata": self.footer}
        with (
            read_as("Parquet", self.name),
            pq.ParquetFile(_opened(self.content), page_checksum_verification=True, **options) as f,
        ):
            yield f


class Parquet:
    """A file, or a folder's files in order of name, as one table.

    A pandas index is no column, unless it is named in `keep_index`. The `keys`, which folders
    such as `year=2020` hold in their names, are the last columns.
    """

    def __init__(self, name: str, content: Path | bytes, keep_index: Collection[str] = ()) -> None:
        self.name, places = name, [Path()]
        if isinstance(content, Path) and content.is_dir():
            places = folders.parquet_files(content, name)
            self._files = [_File.of(str(name / place), content / place) for place in places]
        else:
            self._files = [_File.of(name, content)]
        for file in self._files:
            for kept in filter(file.index_types.__contains__, keep_index):
                file.types[kept] = file.index_types.pop(kept)
        first = self._files[0]
        self.types = _common_types(self._files, name)
        keys = folders.keys(places, first.pandas_types, name)
        self.keys = {key: values for key, values in keys.items() if key not in self.types}
        self.types |= {key: values.type for key, values in self.keys.items()}
        self.index = [n for n in first.index_types if not _is_unnamed_index(n)]
        self.is_from_pandas = bool(first.pandas_types)
        self._groups = [
            (number, group)
            for number, file in enumerate(self._files)
            for group in range(file.footer.num_row_groups)
        ]
        #: The number of rows in each row group.
        self.sizes = [self._files[n].footer.row_group(group).num_rows for n, group in self._groups]
        if min(self.sizes, default=0) < 0 or sum(self.sizes) != self._promised_rows():
            raise ValueError(f"{name} cannot be read as Parquet: its counts of rows disagree.")

    def read(self, names: Sequence[str]) -> pa.Table:
        """Whole columns. A category is ordered only if the files agree on its order."""
        parts = []
        for number, file in enumerate(self._files):
            with file.open() as opened:
                part = opened.read(self._stored(names))
                _require_rows(len(part), file.footer.num_rows)
                parts.append(self._completed(part, number, names))
        with read_as("Parquet", self.name):
            table = pa.concat_tables(parts)
            return pa.table(list(map(_with_one_order, table.columns)), names=table.column_names)

    def batches(self, group: int, length: int, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """A row group, in parts of at most `length` rows."""
        (number, index), left = self._groups[group], self.sizes[group]
        with self._files[number].open() as opened:
            for batch in opened.iter_batches(length, [index], self._stored(names)):
                left -= len(batch)
                yield self._completed(batch, number, names)
            _require_rows(self.sizes[group] - left, self.sizes[group])

    def _promised_rows(self) -> int:
        return sum(file.footer.num_rows for file in self._files)

    def _stored(self, names: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name not in self.keys]

    def _completed(self, part: Any, number: int, names: Sequence[str]) -> Any:
        """A table or batch of one file, with its keys, in the types that all the files share."""
        columns = [
            self.keys[name].take(pa.repeat(number, len(part)))
            if name in self.keys
            else _cast(part[name], self.types[name])
            for name in names
        ]
        return type(part).from_arrays(columns, names=list(names)) if names else part


def _opened(content: Path | bytes) -> Any:
    return content if isinstance(content, Path) else pa.BufferReader(content)


def _require_rows(found: int, promised: int) -> None:
    if found != promised:
        raise ValueError(f"it has {found:,} rows where its footer promises {promised:,}")


def _plain_type(field: pa.Field, footer: pq.FileMetaData) -> pa.DataType:
    kind = getattr(field.type, "storage_type", field.type)
    # An extension is known by its type once pandas has registered it, and until then by its name.
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(field.type, "extension_name", extension) == "pandas.period":
        return pa.duration("s")  # in no true unit, but so that it passes for no number
    if pa.types.is_dictionary(kind):
        is_ordered = kind.ordered and _stores_dictionary(field.name, footer)
        return pa.dictionary(pa.int32(), kind.value_type, is_ordered)
    return pa.float32() if pa.types.is_float16(kind) else kind


def _stores_dictionary(name: str, footer: pq.FileMetaData) -> bool:
    """If not, Arrow lists the levels as it meets them, and still calls that their order."""
    place = [column.path for column in footer.schema].index(name)
    groups = map(footer.row_group, range(footer.num_row_groups))
    return all(group.column(place).has_dictionary_page for group in groups if group.num_rows)


def _common_types(files: list[_File], source: str) -> dict[str, pa.DataType]:
    first = files[0]
    for file in files:
        if differing := set(file.types) ^ set(first.types):
            raise ValueError(f"Only one of {first.name} and {file.name} has {min(differing)!r}.")
    # A file with no rows has types that nobody chose.
    filled = [file for file in files if file.footer.num_rows] or files
    return {
        name: _common_type({file.types[name] for file in filled}, name, source)
        for name in first.types
    }


def _common_type(types: set[pa.DataType], name: str, source: str) -> pa.DataType:
    types = types - {pa.null()} or types
    if len(types) == 1:
        return types.pop()
    values = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    try:
        schemas = [pa.schema({name: kind}) for kind in values]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        found = " and ".join(sorted(set(map(str, values))))
        raise ValueError(f"In the files of {source}, column {name!r} holds {found}.") from None


def _cast(column: Any, kind: pa.DataType) -> Any:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    return column.cast(kind, safe=not pa.types.is_floating(kind))


def _with_one_order(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each row group lists its own levels. One list must have all the others' in their order."""
    if not (pa.types.is_dictionary(column.type) and column.type.ordered and column.num_chunks):
        return column
    fullest = max(column.chunks, key=lambda chunk: len(chunk.dictionary))
    ranks = {level: rank for rank, level in enumerate(fullest.dictionary.to_pylist())}
    for chunk in column.chunks:
        own = [ranks.get(level, -1) for level in chunk.dictionary.to_pylist()]
        if -1 in own or own != sorted(own):
            return column.cast(column.type.value_type)
    return pa.chunked_array([fullest[:0], *column.chunks]).unify_dictionaries()
