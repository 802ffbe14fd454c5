"""The figures of a comparison."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxreg.figures import finished, literal, new_figure
from jaxreg.solving.result import History, Result, Status

_MOST_POINTS = 2000
# So that lines differ in print too. Seven of them and ten colours make seventy pairs.
_LINE_STYLES = "-", "--", "-.", ":", (0, (8, 2)), (0, (5, 1.5, 1, 1.5, 1, 1.5)), (0, (2, 3))


def convergence_figure(trials: Mapping[str, Sequence[Result]], reference: Result) -> Figure:
    """A row of panels for the gap, and one for each metric."""
    everyone = [run for runs in trials.values() for run in runs]
    metrics, (low, high) = (
        list(_history(everyone[0]).metrics),
        _gap_range(everyone, reference.value),
    )
    figure, _ = new_figure(3, 3.9, 1 + len(metrics), sharey="row", sharex="col")
    rows = np.reshape(np.array(figure.axes, object), (-1, 3))

    def gaps(history: History) -> np.ndarray:
        return np.clip(np.nan_to_num(history.value - reference.value, nan=high), low, high)

    for index, (name, runs) in enumerate(trials.items()):
        histories, style = list(map(_history, runs)), _line_style(index)
        diverged = any(run.status == Status.DIVERGED for run in runs)
        label = literal(name) + " (diverged)" * diverged
        series = [[*map(gaps, histories)], *([h.metrics[m] for h in histories] for m in metrics)]
        costs = zip(
            *((np.arange(len(h.value)), h.passes, h.seconds) for h in histories), strict=True
        )
        for column, cost in zip(rows.T, costs, strict=True):
            for axes, values in zip(column, series, strict=True):
                _draw_runs(axes, cost, values, style | {"label": label}, diverged)
    lowest = "optimum" if reference.converged else "lowest value found"
    rows[0, 0].set(yscale="log", ylabel=f"gap to the {lowest}")
    for axes, metric in zip(rows[1:, 0], metrics, strict=True):
        _scale_metric(axes, metric, [_history(run).metrics[metric] for run in everyone])
    by_steps, by_passes, by_time = rows[-1]
    by_steps.set_xscale("symlog", linthresh=1, linscale=0.3)
    by_steps.set(xlabel="steps", xlim=(0, None))
    by_passes.set(xlabel="passes over the data", xscale="log")
    by_time.set(xlabel="seconds", xscale="log")
    for axes in figure.axes:  # laying out hundreds of small ticks would take seconds
        axes.minorticks_off()
    return finished(figure)


def _draw_runs(
    axes: Axes, costs: Sequence[Any], values: Sequence[Any], style: dict[str, Any], diverged: bool
) -> None:
    """The median at each cost, within the range. A run that has ended keeps its last value."""
    grid = np.unique(np.concatenate(costs))
    grid = grid[np.unique(np.geomspace(1, len(grid), _MOST_POINTS).round().astype(int)) - 1]
    reached = [np.interp(grid, *run) for run in zip(costs, values, strict=True)]
    median = np.median(reached, axis=0)
    if diverged and median[-1] == median.max():  # beyond the top of the view, it would seem level
        end = median.argmax() + 1
        grid, median, reached = grid[:end], median[:end], [run[:end] for run in reached]
    axes.plot(grid, median, marker="." if len(grid) < 16 else None, **style)
    if len(reached) > 1:
        band = np.min(reached, axis=0), np.max(reached, axis=0)
        axes.fill_between(grid, *band, color=style["color"], alpha=0.2, linewidth=0)
    if diverged:
        axes.plot(grid[-1], median[-1], "x", color=style["color"], markersize=9)


def _scale_metric(axes: Axes, name: str, series: Sequence[np.ndarray]) -> None:
    """Logarithmic if it spans decades. A run that blows up leaves the view."""
    axes.set(ylabel=literal(name))
    scores = np.concatenate(series)
    scores = scores[np.isfinite(scores)]
    if not len(scores):
        return
    if scores.min() >= 0 and np.nanmax([own[0] for own in series]) > 5 * scores.min():
        axes.set_yscale("log", nonpositive="mask")
    usual = np.nanmax([np.median([own[-1] for own in series]), *(own[0] for own in series)])
    if scores.min() < usual < scores.min() + 0.01 * np.ptp(scores):
        bottom = None if axes.get_yscale() == "log" else scores.min() - 0.1 * (usual - scores.min())
        axes.set_ylim(bottom, 2 * usual - scores.min())


def _history(run: Result) -> History:
    assert run.history is not None
    return run.history


def paths_figure(
    paths: Mapping[str, np.ndarray],
    optimum: np.ndarray,
    values: Callable[[np.ndarray], np.ndarray],
    is_proven: bool,
) -> Figure:
    figure, axes = new_figure(width=7.5)
    # The view holds the start, the optimum and the iterates near them, but not a run's divergence.
    points = np.concatenate([*paths.values(), optimum[None]])
    reach = 3 * np.abs(points[0] - optimum).max() or 1
    near = points[np.abs(points - optimum).max(axis=1) <= reach]
    margin = 0.15 * np.where(np.ptp(near, axis=0) > 0, np.ptp(near, axis=0), reach)
    low, high = near.min(axis=0) - margin, near.max(axis=0) + margin
    grid = np.meshgrid(*np.linspace(low, high, 80).T)
    heights = np.ma.masked_invalid(values(np.column_stack([part.ravel() for part in grid])))
    if heights.count():
        levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.04, 0.98, 16) ** 2))
        axes.contour(*grid, heights.reshape(grid[0].shape), levels, colors="0.75", linewidths=0.8)
    for index, (name, path) in enumerate(paths.items()):
        path = np.clip(path[: 10 * _MOST_POINTS], optimum - 100 * reach, optimum + 100 * reach)
        axes.plot(
            *path.T,
            marker=".",
            markersize=4,
            linewidth=1,
            label=literal(name),
            **_line_style(index),
        )
    axes.plot(*optimum, "k*", markersize=11, label="optimum" if is_proven else "lowest found")
    axes.set(
        xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="parameter 1", ylabel="parameter 2"
    )
    return finished(figure, grid=False)


def sweep_figure(
    label: str,
    settings: Sequence[float],
    runs: Sequence[Result],
    last_gaps: Sequence[float],
    optimum: float,
) -> Figure:
    figure, (gaps, passes) = new_figure(2, width=5.5, sharex=True)
    shown = np.clip(last_gaps, *_gap_range(runs, optimum))
    x, costs = np.array(settings), np.array([run.passes for run in runs])
    for status in sorted({run.status for run in runs}):
        chosen = [run.status == status for run in runs]
        marker = "x" if status == Status.DIVERGED else "o"
        style: Any = {"color": f"C{[2, 0, 4, 5, 6, 3, 7, 8][status]}", "marker": marker, "s": 22}
        gaps.scatter(x[chosen], shown[chosen], label=status.label, **style)
        passes.scatter(x[chosen], costs[chosen], **style)
    scale = "log" if min(settings) > 0 and max(settings) > 20 * min(settings) else "linear"
    gaps.set(xlabel=literal(label), xscale=scale, ylabel="gap of the last iterate", yscale="log")
    passes.set(xlabel=literal(label), ylabel="passes over the data", yscale="log")
    return finished(figure)


def profile_figure(ratios_by_cost: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    figure, _ = new_figure(len(ratios_by_cost), width=5.5, sharey=True)
    for axes, (cost, ratios) in zip(figure.axes, ratios_by_cost.items(), strict=True):
        everyone = np.concatenate(list(ratios.values()))
        end = 2 * everyone[np.isfinite(everyone)].max(initial=1)
        for index, (name, own) in enumerate(ratios.items()):
            factors = np.unique([1, *own[np.isfinite(own)], end])
            shares = [np.mean(own <= factor) for factor in factors]
            axes.step(factors, shares, where="post", label=literal(name), **_line_style(index))
        axes.set(
            xscale="log", xlim=(1, end), ylim=(0, 1.02), xlabel=f"multiple of the fewest {cost}"
        )
    figure.axes[0].set_ylabel("share of problems solved")
    return finished(figure)


def _line_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)]}


def _gap_range(runs: Sequence[Result], optimum: float) -> tuple[float, float]:
    """The gaps worth drawing: from rounding up to far above the start."""
    starts = [run.history.value[0] - optimum for run in runs if run.history is not None]
    first = max((gap for gap in starts if 0 < gap < np.inf), default=1.0)
    return float(np.fmax(np.finfo(float).eps * abs(optimum), 1e-24 * first)), 1e6 * first


def draw_fit(
    axes: Axes,
    X: np.ndarray,
    y: np.ndarray,
    predict: Callable[[np.ndarray], np.ndarray],
    names: Sequence[str],
    classes: Sequence[str] | None = None,
) -> None:
    """The data and the fitted mean, for one or two features. `names` ends with the target's."""
    stride = max(len(X) // (10 * _MOST_POINTS), 1)
    margins = 0.04 * np.ptp(X, axis=0)
    ranges = np.linspace(X.min(axis=0) - margins, X.max(axis=0) + margins, 200).T
    X, y = X[::stride], y[::stride]
    axes.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    if X.shape[1] == 1:
        axes.scatter(X[:, 0], y, s=12, alpha=0.6)
        axes.plot(ranges[0], predict(ranges.T), color="C3")
        axes.set_title("Fitted probability" if classes else "Best-fit line")
        if classes:
            axes.set_yticks([0, 1], list(map(literal, classes)))
        return
    grid = np.meshgrid(*ranges)
    mean = predict(np.column_stack([part.ravel() for part in grid])).reshape(grid[0].shape)
    if classes:
        for value, (label, marker) in enumerate(zip(classes, "os", strict=True)):
            axes.scatter(
                X[y == value, 0], X[y == value, 1], s=16, marker=marker, label=literal(label)
            )
        axes.contour(*grid, mean, levels=[0.5], colors="black")
        axes.legend(title=literal(names[2]))
        axes.set_title("Decision boundary")
    else:
        points = axes.scatter(X[:, 0], X[:, 1], c=y, s=16)
        axes.clabel(axes.contour(*grid, mean, norm=points.norm))
        axes.figure.colorbar(points, label=literal(names[2]))
        axes.set_title("Level lines of the best-fit plane")
