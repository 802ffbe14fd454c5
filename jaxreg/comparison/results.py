"""The outcome of a comparison: tables, plots and files."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.comparison.contest import Contest, Entrant
from jaxreg.comparison.report import Dossier, metric_key
from jaxreg.comparison.tables import Field, as_text
from jaxreg.comparison.tuning import last_value
from jaxreg.solving.result import History, Result, Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The shares of the starting gap whose times are reported.
ACCURACIES = (1e-3, 1e-6, 1e-9)

# A run has blown up if its gap has grown this many times over.
_BLOW_UP = 10
# A start nearer than this share of the optimum's value is within the noise of a stochastic method.
_NEAR = 0.01
_LASTING_STEPS = 5

_COLUMNS = [
    Field("optimizer", "optimizer"),
    Field("status", "status"),
    Field("steps", "steps", "{:,.0f}"),
    Field("passes", "passes", "{:,.0f}"),
    Field("compile_seconds", "compile time", "{:.2f} s"),
    Field("run_seconds", "run time", "{:.3g} s"),
    Field("gap", "last gap", "{:.1e}"),
]
_TUNED = [Field("tuned", "tuned to", "{:.4g}")]
_SPREAD = [Field("spread_seconds", "spread", "{:.2g} s")]
_TIMES = [Field(f"seconds_to_{a:.0e}", f"to {a:.0e}", "{:.3g} s") for a in ACCURACIES]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TimedResult(Result):
    """A `Result` with a history, whose `seconds` are free of compiling and scoring."""

    history: History = dataclasses.field(repr=False)
    optimizer: Entrant
    #: Near zero if this optimizer had already been compiled for such a problem.
    compile_seconds: float

    @property
    def last_value(self) -> float:
        """The value at the last iterate; `value` may be that of an earlier and lower one."""
        # The default method's history holds all of its tries, and it ends with the best of them.
        return (
            self.value if self.optimizer is None and np.isfinite(self.value) else last_value(self)
        )

    def cost_to_reach(self, value: float, cost: str = "seconds") -> float:
        """The "seconds", "passes" or "steps" spent to get down to `value`; infinite if never."""
        if cost not in ("seconds", "passes", "steps"):
            raise ValueError(f"cost must be 'seconds', 'passes' or 'steps', not {cost!r}.")
        reached = np.flatnonzero(self.history.value <= value)
        if not len(reached):
            return np.inf
        return float(reached[0] if cost == "steps" else getattr(self.history, cost)[reached[0]])

    def record(self) -> dict[str, Any]:
        facts = ("steps", "passes", "seconds", "compile_seconds", "check_passes", "check_seconds")
        return {
            "settings": "default" if self.optimizer is None else repr(self.optimizer),
            "seed": getattr(self.optimizer, "seed", None),
            "status": self.status.label,
            "value": self.value,
            "last_value": self.last_value,
            **{name: getattr(self, name) for name in facts},
            "message": self.message,
        }


class Comparison(Mapping[str, TimedResult]):
    """What `compare` returns. It maps each optimizer's name to its run of median time.

    Attributes:
        trials: By name, all of the runs, over the seeds and repeats.
        tuned: By name, the value that won, for each `Tuned` entrant.

    Example:
        >>> runs = jaxreg.compare(jnp.cosh, {"newton": jaxreg.Newton()}, x0=1.0)
        >>> round(runs.reference.value, 9), runs.cost_to(1e-6, "steps")
        (1.0, {'newton': 3.0})
    """

    def __init__(
        self,
        contest: Contest,
        trials: dict[str, list[TimedResult]],
        tuned: dict[str, float],
        grids: dict[str, tuple[float, ...]],
    ) -> None:
        self._contest, self.trials, self.tuned, self._grids = contest, trials, tuned, grids
        self.trials = {name: list(map(self._judged, runs)) for name, runs in trials.items()}

    def __getitem__(self, name: str) -> TimedResult:
        by_time = sorted(self.trials[name], key=lambda run: run.seconds)
        return by_time[(len(by_time) - 1) // 2]

    def __iter__(self) -> Iterator[str]:
        return iter(self.trials)

    def __len__(self) -> int:
        return len(self.trials)

    @functools.cached_property
    def reference(self) -> Result:
        """The tighter solve that gaps are measured from."""
        return self._contest.reference([run for runs in self.trials.values() for run in runs])

    def gap(self, value: Any) -> Any:
        """How far a value is above the optimum. Below it is rounding, and counts as 0."""
        return np.maximum(value - self.reference.value, 0)

    def cost_to(self, accuracy: float, cost: str = "seconds") -> dict[str, float]:
        """Each optimizer's median cost to cut the starting gap to the share `accuracy` of it."""
        start = max(runs[0].history.value[0] for runs in self.trials.values())
        target = self.reference.value + accuracy * self.gap(start)
        return {
            name: float(np.median([run.cost_to_reach(target, cost) for run in runs]))
            for name, runs in self.trials.items()
        }

    def rows(self) -> list[dict[str, Any]]:
        """One record for each optimizer: medians over its runs, and the range of their times."""
        times = {c.key: self.cost_to(a) for c, a in zip(_TIMES, ACCURACIES, strict=True)}
        return [
            {
                "optimizer": name,
                **({"tuned": self.tuned.get(name, np.nan)} if self.tuned else {}),
                "status": " / ".join(sorted({run.status.label for run in runs})),
                "steps": float(np.median([run.steps for run in runs])),
                "passes": float(np.median([run.passes for run in runs])),
                "compile_seconds": runs[0].compile_seconds,
                "run_seconds": float(np.median([run.seconds for run in runs])),
                "spread_seconds": float(np.ptp([run.seconds for run in runs])),
                "gap": float(np.median([self.gap(run.last_value) for run in runs])),
                **{
                    metric_key(metric): float(
                        np.median([r.history.metrics[metric][-1] for r in runs])
                    )
                    for metric in self._metrics
                },
                **{key: by_name[name] for key, by_name in times.items()},
            }
            for name, runs in self.trials.items()
        ]

    def __repr__(self) -> str:
        return f"{as_text(self._columns(), self.rows())}\n{self._note()}"

    def plot(self) -> "Figure":
        """The gap, and below it any metrics, against steps, passes over the data and time.

        Where there are several runs, a line is their median and a band their range.
        """
        from jaxreg.comparison.plots import convergence_figure  # matplotlib is slow to import

        return convergence_figure(self.trials, self.reference)

    def plot_paths(self) -> "Figure":
        """The iterates over the objective's contours, for a problem of two parameters."""
        from jaxreg.comparison.plots import paths_figure

        contest = self._contest
        if len(contest.task.start) != 2:
            raise ValueError(f"Paths can be drawn for 2 parameters, not {len(contest.task.start)}.")
        paths = {name: contest.iterates(run) for name, run in self.items()}
        return paths_figure(
            paths, contest.flat(self.reference.params), contest.values, self.reference.converged
        )

    def figures(self) -> dict[str, "Figure"]:
        paths = {"paths": self.plot_paths()} if len(self._contest.task.start) == 2 else {}
        return {"convergence": self.plot(), **paths}

    def records(self) -> Iterator[tuple[dict[str, Any], History]]:
        """Every run's facts and history."""
        for name, runs in self.trials.items():
            for number, run in enumerate(runs):
                yield {"optimizer": name, "trial": number, **run.record()}, run.history

    def save(
        self, folder: str | Path, extra_figures: Mapping[str, "Figure"] | None = None
    ) -> list[Path]:
        """Write an HTML report, the plots, the table in LaTeX, and every run; return the paths."""
        figures = {**self.figures(), **(extra_figures or {})}
        request = self._contest.request
        terms = {
            "tol": request.tol,
            "max_steps": request.max_steps,
            "max_passes": request.max_passes,
            "optimum" if self.reference.converged else "lowest value": self.reference.value,
        }
        columns = self._columns() + _TIMES
        note = (
            f"{self._note()} The last columns are the times to reach those shares of the first gap."
        )
        return Dossier(columns, self.rows(), note, list(self.records()), figures, terms).save(
            folder
        )

    def _judged(self, run: TimedResult) -> TimedResult:
        """`run`, as `DIVERGED` if its budget ended while it was blowing up."""
        values = run.history.value
        if run.status != Status.MAX_STEPS or not run.last_value > values[0]:
            return run
        # A projection from outside raises the value too, but then it only falls.
        changes = np.diff(values[run.steps // 2 :])
        rises = changes > np.sqrt(np.finfo(values.dtype).eps) * abs(values[-1])
        speeds_up = len(rises) >= _LASTING_STEPS and rises.all() and changes[-1] >= changes[0]
        first = max(self.gap(values[0]), _NEAR * abs(self.reference.value))
        if not (speeds_up or (rises.any() and self.gap(values[-1]) > _BLOW_UP * first)):
            return run
        message = (
            f"Diverged: the value rose from {values[0]:.3g} to {values[-1]:.3g}. "
            "The step size is too large."
        )
        return dataclasses.replace(run, status=Status.DIVERGED, message=message)

    def _columns(self) -> list[Field]:
        repeated = any(len(runs) > 1 for runs in self.trials.values())
        name, *costs, gap = _COLUMNS
        metrics = [Field(metric_key(metric), metric, "{:.6g}") for metric in self._metrics]
        return [name, *_TUNED * bool(self.tuned), *costs, *_SPREAD * repeated, gap, *metrics]

    @property
    def _metrics(self) -> list[str]:
        return list(self._contest.request.metrics)

    def _note(self) -> str:
        edges = [
            f"{name} did best at an end of its values, so try more beyond {self.tuned[name]:.4g}."
            for name, grid in self._grids.items()
            if len(grid) > 1 and self.tuned[name] in (min(grid), max(grid))
        ]
        return " ".join([self._gap_note(), *edges])

    def _gap_note(self) -> str:
        opening, value = "The gap is from the last iterate to the", f"{self.reference.value:.12g}"
        if self.reference.converged:
            return f"{opening} optimum, {value}, from a tighter solve."
        return (
            f"{opening} lowest value found, {value}, which is no proven optimum. "
            f"{self.reference.message}"
        )


class Sweep(Comparison):
    """A comparison of one optimizer over `settings`, the values of one of its settings."""

    def __init__(self, comparison: Comparison, label: str, settings: list[float]) -> None:
        vars(self).update(vars(comparison))
        self.label, self.settings = label, settings

    def plot(self) -> "Figure":
        """The final gap and the passes spent, against the setting."""
        from jaxreg.comparison.plots import sweep_figure

        runs = list(self.values())
        gaps = [self.gap(run.last_value) for run in runs]
        return sweep_figure(self.label, self.settings, runs, gaps, self.reference.value)

    def figures(self) -> dict[str, "Figure"]:
        return {"sweep": self.plot()}

    def _columns(self) -> list[Field]:
        return [Field("optimizer", self.label), *super()._columns()[1:]]
