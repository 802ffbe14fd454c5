"""Figures. None touches pyplot's global state, so they need no display."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxreg.solving.result import History

_MOST_POINTS = 2000


def new_figure(panels: int = 1, width: float = 6.0, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * panels, 4.2), dpi=120, layout="constrained")
    return figure, figure.subplots(1, panels, **options)


def literal(text: Any) -> str:
    """A user's text as a label: not read as maths, nor hidden for a leading underscore."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def convergence_figure(histories: Mapping[str, History], optimum: float) -> Figure:
    figure, (by_steps, by_passes, by_time) = new_figure(3, width=4.3, sharey=True)
    gaps = {name: history.value - optimum for name, history in histories.items()}
    first_gap = max((gap[0] for gap in gaps.values() if 0 < gap[0] < np.inf), default=1.0)
    floor = (
        max(np.finfo(float).eps * abs(optimum), 1e-24 * first_gap) if np.isfinite(optimum) else 1
    )
    for name, history in histories.items():
        gap = np.clip(gaps[name], floor, 1e6 * first_gap)
        steps = np.arange(len(gap))
        shown = np.unique(np.geomspace(1, len(gap), _MOST_POINTS).round().astype(int)) - 1
        style = {"label": literal(name), "marker": "." if len(gap) < 40 else None}
        for axes, cost in (
            (by_steps, steps),
            (by_passes, history.passes),
            (by_time, history.seconds),
        ):
            axes.plot(cost[shown], gap[shown], **style)
    by_steps.set_xscale("symlog", linthresh=1, linscale=0.3)
    by_steps.set(xlabel="steps", yscale="log", ylabel="gap to the optimum", xlim=(0, None))
    by_passes.set(xlabel="passes over the data", xscale="log")
    by_time.set(xlabel="seconds", xscale="log")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    figure.legend(*by_steps.get_legend_handles_labels(), loc="outside right upper")
    return figure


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
            axes.scatter(*X[y == value].T, s=16, marker=marker, label=literal(label))
        axes.contour(*grid, mean, levels=[0.5], colors="black")
        axes.legend(title=literal(names[2]))
        axes.set_title("Decision boundary")
    else:
        points = axes.scatter(*X.T, c=y, s=16)
        axes.clabel(axes.contour(*grid, mean, norm=points.norm))
        axes.figure.colorbar(points, label=literal(names[2]))
        axes.set_title("Level lines of the best-fit plane")
