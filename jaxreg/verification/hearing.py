"""One derivative held against one witness at every probe, entry by entry."""

import enum
import functools

import numpy as np

from jaxreg.verification.axes import Axes
from jaxreg.verification.probes import Probes
from jaxreg.verification.subject import Derivative
from jaxreg.verification.witnesses import Autodiff, Weighing, Witness

# Weighing must pin an entry down to this share of its size to pass it.
_SHARP = 1e-3
_SHARP_IN_FLOAT32 = 1e-2
# And to this share to fail it.
_TELLING = 0.05


class Ruling(enum.IntEnum):
    """From best to worst. Only `RIGHT` passes."""

    RIGHT = 0
    UNDECIDED = 1
    KINK = 2
    WRONG = 3


class Hearing:
    """Its arrays are indexed by point, row and column, and are in units of the axes."""

    def __init__(
        self, claim: Derivative, witness: Witness, probes: Probes, gradient: Derivative | None
    ) -> None:
        self.claim, self.witness, self.points = claim, witness, probes.points
        self.rows = self.columns = probes.axes
        self._at_edge = probes.at_edge
        if isinstance(witness, Autodiff):  # which gives a whole vector for the price of one entry
            self.rows = Axes.single(probes.axes.scales)
            self.columns = self.rows if claim.order == 1 else probes.axes
        tables = [witness.weigh(claim, point, self.rows, self.columns) for point in self.points]
        claimed, found, error = zip(*tables, strict=True)
        self.evidence = Weighing(np.stack(claimed), np.stack(found, 1), np.stack(error, 1))
        self.sizes = self._sizes(probes, gradient)
        self.margin = self.sizes * claim.margin
        self.gaps = np.abs(self.evidence.claimed - self.evidence.expected)

    @functools.cached_property
    def verdicts(self) -> np.ndarray:
        evidence, uncertainty = self.evidence, self.evidence.uncertainty
        outside, kinked = evidence.is_outside(self.margin), evidence.is_kinked(self.margin)
        # A mix of coordinates must be known well enough for one of them to show.
        share = _SHARP_IN_FLOAT32 if self.claim.float32 else _SHARP
        sharp = uncertainty <= share * self.sizes / np.sqrt(self.columns.sizes())
        telling = (uncertainty <= _TELLING * self.sizes) | (self.sizes == 0)
        if isinstance(self.witness, Autodiff):
            sharp |= self.gaps <= self.margin
            telling |= uncertainty <= _TELLING * self.gaps
        else:
            # A parameter that f ignores has no size to measure by.
            sharp |= (evidence.claimed == 0) & (evidence.expected == 0) & np.isfinite(uncertainty)
            kinked[0] |= self._breaks_at_x() & ~self._at_edge
        # At a kink NaN is a fair answer, as for the norm at zero.
        wrong = outside & telling & np.isfinite(uncertainty) & ~(kinked & np.isnan(self.gaps))
        verdicts = np.select(
            [wrong, kinked, sharp & ~outside],
            [Ruling.WRONG, Ruling.KINK, Ruling.RIGHT],
            Ruling.UNDECIDED,
        )
        # A probe may land near a kink, or where f is noisy. One that decides an entry is enough.
        probed = verdicts[1:]
        probed[probed == Ruling.KINK] = Ruling.UNDECIDED
        probed[(probed == Ruling.UNDECIDED) & (probed == Ruling.RIGHT).any(0)] = Ruling.RIGHT
        return verdicts

    @functools.cached_property
    def verdict(self) -> Ruling:
        without_probes = Ruling.UNDECIDED if len(self.points) == 1 else Ruling.RIGHT
        return Ruling(max(self.verdicts.max(), without_probes))

    @functools.cached_property
    def relative_gaps(self) -> np.ndarray:
        return np.nan_to_num(np.where(self.gaps == 0, 0, self.gaps / self.sizes), nan=np.inf)

    @property
    def resolution(self) -> float:
        """The smallest error, as a share of its entry's size, that would show in every entry."""
        shares = np.where(self.sizes > 0, (self.evidence.uncertainty + self.margin) / self.sizes, 0)
        return float(shares.min(axis=0).max())

    def _breaks_at_x(self) -> np.ndarray:
        """Where differences settle around x but not on a side of it: a jump, or a cusp."""
        error = self.evidence.error
        at_x = np.nan_to_num(error[:, 0].max(axis=0), posinf=0)
        around = error[:, 1:].min(axis=(0, 1), initial=np.inf)
        return (at_x > _TELLING * self.sizes[0]) & (self.sizes[0] * _SHARP**2 > around)

    def _sizes(self, probes: Probes, gradient: Derivative | None) -> np.ndarray:
        """The size of the terms in each entry. They may cancel at one point, but not nearby too."""
        sizes, by_autodiff = np.abs(self.evidence.expected), isinstance(self.witness, Autodiff)
        known = np.isfinite(sizes) if by_autodiff else self.evidence.uncertainty < sizes
        sizes = np.where(known, sizes, 0)
        sizes = np.maximum(sizes, sizes[:3].max(axis=0))  # the far probe's could dwarf the others
        if self.claim.order == 1:
            return sizes if by_autodiff else np.maximum(sizes, probes.changes)
        # A Hessian's entry is bounded by the geometric mean of its row's and its column's largest.
        by_row, by_column = sizes.max(axis=2), sizes.max(axis=1)
        if gradient:  # so that a Hessian of zero has a size
            slopes = [np.abs(self.rows.project(gradient.at(point))) for point in self.points]
            by_row = np.maximum(by_row, np.nan_to_num(slopes, posinf=0))
            by_column = np.maximum(by_column, by_row.min(axis=1, keepdims=True))
        if self.rows.number == self.columns.number:
            by_column = by_row
        return np.sqrt(by_row)[:, :, None] * np.sqrt(by_column)[:, None, :]
