"""Checks on where the command will write, made before the work and not after it."""

import os
from collections.abc import Iterable
from pathlib import Path

PLOT_FILES = "residuals.png", "validation.png"
REPORT_FILES = "summary.csv", "summary.tex", "runs.csv", "history.csv", "runs.json", "report.html"


def require_writable(path: Path | None, *inputs: Path) -> None:
    if path is None:
        return
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not an ordinary file; name a file to write.")
    read = [Path("/dev/stdin") if str(given) == "-" else given for given in inputs]
    if path.exists() and any(given.exists() and path.samefile(given) for given in read):
        raise ValueError(f"{path} is also an input; name another file to write.")
    _require_outside(path, inputs)
    folder = path.resolve().parent if path.is_symlink() else path.parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"{path} cannot be written: {folder} is not a folder open to writing.")


def require_writable_folder(folder: Path | None, names: Iterable[str], *inputs: Path) -> None:
    """The folder need not exist yet."""
    if folder is None:
        return
    _require_outside(folder, inputs)
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{folder} cannot be written: {nearest} is not a folder open to writing.")
    for name in names if folder.is_dir() else ():
        require_writable(folder / name, *inputs)


def _require_outside(path: Path, inputs: Iterable[Path]) -> None:
    if any(given.is_dir() and path.resolve().is_relative_to(given.resolve()) for given in inputs):
        raise ValueError(f"{path} is inside the input folder; name a place elsewhere.")
