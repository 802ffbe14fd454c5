"""Whole processes, with no cache on disk: a script and the command, against scikit-learn's scripts.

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
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression, Ridge

from experiments.inputs import Input, labels
from experiments.race.likelihoods import logistic
from experiments.race.timing import Clock, forget_settings
from experiments.report import add_race_options, describe_setup, markdown_table, verdict

COMMAND = [sys.executable, "-m", "jaxreg", "fit", "--l2", "1"]
SCRIPT = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegression

table = pd.read_csv(sys.argv[1])
model = LogisticRegression().fit(table.iloc[:, :-1], table.iloc[:, -1])
print(model.coef_, model.intercept_)
"""
# These two load arrays, fit and print. The peer's tolerance is the loosest that closes the gap.
_LOAD = "import sys, numpy as np; X, y = np.load(sys.argv[1]), np.load(sys.argv[2])"
OUR_FIT = f"""{_LOAD}
import jaxreg
fit = jaxreg.fit(jaxreg.losses.logistic, X, y, l2=1)
print(fit.coef, fit.intercept)
"""
THEIR_FIT = f"""{_LOAD}
from sklearn.linear_model import LogisticRegression
model = LogisticRegression(solver="newton-cholesky", tol=float(sys.argv[3])).fit(X, y)
print(model.coef_, model.intercept_)
"""
ARRAYS = [Input("correlated", *shape) for shape in ((569, 30), (30_000, 40), (512_000, 100))]
#: Each table, and the speed-up that the command's first run aims at.
TABLES = {
    Input("CSV", 1000, 50): None,
    Input("CSV", 100_000, 50): None,
    Input("CSV", 1_000_000, 50): 1.5,
}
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


def write_table(path: Path, case: Input, seed: int) -> None:
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((case.rows, case.columns))
    y = labels(X @ generator.standard_normal(case.columns) / case.columns**0.5, generator)
    pl.DataFrame(X).with_columns(y=y.astype(int)).write_csv(path, float_precision=6)


def duel(work: str, ours: list, theirs: list, target: float | None, processes: int) -> list:
    rounds = []
    for _ in range(processes):
        with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
            rounds.append((cost_of(ours), cost_of(theirs)))
    our_cost, their_cost = map(median, zip(*rounds, strict=True))
    speed_up = their_cost.seconds / our_cost.seconds
    outcome = f"{target:g}x, {verdict(speed_up >= target)}" if target else ""
    return [work, our_cost, their_cost, f"{speed_up:.2f}x", outcome]


def race(scratch: Path, options: argparse.Namespace) -> str:
    lines, python = [], [sys.executable, "-c"]
    arrays, path = [scratch / "X.npy", scratch / "y.npy"], scratch / "table.csv"
    for usual in ARRAYS:
        case = usual.resized(options.reshape, options.small)
        data = case.generate(options.seed)
        for file, array in zip(arrays, data, strict=True):
            np.save(file, array)
        contest = logistic(*data)
        clock = Clock(contest.objective, contest.objective(contest.exact()))
        tol = str(clock.race(contest.peers["scikit-learn newton-cholesky"]).tol)
        rivals = [*python, OUR_FIT, *arrays], [*python, THEIR_FIT, *arrays, tol]
        lines.append(duel(f"import, fit and print: {case}", *rivals, 1, options.processes))
    for usual, target in TABLES.items():
        case = usual.resized(options.reshape, options.small)
        write_table(path, case, options.seed)
        rivals = [*COMMAND, path], [*python, SCRIPT, path]
        lines.append(duel(f"`jaxreg fit`: {case}", *rivals, target, options.processes))
    return markdown_table(["work", "jaxreg", "scikit-learn", "speed-up", "target"], lines)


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
    add_race_options(parser)
    arguments = parser.parse_args()
    print(describe_setup("polars", "pandas", "scikit-learn"), end="\n\n")
    forget_settings()
    with tempfile.TemporaryDirectory() as scratch:
        print(race(Path(scratch), arguments), end="\n\n")
        if arguments.data:
            os.environ["XDG_CACHE_HOME"] = scratch
            print(agreement(arguments.data))


if __name__ == "__main__":
    main()
