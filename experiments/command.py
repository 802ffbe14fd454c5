"""The command against a script that uses pandas and scikit-learn, each as a whole process.

    python -m experiments.command [DATA_FOLDER]

Given a folder with `mlia` and `libsvm` in it, this also compares the two fits of each table there.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression, Ridge

from experiments.report import describe_setup, markdown_table

COMMAND = [sys.executable, "-m", "jaxreg", "fit", "--l2", "1"]
SCRIPT = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegression

table = pd.read_csv(sys.argv[1])
model = LogisticRegression().fit(table.iloc[:, :-1], table.iloc[:, -1])
print(model.coef_, model.intercept_)
"""
COLUMNS = 50
ROWS = 1000, 100_000, 1_000_000
# A child inherits its parent's peak memory, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s CPU), {self.megabytes:,.0f} MB"


def cost_of(line: list[Any]) -> Cost:
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-S", "-c", _LAUNCHER, *line])
    user, system, peak = map(float, output.split())
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(time.perf_counter() - began, user + system, megabytes)


def median(costs: tuple[Cost, ...]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def write_table(path: Path, rows: int) -> None:
    generator = np.random.default_rng(0)
    X = generator.standard_normal((rows, COLUMNS))
    y = generator.random(rows) < expit(X @ generator.standard_normal(COLUMNS) / COLUMNS**0.5)
    pl.DataFrame(X).with_columns(y=y.astype(int)).write_csv(path, float_precision=6)


def race(scratch: Path, repeats: int) -> str:
    lines, costs, path = [], [], scratch / "table.csv"
    for rows in ROWS:
        write_table(path, rows)
        os.environ["XDG_CACHE_HOME"] = str(scratch / f"cache {rows}")
        rivals = [*COMMAND, path], [sys.executable, "-c", SCRIPT, path]
        first = cost_of(rivals[0])
        rounds = [list(map(cost_of, rivals)) for _ in range(repeats)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        ratios = (f"{theirs.seconds / cost.seconds:.2f}x" for cost in (first, ours))
        lines.append([f"{rows:,}×{COLUMNS}", first, ours, theirs, *ratios])
        costs.append(ours)
    header = "table", "first run", "later runs", "script", "speed-up, first", "speed-up, later"
    growth = np.divide(costs[-1], costs[-2])
    return (
        f"{markdown_table(header, lines)}\n\nFrom {ROWS[-2]:,} to {ROWS[-1]:,} rows, the command "
        f"takes {growth[0]:.1f} times the time and {growth[2]:.1f} times the memory."
    )


def disagreement(fit: dict[str, Any], path: Path) -> float:
    """The largest difference from scikit-learn's parameters, relative to the largest of them."""
    if path.parent.name == "libsvm":
        sparse, y = load_svmlight_file(path)
        X = sparse.toarray()
    else:
        table = np.loadtxt(path)
        X, y = table[:, :-1], table[:, -1]
    has_classes = len(np.unique(y)) == 2
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12) if has_classes else Ridge()
    peer.fit(X, y)
    theirs = np.append(peer.coef_, peer.intercept_)
    return np.abs([*fit["coef"].values(), fit["intercept"]] - theirs).max() / np.abs(theirs).max()


def agreement(folder: Path) -> str:
    lines = []
    for path in [*sorted(folder.glob("mlia/*")), *sorted(folder.glob("libsvm/*"))]:
        run = subprocess.run([*COMMAND, "--json", path], capture_output=True, check=True)
        fit = json.loads(run.stdout)
        lines.append([path.name, fit["rows"], fit["loss"], f"{disagreement(fit, path):.0e}"])
    return markdown_table(["table", "rows", "loss, with l2 = 1", "relative difference"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print(describe_setup("polars", "pandas", "scikit-learn"), end="\n\n")
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # a first run must find the cache empty
    with tempfile.TemporaryDirectory() as scratch:
        print(race(Path(scratch), arguments.repeats), end="\n\n")
        if arguments.data:
            print(agreement(arguments.data))


if __name__ == "__main__":
    main()
