"""The figure of a derivative check."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxreg.figures import new_figure
from jaxreg.verification.findings import Finding

_SMALLEST_ERROR = 1e-16


def draw_findings(findings: list[Finding]) -> Figure:
    hessians = [found for found in findings if found.order == 2 and found.errors is not None]
    figure, (panels,) = new_figure(2 if hessians else 1, width=5.5, squeeze=False)
    _draw_remainders(panels[0], findings)
    if hessians:
        _draw_errors(panels[1], max(hessians, key=lambda found: found.verdict))
    return figure


def _draw_remainders(axes: Any, findings: list[Finding]) -> None:
    for finding in findings:
        if finding.remainder and np.any(finding.remainder.sizes > 0):
            steps, sizes, slope = finding.remainder
            measured = "only rounding is left" if slope is None else f"slope {slope:.1f}"
            label = f"{finding.name}: {measured} ({finding.order + 1} if right)"
            style = "x--" if finding.is_autodiff else "o-"
            axes.loglog(steps, np.where(sizes > 0, sizes, np.nan), style, label=label, ms=4)
    axes.set(title="Taylor remainder", xlabel="step, in units of each coordinate's scale")
    axes.grid(alpha=0.3)
    if axes.lines:
        axes.legend(fontsize="small")


def _draw_errors(axes: Any, finding: Finding) -> None:
    assert finding.errors is not None
    errors = finding.errors.clip(_SMALLEST_ERROR, 1)
    image = axes.imshow(errors, norm=LogNorm(_SMALLEST_ERROR, 1), cmap="magma_r", aspect="auto")
    axes.figure.colorbar(image, label="error, as a share of the entry's size")
    axes.set(title=f"{finding.name} against {finding.witness}", xlabel="column", ylabel="row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
