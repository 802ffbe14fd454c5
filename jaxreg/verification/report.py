"""What a check found, as data, text and a figure."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from jaxreg.runtime.files import replacing
from jaxreg.verification.findings import Finding
from jaxreg.verification.hearing import Ruling

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADLINES = {
    Ruling.RIGHT: "PASSED",
    Ruling.UNDECIDED: "NOT PASSED: the evidence cannot decide",
    Ruling.KINK: "NOT PASSED: there is a kink at x",
    Ruling.WRONG: "FAILED",
}


@dataclasses.dataclass(frozen=True, repr=False)
class DerivativeReport:
    """The result of `check_derivatives`. Print it, or test `ok`.

    Example:
        >>> report = jaxreg.check_derivatives(jnp.sin, 1.0, grad=lambda x: -jnp.cos(x))
        >>> report.ok, report.findings["grad"].pattern
        (False, 'a flipped sign')
    """

    #: By name: the argument's, or such as "JAX's gradient".
    findings: dict[str, Finding]
    #: x and then the probes, each shaped like x.
    points: list[object]

    @property
    def verdict(self) -> Ruling:
        return max(finding.verdict for finding in self.findings.values())

    @property
    def ok(self) -> bool:
        return self.verdict == Ruling.RIGHT

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        headline = f"{_HEADLINES[self.verdict]} (checked at x and {len(self.points) - 1} probes)."
        return "\n".join([headline, *map(str, self.findings.values())])

    def plot(self, path: str | Path | None = None) -> "Figure":
        """The Taylor remainders, and a map of the Hessian's errors. Saved if given a `path`."""
        from jaxreg.verification.plots import draw_findings

        figure = draw_findings(list(self.findings.values()))
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            with replacing(Path(path)) as scratch:
                figure.savefig(scratch, format=Path(path).suffix[1:] or "png")
        return figure
