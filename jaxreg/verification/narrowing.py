"""From a faulty cell of a hearing's table, which may mix many coordinates, to one entry."""

import numpy as np

from jaxreg.verification.axes import Axes
from jaxreg.verification.hearing import Hearing, Ruling
from jaxreg.verification.witnesses import Weighing

# One evaluation gives every row, so rows can be split much more finely than columns.
_ROWS_AT_ONCE = 1024


def narrow(
    hearing: Hearing, at: int, row: int, column: int
) -> tuple[tuple[int, ...], Weighing] | None:
    """The coordinates of an entry to blame, and the evidence on it in the user's units."""
    order, scales, point = hearing.claim.order, hearing.columns.scales, hearing.points[at]
    rows = hearing.rows.members(row) if order == 2 else np.zeros(1, int)
    columns = hearing.columns.members(column)
    evidence = Weighing(*(part[..., at, [[row]], [[column]]] for part in hearing.evidence))
    if len(rows) > 1 or len(columns) > 1:
        if hearing.verdict == Ruling.UNDECIDED:
            return None
        rows, columns = _bisect(hearing, point, rows, columns)
        axes = Axes.of(scales, rows, 1), Axes.of(scales, columns, 1)
        evidence = hearing.witness.weigh(hearing.claim, point, *axes)
        if not _shows_fault(hearing, evidence).any():
            return None
    coordinates = (int(rows[0]), int(columns[0]))[-order:]
    unit = np.prod(scales[list(coordinates)])
    claimed, found, error = evidence
    return coordinates, Weighing(claimed / unit, found / unit, error / abs(unit))


def _bisect(
    hearing: Hearing, point: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    scales = hearing.columns.scales
    while len(rows) > 1 or len(columns) > 1:
        half, rest = np.array_split(columns, 2)
        parts = Axes.of(scales, rows, _ROWS_AT_ONCE)
        evidence = hearing.witness.weigh(hearing.claim, point, parts, Axes.of(scales, half, 1))
        faulty = _shows_fault(hearing, evidence)
        if faulty.any() or not len(rest):
            gaps = np.nan_to_num(np.abs(evidence.claimed - evidence.expected), nan=np.inf)
            rows, columns = parts.members(int(np.where(faulty, gaps, -1).argmax())), half
        else:
            columns = rest
    return rows, columns


def _shows_fault(hearing: Hearing, evidence: Weighing) -> np.ndarray:
    shows = evidence.is_kinked if hearing.verdict == Ruling.KINK else evidence.is_outside
    return shows(hearing.claim.margin * np.abs(evidence.expected))
