"""From a hearing's tables to a finding that a person can act on."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxreg.verification.hearing import Hearing, Ruling
from jaxreg.verification.narrowing import narrow
from jaxreg.verification.patterns import name_pattern
from jaxreg.verification.remainder import Remainder
from jaxreg.verification.subject import AUTODIFF_NAMES, JVP, VJP, Derivative, Subject

_SHOWN_ENTRIES = 5
_MAP_ROWS = 256
_FINDINGS = {
    Ruling.RIGHT: "agrees with {}",
    Ruling.UNDECIDED: "cannot be decided by {}",
    Ruling.KINK: "meets a kink at x, by {}",
    Ruling.WRONG: "is wrong, by {}",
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
    verdict: Ruling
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
        if self.verdict == Ruling.RIGHT and self.resolution:
            summary += f" within a relative {self.resolution:.0e}"
        if self.remainder and self.remainder.slope is not None:
            summary += f"; Taylor slope {self.remainder.slope:.1f} (needs {self.order + 1})"
        details = [self.pattern and f"Pattern: {self.pattern}.", *map(str, self.worst), self.note]
        return "\n  ".join([f"{summary}.", *filter(None, details)])


def summarise(hearing: Hearing, subject: Subject, gradient: Derivative | None) -> Finding:
    """`gradient` is a trusted one, for the Taylor remainder of a Hessian."""
    claim, verdict = hearing.claim, hearing.verdict
    cells = _worst_cells(hearing) if verdict != Ruling.RIGHT else []
    worst = tuple(filter(None, (_entry(hearing, subject, *cell) for cell in cells)))
    pattern = name_pattern(hearing, subject.space.name) if verdict == Ruling.WRONG else None
    note = None
    if verdict == Ruling.UNDECIDED:
        note = "The function is too noisy, too steep or too near the edge of its domain there."
    elif verdict == Ruling.RIGHT and claim.float32:
        note = "That allows for float32 rounding, which may hide a smaller error."
    elif verdict == Ruling.RIGHT and claim.iterates:
        note = "That allows for a while loop's stopping short, which may hide a smaller error."
    return Finding(
        claim.name,
        claim.order,
        verdict,
        hearing.witness.name,
        pattern,
        worst,
        note,
        hearing.resolution,
        _error_map(hearing),
        _remainder(hearing, subject, gradient, at=cells[0][0] if cells else 0),
    )


def _remainder(
    hearing: Hearing, subject: Subject, gradient: Derivative | None, at: int
) -> Remainder | None:
    if hearing.claim.along:
        return None
    terms = [hearing.claim]
    if hearing.claim.order == 2:
        if not gradient:
            return None
        terms.append(gradient)
    scales = hearing.columns.scales
    direction = scales * np.random.default_rng(0).uniform(0.5, 1, len(scales))
    return Remainder.of(subject.value, terms, hearing.points[at], direction)


def _worst_cells(hearing: Hearing) -> list[tuple[int, int, int]]:
    """The point, row and column of the worst cells that have the hearing's verdict."""
    gaps = np.where(hearing.verdicts == hearing.verdict, hearing.relative_gaps, -1)
    # x itself is the point that the user can look into most easily.
    points = np.where(gaps[0] >= 0, 0, gaps.argmax(axis=0))
    worst = gaps.max(axis=0)
    # Narrowing a mix of coordinates down is slow, so it is done once.
    shown = _SHOWN_ENTRIES if hearing.columns.are_single else 1
    cells = zip(*np.unravel_index(np.argsort(-worst, axis=None)[:shown], worst.shape), strict=True)
    return [(int(points[i, j]), int(i), int(j)) for i, j in cells if worst[i, j] >= 0]


def _entry(hearing: Hearing, subject: Subject, point: int, row: int, column: int) -> Entry | None:
    if not (narrowed := narrow(hearing, point, row, column)):
        return None
    index, evidence = narrowed
    expected = evidence.found if hearing.verdict == Ruling.KINK else evidence.expected
    return Entry(
        ", ".join(map(subject.space.name, index)),
        index,
        point,
        evidence.claimed.item(),
        tuple(sorted(expected.ravel().tolist())),
        evidence.uncertainty.item(),
    )


def _error_map(hearing: Hearing) -> np.ndarray:
    """A wrong entry's largest error and another's least, with many rows merged into fewer."""
    worst = np.where(hearing.verdicts == Ruling.WRONG, hearing.relative_gaps, 0).max(axis=0)
    errors = np.maximum(worst, hearing.relative_gaps.min(axis=0))
    return np.maximum.reduceat(errors, np.arange(0, len(errors), -(-len(errors) // _MAP_ROWS)))
