"""The outcome of a comparison: a table, plots and files."""

import csv
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.runtime.files import replacing
from jaxreg.solving.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TimedResult(Result):
    """A `Result` whose `seconds` are free of compilation."""

    #: Near zero if this optimizer had already been compiled for such a problem.
    compile_seconds: float


class Comparison(Mapping[str, TimedResult]):
    """Maps each optimizer's name to its run. `reference` is the tighter solve."""

    def __init__(self, runs: dict[str, TimedResult], reference: Result) -> None:
        self._runs = runs
        self.reference = reference

    def __getitem__(self, name: str) -> TimedResult:
        return self._runs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def gap(self, value: Any) -> Any:
        """How far a value is above the optimum. Below it is rounding, and counts as 0."""
        return np.maximum(value - self.reference.value, 0)

    def rows(self) -> list[dict[str, Any]]:
        """The table, as one record for each optimizer."""
        return [
            {
                "optimizer": name,
                "status": run.status.label,
                "steps": run.steps,
                "passes": run.passes,
                "compile_seconds": run.compile_seconds,
                "run_seconds": run.seconds,
                "gap": float(self.gap(run.value)),
            }
            for name, run in self.items()
        ]

    def __repr__(self) -> str:
        formats = ["{}", "{}", "{:,}", "{:,.0f}", "{:.2f} s", "{:.3g} s", "{:.1e}"]
        cells = [["optimizer", "status", "steps", "passes", "compile time", "run time", "gap"]]
        cells += [list(map(str.format, formats, row.values())) for row in self.rows()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        justify = [str.ljust] * 2 + [str.rjust] * 5
        lines = ["  ".join(map(lambda j, c, w: j(c, w), justify, row, widths)) for row in cells]
        if self.reference.converged:
            note = f"The gap is to the optimum, {self.reference.value:.12g}, from a tighter solve."
        else:
            note = (
                f"The gap is to the lowest value found, {self.reference.value:.12g}, which is no "
                f"proven optimum. {self.reference.message}"
            )
        return "\n".join([*lines, note])

    def plot(self) -> "Figure":
        """The gap against steps, passes over the data and time."""
        from jaxreg.comparison.plots import convergence_figure  # matplotlib is slow to import

        histories = {name: run.history for name, run in self.items() if run.history is not None}
        return convergence_figure(histories, self.reference.value)

    def save(self, folder: str | Path) -> list[Path]:
        """Write the table and the plot into `folder`, and return their paths."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        table, plot = folder / "summary.csv", folder / "convergence.png"
        write_csv(table, self.rows())
        with replacing(plot) as scratch:
            self.plot().savefig(scratch)
        return [table, plot]


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    def as_text(cell: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows(map(as_text, row.values()) for row in rows)
