"""A file's bytes, from disk or a pipe, gzipped or not."""

import gzip
import io
import sys
from pathlib import Path
from typing import BinaryIO, NamedTuple

import charset_normalizer

from jaxreg.reading import limits
from jaxreg.reading.damage import read_as
from jaxreg.reading.signatures import Format, format_of

CHUNK_BYTES = 2**20
# Among many code pages, a few accented letters are too little to choose by.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class Source(NamedTuple):
    name: str
    #: A folder or a plain file stays on disk, where polars can map it.
    content: Path | bytes

    @classmethod
    def of(cls, path: Path) -> "Source":
        """The path `-` is standard input."""
        name = "standard input" if str(path) == "-" else str(path)
        if str(path) == "-":
            source = cls(name, _drained(sys.stdin.buffer, name))
        elif path.is_file() or path.is_dir():
            source = cls(name, path.absolute())
        else:
            with path.open("rb") as pipe:
                source = cls(name, _drained(pipe, name))
        limits.require_within(limits.MAX_BYTES, source.size, "bytes", name)
        if format_of(source.content) is not Format.GZIP:
            return source
        with source.open() as packed, read_as("gzip", name), gzip.open(packed) as stream:
            return cls(name, _drained(stream, name, source.size))  # type: ignore[arg-type]

    @property
    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    def open(self) -> BinaryIO:
        content = self.content
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

    def head(self) -> bytes:
        with self.open() as file:
            return file.read(CHUNK_BYTES)

    def decoded(self, encoding: str | None) -> tuple[bytes, str]:
        """The text as UTF-8, and the encoding that it had."""
        candidates = [encoding] if encoding else _USUAL_ENCODINGS
        with self.open() as file:
            matches = charset_normalizer.from_fp(
                file, cp_isolation=candidates, threshold=100, preemptive_behaviour=False
            )
        # Nearly any bytes are valid cp1252, which the ranking may prefer even for true UTF-8.
        match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
        if match is None or "\0" in str(match):
            raise ValueError(
                f"{self.name} is not a text file in {', '.join(candidates)}, nor Parquet, xlsx or "
                "npy. Save the table as CSV, or name its encoding with --encoding."
            )
        return str(match).encode(), match.encoding


def _drained(stream: BinaryIO, name: str, packed: int | None = None) -> bytes:
    buffer = io.BytesIO()
    while buffer.write(stream.read(CHUNK_BYTES)):
        limits.require_within(limits.MAX_BYTES, buffer.tell(), "bytes", name)
        if packed:
            limits.require_expansion(packed, buffer.tell(), name)
    return buffer.getvalue()
