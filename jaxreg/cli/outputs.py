"""Checks on where the command will write, made before the work and not after it."""

import os
from pathlib import Path

PLOT_FILES = "residuals.png", "validation.png"
REPORT_TABLES = "summary.csv", "runs.csv", "history.csv"


def require_writable(path: Path | None, *inputs: Path) -> None:
    if path is None:
        return
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not an ordinary file; name a file to write.")
    read = [Path("/dev/stdin") if str(given) == "-" else given for given in inputs]
    if path.exists() and any(given.exists() and path.samefile(given) for given in read):
        raise ValueError(f"{path} is also an input; name another file to write.")
    if any(given.is_dir() and given.resolve() in path.resolve().parents for given in read):
        raise ValueError(f"{path} is inside the input folder; name a file elsewhere.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"{path.parent} is not a folder that can be written to.")
