"""Figures of paths, validation curves and residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from jaxreg.figures import finished, literal, new_figure

_NAMED_LINES = 10
_MOST_LINES = 500
_MOST_POINTS = 5000


def path_figure(
    name: str, values: np.ndarray, coef: np.ndarray, columns: tuple[Any, ...] | None
) -> Figure:
    """The coefficients that grow largest are named, and the others are grey."""
    figure, axes = new_figure(width=7.5)
    order, lines = np.argsort(values), coef.reshape(len(values), -1)
    for place, line in enumerate(np.argsort(-np.abs(lines).max(axis=0))[:_MOST_LINES]):
        output, column = divmod(line, coef.shape[-1])
        label = f"{output}: " * (coef.ndim == 3) + (
            str(columns[column]) if columns else f"x{column}"
        )
        named = {"label": literal(label), "zorder": 3}
        axes.plot(
            values[order], lines[order, line], **named if place < _NAMED_LINES else {"color": "0.8"}
        )
    axes.set(ylabel="coefficient")
    _penalty_axis(axes, name, values)
    return finished(figure)


def validation_figure(
    name: str, values: np.ndarray, loss: np.ndarray, error: np.ndarray, best: float
) -> Figure:
    figure, axes = new_figure(width=7.5)
    values, loss, error = (array[np.argsort(values)] for array in (values, loss, error))
    axes.plot(values, loss, marker=".", label="mean")
    axes.fill_between(values, loss - error, loss + error, alpha=0.2, label="± standard error")
    axes.axvline(best, color="C1", linestyle="--", label=f"best: {best:.3g}")
    axes.set(ylabel="loss of a held-out row")
    _penalty_axis(axes, name, values)
    return finished(figure)


def residual_figure(z: np.ndarray, residuals: np.ndarray) -> Figure:
    figure, (by_z, by_quantile) = new_figure(2, width=4.6, sharey=True)
    order = np.argsort(residuals, axis=None)
    # Evenly spread quantiles, and all of both tails.
    ranks = np.linspace(0, len(order) - 1, _MOST_POINTS).round().astype(int)
    ranks = np.unique(np.append(ranks, np.arange(-100, 100)) % len(order))
    z, shown = z.ravel()[order[ranks]], residuals.ravel()[order[ranks]]
    quantiles = ndtri((ranks + 0.5) / len(order))
    by_z.scatter(z, shown, s=10, alpha=0.5)
    by_z.axhline(0, color="0.4")
    by_z.set(xlabel="z", ylabel="residual")
    by_quantile.scatter(quantiles, shown, s=10, alpha=0.5)
    by_quantile.plot(quantiles, residuals.mean() + residuals.std() * quantiles, color="0.4")
    by_quantile.set(xlabel="normal quantile")
    return figure


def _penalty_axis(axes: Axes, name: str, values: np.ndarray) -> None:
    axes.set(xlabel=name)
    if values.min() > 0:
        axes.set_xscale("log")
    elif values.max() > 0:
        axes.set_xscale("symlog", linthresh=values[values > 0].min())
