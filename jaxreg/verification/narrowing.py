"""From a faulty cell of a trial's table, which may mix many coordinates, to one entry."""

import numpy as np

from jaxreg.verification.axes import Axes
from jaxreg.verification.trial import Trial, Verdict
from jaxreg.verification.witnesses import Evidence

# One evaluation gives every row, so rows can be split much more finely than columns.
_ROWS_AT_ONCE = 1024


def narrow(trial: Trial, at: int, row: int, column: int) -> tuple[tuple[int, ...], Evidence] | None:
    """The coordinates of an entry to blame, and the evidence on it in the user's units."""
    order, scales, point = trial.claim.order, trial.columns.scales, trial.points[at]
    rows = trial.rows.members(row) if order == 2 else np.zeros(1, int)
    columns = trial.columns.members(column)
    evidence = Evidence(*(part[..., at, [[row]], [[column]]] for part in trial.evidence))
    if len(rows) > 1 or len(columns) > 1:
        if trial.verdict == Verdict.UNDECIDED:
            return None
        rows, columns = _bisect(trial, point, rows, columns)
        axes = Axes.of(scales, rows, 1), Axes.of(scales, columns, 1)
        evidence = trial.witness.weigh(trial.claim, point, *axes)
        if not _shows_fault(trial, evidence).any():
            return None
    coordinates = (int(rows[0]), int(columns[0]))[-order:]
    unit = np.prod(scales[list(coordinates)])
    claimed, found, error = evidence
    return coordinates, Evidence(claimed / unit, found / unit, error / abs(unit))


def _bisect(
    trial: Trial, point: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    scales = trial.columns.scales
    while len(rows) > 1 or len(columns) > 1:
        half, rest = np.array_split(columns, 2)
        parts = Axes.of(scales, rows, _ROWS_AT_ONCE)
        evidence = trial.witness.weigh(trial.claim, point, parts, Axes.of(scales, half, 1))
        faulty = _shows_fault(trial, evidence)
        if faulty.any() or not len(rest):
            gaps = np.nan_to_num(np.abs(evidence.claimed - evidence.expected), nan=np.inf)
            rows, columns = parts.members(int(np.where(faulty, gaps, -1).argmax())), half
        else:
            columns = rest
    return rows, columns


def _shows_fault(trial: Trial, evidence: Evidence) -> np.ndarray:
    shows = evidence.is_kinked if trial.verdict == Verdict.KINK else evidence.is_outside
    return shows(trial.claim.margin * np.abs(evidence.expected))
