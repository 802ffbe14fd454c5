"""Reproduce the textbook's worked values and pictures.

    python -m experiments.textbook DATA_FOLDER [--out FOLDER]

The folder holds mlia/testSet.txt and mlia/ex0.txt, from Peter Harrington's book
Machine Learning in Action.
"""

import argparse
from pathlib import Path

from experiments.report import markdown_table
from tests.studies.textbook import bundled_values, draw_pictures, textbook_values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    values = bundled_values() + textbook_values(options.data)
    rows = [[v.name, v.known, f"{v.found:.14g}", "yes" if v.agrees() else "NO"] for v in values]
    print(markdown_table(["value", "known", "jaxreg", "agrees"], rows))
    options.out.mkdir(parents=True, exist_ok=True)
    draw_pictures(options.data, options.out / "textbook.png")


if __name__ == "__main__":
    main()
