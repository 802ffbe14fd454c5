"""NIST's 27 nonlinear regressions from both starts, at default settings.

python -m experiments.nist DATA_FOLDER

The folder holds nist/nonlinear/*.dat, from NIST's Statistical Reference Datasets.
"""

import argparse
from pathlib import Path

from experiments.report import describe_setup, markdown_table
from tests.studies.nist import MODELS, fits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    runs = {name: fits(data, name) for name in sorted(MODELS)}
    rows = [
        [name, *(f"{r.status.label}, {r.steps} steps, {digits:.1f} digits" for r, digits in pair)]
        for name, pair in runs.items()
    ]
    print(describe_setup(), markdown_table(["problem", "start 1", "start 2"], rows), sep="\n\n")
    reached = sum(r.converged and digits >= 6 for pair in runs.values() for r, digits in pair)
    print(f"\n{reached} of {2 * len(runs)} runs converge with 6 digits or more.")


if __name__ == "__main__":
    main()
