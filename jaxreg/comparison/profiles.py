"""Optimizers over a suite of problems, with performance profiles (Dolan and Moré, 2002)."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.comparison.compare import compare
from jaxreg.comparison.contest import Entrant
from jaxreg.comparison.report import Dossier
from jaxreg.comparison.results import Comparison
from jaxreg.comparison.tables import Field, as_text
from jaxreg.runtime.options import passing_options_to
from jaxreg.suite.case import Case

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COSTS = ("passes", "seconds")
_COLUMNS = [
    Field("optimizer", "optimizer"),
    Field("solved", "solved", "{}"),
    Field("converged", "reported converged", "{}"),
    Field("fewest_passes", "fewest passes", "{}"),
    Field("fastest", "fastest", "{}"),
]


@passing_options_to(compare)
def compare_suite(
    cases: Iterable[Case], optimizers: Mapping[str, Entrant], **options: Any
) -> "SuiteComparison":
    """Run `compare` on each of several problems.

    Args:
        cases: The problems, such as those of `jaxreg.suite`.
        optimizers: As for `compare`.
        **options: Those of `compare`.

    Returns:
        Each case's comparison by its name, with a table and performance profiles of them all.

    Example:
        >>> cases = [jaxreg.suite.quadratic(condition, size=2) for condition in (10, 1000)]
        >>> jaxreg.compare_suite(cases, {"default": None}).rows()[0]["solved"]
        2
    """
    cases = list(cases)
    if not cases or len({case.name for case in cases}) < len(cases):
        raise ValueError("cases must hold at least one case, and no two with the same name.")
    comparisons = {
        case.name: compare(case.f, optimizers, x0=case.x0, args=case.args, **options)
        for case in cases
    }
    return SuiteComparison(cases, comparisons)


def as_ratios(costs: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Each optimizer's cost on each case, as a multiple of the least."""
    table = np.array(list(costs.values()))
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = np.where(table == table.min(axis=0), 1, table / table.min(axis=0))
    return dict(zip(costs, np.where(np.isinf(table), np.inf, ratios), strict=True))


class SuiteComparison(Mapping[str, Comparison]):
    """Maps each case's name to its `Comparison`."""

    def __init__(self, cases: list[Case], comparisons: dict[str, Comparison]) -> None:
        self._cases, self._comparisons = cases, comparisons
        self._names = list(comparisons[cases[0].name])

    def __getitem__(self, name: str) -> Comparison:
        return self._comparisons[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._comparisons)

    def __len__(self) -> int:
        return len(self._comparisons)

    def costs(self, cost: str = "passes") -> dict[str, np.ndarray]:
        """Each optimizer's median cost to solve each case; infinite where it did not."""
        table = np.array([self._costs_on(case, cost) for case in self._cases])
        return dict(zip(self._names, table.T, strict=True))

    def ratios(self, cost: str = "passes") -> dict[str, np.ndarray]:
        """`costs` as multiples of the best on each case."""
        return as_ratios(self.costs(cost))

    def rows(self) -> list[dict[str, Any]]:
        by_passes, by_time = map(self.ratios, _COSTS)
        return [
            {
                "optimizer": name,
                "solved": int(np.isfinite(by_time[name]).sum()),
                "converged": sum(runs[name].converged for runs in self.values()),
                "fewest_passes": int(np.sum(by_passes[name] == 1)),
                "fastest": int(np.sum(by_time[name] == 1)),
            }
            for name in self._names
        ]

    def __repr__(self) -> str:
        return f"{as_text(_COLUMNS, self.rows())}\n{self._note()}"

    def plot(self) -> "Figure":
        """The share of cases solved within each multiple of the best cost."""
        from jaxreg.comparison.plots import profile_figure  # matplotlib is slow to import

        return profile_figure({cost: self.ratios(cost) for cost in _COSTS})

    def save(self, folder: str | Path) -> list[Path]:
        """Write CSV and JSON of every run, the profiles and an HTML report; return their paths."""
        runs = [
            ({"problem": name, **record}, history)
            for name, comparison in self.items()
            for record, history in comparison.records()
        ]
        figures, terms = {"profiles": self.plot()}, {"problems": ", ".join(self)}
        return Dossier(_COLUMNS, self.rows(), self._note(), runs, figures, terms).save(folder)

    def _costs_on(self, case: Case, cost: str) -> list[float]:
        comparison = self[case.name]
        target = case.target(lambda: comparison.reference.value)
        trials = comparison.trials.values()
        return [
            float(np.median([run.cost_to_reach(target, cost) for run in runs])) for runs in trials
        ]

    def _note(self) -> str:
        return f"Counts are of {len(self)} problems. Solving one means reaching its minimum value."
