"""A logistic regression on a file that is never held in memory. Needs Linux.

python -m experiments.streaming FOLDER [--gigabytes 8]
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
from scipy.special import expit

from experiments.inputs import Input
from experiments.report import describe_setup, markdown_table

COLUMNS, PART_ROWS = 100, 250_000
HEADER = ["file", "GB", "cache", "call", "own memory, GB", "passes", "seconds", "plain reads"]


def write_files(folder: Path, rows: int) -> None:
    import pyarrow.parquet

    (folder / "parts").mkdir(parents=True)
    table = np.lib.format.open_memmap(folder / "table.npy", "w+", float, (rows, COLUMNS + 1))
    coef = np.random.default_rng(0).standard_normal(COLUMNS) / 5
    for start in range(0, rows, PART_ROWS):
        X, _, generator = Input("correlated", PART_ROWS, COLUMNS).predictor(start + 1)
        part = np.column_stack([X, generator.random(PART_ROWS) < expit(X @ coef)])
        table[start : start + PART_ROWS] = part
        columns = {f"x{j}": column for j, column in enumerate(part.T.copy())}
        path = folder / "parts" / f"{start:012}.parquet"
        pyarrow.parquet.write_table(pyarrow.table(columns), path, use_dictionary=False)
    np.save(folder / "y.npy", table[:, -1])
    table.flush()


def files_of(path: Path) -> list[Path]:
    return sorted(path.iterdir()) if path.is_dir() else [path]


def forget(path: Path) -> None:
    """Drop the files from the system's cache."""
    for file in files_of(path):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def plain_read(path: Path) -> float:
    began, buffer = time.perf_counter(), bytearray(2**22)
    for file in files_of(path):
        with file.open("rb", buffering=0) as opened:
            while opened.readinto(buffer):
                pass
    return time.perf_counter() - began


def work(path: Path, call: str) -> None:
    """In a process of its own. Mapped pages belong to the system's cache, so they do not count."""
    import jaxreg
    from jaxreg.cli.app import app
    from jaxreg.matrices.streamed import Streamed

    peak, streams, create = [0], [], Streamed.__init__
    Streamed.__init__ = lambda self, *parts: streams.append(self) or create(self, *parts)

    def watch() -> None:
        while True:
            kilobytes = re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]
            peak[0] = max(peak[0], 1024 * int(kilobytes))
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    if call == "fit":
        X = jaxreg.stream(path)[:, :COLUMNS]
        assert jaxreg.fit(jaxreg.losses.logistic, X, np.load(path.parent / "y.npy"), l2=1).converged
    else:
        with contextlib.redirect_stdout(sys.stderr):
            assert not app(["fit", str(path), "--l2", "1", "--stream"], standalone_mode=False)
    # The command reads the target from the table, which for npy is one more pass.
    passes = sum(X.passes for X in streams) + (call != "fit" and path.is_file())
    print(json.dumps([peak[0], passes, time.perf_counter() - began]))


def measure(path: Path, cached: bool, call: str) -> list[str]:
    prepare = plain_read if cached else forget
    prepare(path)
    read = plain_read(path)
    prepare(path)
    command = [sys.executable, "-m", "experiments.streaming", path, "--call", call]
    peak, passes, seconds = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    size = sum(file.stat().st_size for file in files_of(path))
    return [
        *("Parquet" if path.is_dir() else "npy", f"{size / 1e9:.1f}"),
        *("warm" if cached else "dropped", call, f"{peak / 1e9:.2f}", f"{passes:.1f}"),
        *(f"{seconds:.0f}", f"{seconds / read:.0f} of {read:.1f} s"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are, or are to be written")
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        work(options.folder, options.call)
        return
    npy, parts = options.folder / "table.npy", options.folder / "parts"
    if not npy.exists():
        count = max(round(options.gigabytes * 1e9 / 8 / COLUMNS / PART_ROWS), 1)
        write_files(options.folder, count * PART_ROWS)
    print(describe_setup("pyarrow"), markdown_table(HEADER, []), sep="\n\n")
    for case in (
        (npy, False, "fit"),
        (npy, True, "fit"),
        (npy, True, "command"),
        (parts, True, "fit"),
    ):
        print(f"| {' | '.join(measure(*case))} |", flush=True)


if __name__ == "__main__":
    main()
