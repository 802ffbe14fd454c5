"""From a trial's tables to a finding that a person can act on."""

import numpy as np

from jaxreg.verification.narrowing import narrow
from jaxreg.verification.patterns import name_pattern
from jaxreg.verification.remainder import Remainder
from jaxreg.verification.report import Entry, Finding
from jaxreg.verification.subject import Derivative, Subject
from jaxreg.verification.trial import Trial, Verdict

_SHOWN_ENTRIES = 5
_MAP_ROWS = 256


def summarise(trial: Trial, subject: Subject, gradient: Derivative | None) -> Finding:
    """`gradient` is a trusted one, for the Taylor remainder of a Hessian."""
    claim, verdict = trial.claim, trial.verdict
    cells = _worst_cells(trial) if verdict != Verdict.RIGHT else []
    worst = tuple(filter(None, (_entry(trial, subject, *cell) for cell in cells)))
    pattern = name_pattern(trial, subject.space.name) if verdict == Verdict.WRONG else None
    note = None
    if verdict == Verdict.UNDECIDED:
        note = "The function is too noisy, too steep or too near the edge of its domain there."
    elif verdict == Verdict.RIGHT and claim.float32:
        note = "That allows for float32 rounding, which may hide a smaller error."
    elif verdict == Verdict.RIGHT and claim.iterates:
        note = "That allows for a while loop's stopping short, which may hide a smaller error."
    return Finding(
        claim.name,
        claim.order,
        verdict,
        trial.witness.name,
        pattern,
        worst,
        note,
        trial.resolution,
        _error_map(trial),
        _remainder(trial, subject, gradient, at=cells[0][0] if cells else 0),
    )


def _remainder(
    trial: Trial, subject: Subject, gradient: Derivative | None, at: int
) -> Remainder | None:
    if trial.claim.along:
        return None
    terms = [trial.claim]
    if trial.claim.order == 2:
        if not gradient:
            return None
        terms.append(gradient)
    scales = trial.columns.scales
    direction = scales * np.random.default_rng(0).uniform(0.5, 1, len(scales))
    return Remainder.of(subject.value, terms, trial.points[at], direction)


def _worst_cells(trial: Trial) -> list[tuple[int, int, int]]:
    """The point, row and column of the worst cells that have the trial's verdict."""
    gaps = np.where(trial.verdicts == trial.verdict, trial.relative_gaps, -1)
    # x itself is the point that the user can look into most easily.
    points = np.where(gaps[0] >= 0, 0, gaps.argmax(axis=0))
    worst = gaps.max(axis=0)
    # Narrowing a mix of coordinates down is slow, so it is done once.
    shown = _SHOWN_ENTRIES if trial.columns.are_single else 1
    cells = zip(*np.unravel_index(np.argsort(-worst, axis=None)[:shown], worst.shape), strict=True)
    return [(int(points[i, j]), int(i), int(j)) for i, j in cells if worst[i, j] >= 0]


def _entry(trial: Trial, subject: Subject, point: int, row: int, column: int) -> Entry | None:
    if not (narrowed := narrow(trial, point, row, column)):
        return None
    index, evidence = narrowed
    expected = evidence.found if trial.verdict == Verdict.KINK else evidence.expected
    return Entry(
        ", ".join(map(subject.space.name, index)),
        index,
        point,
        evidence.claimed.item(),
        tuple(sorted(expected.ravel().tolist())),
        evidence.uncertainty.item(),
    )


def _error_map(trial: Trial) -> np.ndarray:
    """A wrong entry's largest error and another's least, with many rows merged into fewer."""
    worst = np.where(trial.verdicts == Verdict.WRONG, trial.relative_gaps, 0).max(axis=0)
    errors = np.maximum(worst, trial.relative_gaps.min(axis=0))
    return np.maximum.reduceat(errors, np.arange(0, len(errors), -(-len(errors) // _MAP_ROWS)))
