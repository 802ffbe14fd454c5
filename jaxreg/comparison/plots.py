"""The figures of a comparison."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxreg.figures import finished, literal, new_figure
from jaxreg.solving.result import Result, Status

_MOST_POINTS = 2000


def convergence_figure(
    typical: Mapping[str, Result], trials: Mapping[str, Sequence[Result]], optimum: float
) -> Figure:
    """Each optimizer's typical run in full colour, and its others faintly, to show their spread."""
    figure, panels = new_figure(3, width=4.3, sharey=True)
    low, high = _gap_range(list(typical.values()), optimum)
    for index, (name, runs) in enumerate(trials.items()):
        for run in runs:
            assert run.history is not None
            gap = np.clip(np.nan_to_num(run.history.value - optimum, nan=high), low, high)
            shown = np.unique(np.geomspace(1, len(gap), _MOST_POINTS).round().astype(int)) - 1
            diverged = run.status == Status.DIVERGED
            style = _line_style(index) | {"alpha": 0.2}
            if run is typical[name]:
                label = literal(name) + " (diverged)" * diverged
                style |= {"alpha": 1, "label": label, "marker": "." if len(gap) < 40 else None}
            costs = np.arange(len(gap)), run.history.passes, run.history.seconds
            for axes, cost in zip(panels, costs, strict=True):
                axes.plot(cost[shown], gap[shown], **style)
                if diverged:
                    axes.plot(cost[-1], gap[-1], "x", color=style["color"], markersize=9)
    by_steps, by_passes, by_time = panels
    by_steps.set_xscale("symlog", linthresh=1, linscale=0.3)
    by_steps.set(xlabel="steps", yscale="log", ylabel="gap to the optimum", xlim=(0, None))
    by_passes.set(xlabel="passes over the data", xscale="log")
    by_time.set(xlabel="seconds", xscale="log")
    return finished(figure)


def paths_figure(
    paths: Mapping[str, np.ndarray], optimum: np.ndarray, values: Callable[[np.ndarray], np.ndarray]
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
    axes.plot(*optimum, "k*", markersize=11, label="optimum")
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
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":")[index // 10 % 3]}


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
