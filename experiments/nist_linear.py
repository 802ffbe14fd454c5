"""NIST's 11 linear regressions at default settings, beside the limit of float64.

python -m experiments.nist_linear DATA_FOLDER

The limit is what exact arithmetic makes of the inputs once they are rounded to float64.
"""

import argparse
from pathlib import Path

from experiments.report import describe_setup, markdown_table
from tests.studies.nist_linear import NAMES, Digits, digits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    columns = [digits(data, name) for name in NAMES]
    rows = [
        [field.replace("_", " "), *(f"{column[row]:.1f}" for column in columns)]
        for row, field in enumerate(Digits._fields)
    ]
    print(describe_setup(), markdown_table(["digits", *NAMES], rows), sep="\n\n")


if __name__ == "__main__":
    main()
