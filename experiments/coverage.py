"""How often default 95% intervals hold the true slope, beside the plain sandwich's.

python -m experiments.coverage [--repeats N]
"""

import argparse
import sys

from experiments.report import describe_setup, markdown_table
from tests.studies.coverage import CASES, coverage

MANY_ROWS = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    repeats, table = parser.parse_args().repeats, []
    for name, case in CASES.items():
        table.append([name, case.few_rows])
        for rows in case.few_rows, MANY_ROWS:
            table[-1] += [*(f"{share:.1%}" for share in coverage(case, rows, repeats)), "–"][:2]
        print(*table[-1], sep=" | ", file=sys.stderr)
    large = f"{MANY_ROWS:,} rows"
    header = ["Data and loss", "Rows", "Default", "HC0", f"Default, {large}", f"HC0, {large}"]
    print(describe_setup(), markdown_table(header, table), sep="\n")


if __name__ == "__main__":
    main()
