"""A file's bytes, from disk or a pipe, gzipped or not."""

import gzip
import io
import itertools
import logging
import sys
from pathlib import Path
from typing import BinaryIO, NamedTuple

from jaxreg.reading import limits
from jaxreg.reading.damage import read_as
from jaxreg.reading.signatures import Format, format_of

CHUNK_BYTES = 2**20


class RawFile(NamedTuple):
    name: str
    #: A folder or a plain file stays on disk, where polars can map it.
    content: Path | bytes

    @classmethod
    def of(cls, path: Path) -> "RawFile":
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

    def in_utf8(self, encoding: str | None) -> tuple["RawFile", str]:
        """Also returns the encoding that the file had."""
        with self.open() as file, read_as("text (see --encoding)", self.name):
            # ASCII says nothing of the encoding, so most large files are never decoded.
            chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
            odd = b"".join(chunk for chunk in chunks if not chunk.isascii() or b"\0" in chunk)
            encoding = encoding or (_encoding_of(odd) if odd else "utf-8")
            if b"\0" in odd and "\0" in odd.decode(encoding, "replace"):
                raise ValueError(
                    f"{self.name} holds NUL bytes, so is not a text file, nor is it Parquet, xlsx "
                    "or npy. Save the table as CSV, or name its encoding with --encoding."
                )
            file.seek(0)
            text = (odd if encoding == "utf-8" else file.read()).decode(encoding)
        return self if encoding == "utf-8" else RawFile(self.name, text.encode()), encoding

    def text(self, start: int = 0, stop: int | None = None, more: int = 0) -> str:
        """Those lines of a file in UTF-8, and the next that hold about `more` characters."""
        with io.TextIOWrapper(self.open(), "utf-8-sig", newline="") as stream:
            return "".join([*itertools.islice(stream, start, stop), *stream.readlines(more)])


def _encoding_of(content: bytes) -> str:
    from bs4 import UnicodeDammit  # slow to import

    logging.getLogger("bs4.dammit").disabled = True  # bytes that it cannot decode get our error
    return str(UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).original_encoding)


def _drained(stream: BinaryIO, name: str, packed: int | None = None) -> bytes:
    buffer = io.BytesIO()
    while buffer.write(stream.read(CHUNK_BYTES)):
        limits.require_within(limits.MAX_BYTES, buffer.tell(), "bytes", name)
        if packed:
            limits.require_expansion(packed, buffer.tell(), name)
    return buffer.getvalue()
