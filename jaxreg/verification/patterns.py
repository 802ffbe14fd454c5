"""The usual mistakes, recognised from how a wrong derivative differs from the right one."""

from collections.abc import Callable

import numpy as np

from jaxreg.verification.hearing import Hearing, Ruling
from jaxreg.verification.subject import FLOAT32_MARGIN


def name_pattern(hearing: Hearing, name_of: Callable[[int], str]) -> str | None:
    errors = _Errors(hearing)
    return (
        errors.not_finite()
        or errors.only_at_x()
        or errors.factor(throughout=True)
        # In a single entry of a constant Hessian, any error is a multiple of the identity.
        or (errors.penalty() if errors.entries.sum() > 1 else None)
        or errors.swap(name_of)
        or errors.asymmetry()
        or errors.factor(throughout=False)
        or errors.penalty()
        or errors.rounding()
    )


class _Errors:
    """Each method returns its pattern in words, if it explains the errors at every point."""

    def __init__(self, hearing: Hearing) -> None:
        self.hearing, self.wrong = hearing, hearing.verdicts == Ruling.WRONG
        self.claimed, self.expected = hearing.evidence.claimed, hearing.evidence.expected
        self.tolerance = hearing.evidence.uncertainty + hearing.margin
        self.decided = self.wrong | (hearing.verdicts == Ruling.RIGHT)
        self.entries = self.wrong.any(axis=0)

    def not_finite(self) -> str | None:
        if np.isfinite(self.claimed[self.wrong]).all():
            return None
        return (
            "NaN or infinity where f is smooth. In JAX it leaks from the unused branch of "
            "jnp.where; give that branch a safe input"
        )

    def only_at_x(self) -> str | None:
        if len(self.wrong) == 1 or self.wrong[1:].any():
            return None
        return "wrong at x but right around it, as a formula with abs, maximum or sign is at a tie"

    def factor(self, throughout: bool) -> str | None:
        factor = self._multiple(self.claimed, self.expected, throughout)
        if factor is None:
            return None
        where = "" if throughout else " in these entries"
        if abs(factor) < 1e-14:
            return f"zero{where}, as after a missing term or a stop_gradient"
        if np.isclose(factor, -1, atol=0):
            return f"a flipped sign{where}"
        inverse = 1 / abs(factor)
        is_fraction = inverse > 1.5 and abs(inverse - round(inverse)) < min(0.01, 1e-5 * inverse)
        text = f"{np.sign(factor):.0f}/{inverse:.0f}" if is_fraction else f"{factor:.9g}"
        return f"a constant factor{where}: {text} times the right value"

    def penalty(self) -> str | None:
        rows, columns = self.hearing.rows, self.hearing.columns
        if self.hearing.claim.order == 1:
            what, term = "x", np.array([[columns.project(point)] for point in self.hearing.points])
        else:
            what, term = "the identity", np.array([rows.project(v) for v in columns.directions]).T
        term = np.broadcast_to(term, self.claimed.shape)
        multiple = self._multiple(self.claimed - self.expected, term, throughout=False)
        if not multiple:
            return None
        kind = "an extra" if multiple > 0 else "a missing"
        return f"{kind} multiple of {what}: {abs(multiple):.6g} times it, as from a ridge penalty"

    def swap(self, name_of: Callable[[int], str]) -> str | None:
        scales, order = self.hearing.columns.scales, self.hearing.claim.order
        if not self.hearing.columns.are_single or len(self.wrong) == 1:
            return None
        units = np.outer(scales, scales) if order == 2 else scales[None]
        claimed, expected = ((a / units)[1:, self.entries] for a in (self.claimed, self.expected))
        sorted_gaps = np.abs(np.sort(claimed) - np.sort(expected)).max(axis=1)
        if not np.all(sorted_gaps <= 1e-3 * np.abs(claimed - expected).max(axis=1)):
            return None
        moved = np.flatnonzero(self.entries.diagonal() if order == 2 else self.entries[0])
        which = (
            " and ".join(map(name_of, moved.tolist())) if len(moved) == 2 else "the order differs"
        )
        return f"swapped coordinates: {which}"

    def asymmetry(self) -> str | None:
        if self.hearing.claim.order == 1 or self.hearing.rows.number != self.hearing.columns.number:
            return None
        skew = np.abs(self.claimed - self.claimed.mT) > self.tolerance + self.tolerance.mT
        return (
            "an asymmetric Hessian: an entry differs from its mirror image" if skew.any() else None
        )

    def rounding(self) -> str | None:
        largest = self.hearing.relative_gaps[self.wrong].max()
        if not (1e-10 < largest < FLOAT32_MARGIN / 10 and self.hearing.rows.are_single):
            return None
        return "errors the size of float32 rounding; some data or constant may be stored in it"

    def _multiple(self, values: np.ndarray, term: np.ndarray, throughout: bool) -> float | None:
        """The c for which values = c·term, in all entries or in those that are ever wrong."""
        clearest = np.where(self.wrong, np.abs(term) / (self.tolerance + 1e-300), 0).argmax()
        multiple = values.flat[clearest] / term.flat[clearest]
        doubt = self.tolerance.flat[clearest] / abs(term.flat[clearest])
        slack = 2 * (self.tolerance + doubt * np.abs(term)) * max(1, abs(multiple) * throughout)
        fits = np.abs(values - multiple * term) <= slack + 1e-9 * np.abs(values)
        is_known = doubt <= 0.01 * (abs(multiple) or 1)
        entries = self.decided if throughout else self.decided & self.entries
        return float(multiple) if is_known and fits[entries].all() else None
