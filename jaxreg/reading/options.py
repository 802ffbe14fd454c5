"""What the user can say about a file, where the file itself leaves doubt."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}


@dataclasses.dataclass
class Options:
    header: bool | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_lines: int = 0
    #: Names for all the columns, in place of the file's own.
    names: Sequence[str] = ()
    #: A row that holds all of these names is the header.
    expected: Collection[str] = ()
    #: Columns whose cells must stay as typed, so that 007 is not 7.
    as_text: Collection[str] = ()
    #: Columns to read even from a pandas index.
    copied: Collection[str] = ()
    #: Work for this thread while others parse a large file.
    meanwhile: Callable[[], object] = lambda: None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise ValueError("--separator must be one character, tab or space.")

    def is_expected_header(self, cells: Sequence[str]) -> bool:
        wanted = {name.casefold() for name in self.expected}
        return bool(wanted) and wanted <= {cell.casefold() for cell in cells}
