"""What a check found, as data, text and a figure."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.runtime.files import replacing
from jaxreg.verification.remainder import Remainder
from jaxreg.verification.subject import AUTODIFF_NAMES, JVP, VJP
from jaxreg.verification.trial import Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADLINES = {
    Verdict.RIGHT: "PASSED",
    Verdict.UNDECIDED: "NOT PASSED: the evidence cannot decide",
    Verdict.KINK: "NOT PASSED: there is a kink at x",
    Verdict.WRONG: "FAILED",
}
_FINDINGS = {
    Verdict.RIGHT: "agrees with {}",
    Verdict.UNDECIDED: "cannot be decided by {}",
    Verdict.KINK: "meets a kink at x, by {}",
    Verdict.WRONG: "is wrong, by {}",
}


class Entry(NamedTuple):
    """One entry of a derivative, at the point where it is worst."""

    name: str
    #: Its place in the flattened x: one index for a gradient, two for a Hessian.
    coordinates: tuple[int, ...]
    #: 0 for x, or the number of the probe.
    point: int
    claimed: float
    #: One value or, at a kink, one for each side.
    expected: tuple[float, ...]
    uncertainty: float

    def __str__(self) -> str:
        place = f"probe {self.point}" if self.point else "x"
        expected = " and ".join(f"{value + 0:.10g}" for value in self.expected)
        bound = f" ± {self.uncertainty:.0e}" if len(self.expected) == 1 else " on the two sides"
        return f"{self.name} at {place}: got {self.claimed + 0:.10g}, expected {expected}{bound}"


@dataclasses.dataclass(frozen=True)
class Finding:
    """The verdict on one derivative."""

    name: str
    order: int
    verdict: Verdict
    witness: str
    pattern: str | None = None
    worst: tuple[Entry, ...] = ()
    note: str | None = None
    #: The smallest error that would have shown in every entry, as a share of the entry's size.
    resolution: float = np.inf
    #: The error of each entry, or mix of entries, in the same measure.
    errors: np.ndarray | None = None
    remainder: Remainder | None = None

    @property
    def is_autodiff(self) -> bool:
        return self.name in (*AUTODIFF_NAMES.values(), VJP, JVP)

    def __str__(self) -> str:
        summary = f"{self.name} {_FINDINGS[self.verdict].format(self.witness)}"
        if self.verdict == Verdict.RIGHT and self.resolution:
            summary += f" within a relative {self.resolution:.0e}"
        if self.remainder and self.remainder.slope is not None:
            summary += f"; Taylor slope {self.remainder.slope:.1f} (needs {self.order + 1})"
        details = [self.pattern and f"Pattern: {self.pattern}.", *map(str, self.worst), self.note]
        return "\n  ".join([f"{summary}.", *filter(None, details)])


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
    def verdict(self) -> Verdict:
        return max(finding.verdict for finding in self.findings.values())

    @property
    def ok(self) -> bool:
        return self.verdict == Verdict.RIGHT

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
