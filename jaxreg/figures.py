"""What all figures share. None touches pyplot's global state, so they need no display."""

from typing import Any

from matplotlib.figure import Figure


def new_figure(
    panels: int = 1, width: float = 6.0, rows: int = 1, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * panels, 1.4 + 2.8 * rows), dpi=120, layout="constrained")
    return figure, figure.subplots(rows, panels, **options)


def literal(text: Any) -> str:
    """A user's text as a label: not read as maths, nor hidden for a leading underscore."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def finished(figure: Figure, grid: bool = True) -> Figure:
    """Add grids, and one legend from the first panel."""
    for axes in figure.axes if grid else ():
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    return figure
