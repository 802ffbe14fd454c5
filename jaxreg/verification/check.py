"""`check_derivatives`: which derivative is held against which witness."""

import contextlib
import dataclasses
from typing import Any

import numpy as np

from jaxreg.runtime.precision import full_precision, under_transformation
from jaxreg.verification.calling import Function, WrongShape
from jaxreg.verification.findings import summarise
from jaxreg.verification.probes import place_probes
from jaxreg.verification.report import DerivativeReport, Finding
from jaxreg.verification.subject import Derivative, Subject
from jaxreg.verification.trial import Trial, Verdict
from jaxreg.verification.witnesses import Autodiff, Differences, Witness

_NOTHING_TO_CHECK = "JAX cannot differentiate f, so there is nothing to check; pass grad."
_IGNORED_COTANGENT = (
    "a backward rule that is not linear in its cotangent. It is right for f alone, and wrong once "
    "f is scaled or composed; multiply by the cotangent"
)


def check_derivatives(
    f: Any,
    x: Any,
    *,
    grad: Function | None = None,
    hessian: Function | None = None,
    hvp: Function | None = None,
) -> DerivativeReport:
    """Check derivatives of `f` at `x`, and at seeded points around it.

    Those given are checked against JAX's, and JAX's against finite differences. With none given,
    JAX's gradient and Hessian are checked. If JAX cannot differentiate `f`, differences alone
    decide. All functions may be written in NumPy or JAX.

    Args:
        f: a scalar function of `x`, or a `Problem`.
        x: a number, an array or a pytree.
        grad: maps x to the gradient, shaped like x.
        hessian: maps x to a dense or sparse matrix, or to blocks as from `jax.hessian`.
        hvp: maps x and a vector shaped like it to the Hessian times that vector.
    """
    if under_transformation():
        raise TypeError("check_derivatives needs a concrete x; call it outside jit, vmap and grad.")
    given = {"grad": grad, "hessian": hessian, "hvp": hvp}
    # Steps that leave the domain or overflow are expected, and are recognised by their NaN.
    with full_precision(), np.errstate(all="ignore"):
        subject = Subject.of(f, x)
        claims = [subject.users(name, g) for name, g in given.items() if g is not None]
        check = _Check(subject, claims)
        for order in range(1, max((claim.order for claim in claims), default=2) + 1):
            check.run(order, [claim for claim in claims if claim.order == order])
    nothing = Finding("f's derivative", 1, Verdict.UNDECIDED, "JAX", note=_NOTHING_TO_CHECK)
    findings = sorted(check.findings.values(), key=lambda found: found.is_autodiff)
    points = [subject.space.layout.unflatten(point) for point in check.probes.points]
    return DerivativeReport({found.name: found for found in findings or [nothing]}, points)


class _Check:
    """Works upwards: f vouches for a gradient, and that gradient for a Hessian."""

    def __init__(self, subject: Subject, claims: list[Derivative]) -> None:
        self.subject = subject
        self.findings: dict[str, Finding] = {}
        #: A gradient that has not been found wrong, once there is one.
        self.gradient: Derivative | None = None
        x, slopes = subject.space.x, np.ones(subject.space.size)
        gradients = [d for d in (*subject.autodiff.values(), *claims) if d.order == 1]
        if gradients:
            with contextlib.suppress(WrongShape):  # reported when its turn comes
                slopes = gradients[0].at(x)
        self.probes = place_probes(subject.value, x, slopes)

    def run(self, order: int, claims: list[Derivative]) -> None:
        differences = Differences(self.subject.value, self.gradient)
        autodiff = self.subject.autodiff.get(order)
        if order == 2 and self._verdict(self.subject.autodiff.get(1)) == Verdict.WRONG:
            autodiff = None  # the derivative of a wrong gradient tells nothing new
        if autodiff:
            self._try(autodiff, differences)
            self._try_cotangents(autodiff)
        trusted = self._verdict(autodiff) <= Verdict.UNDECIDED
        for claim in claims:
            self._try(claim, Autodiff(autodiff) if autodiff and trusted else differences)
            if autodiff and self._verdict(claim) == Verdict.RIGHT:
                self._settle(autodiff, claim)
        if order == 1:
            usable = (d for d in [autodiff, *claims] if self._verdict(d) != Verdict.WRONG)
            self.gradient = next(filter(None, usable), None)

    def _try(self, claim: Derivative, witness: Witness) -> None:
        try:
            trial = Trial(claim, witness, self.probes, self.gradient)
            finding = summarise(trial, self.subject, self.gradient)
        except WrongShape as error:
            pattern = f"a wrong shape: {error}"
            finding = Finding(claim.name, claim.order, Verdict.WRONG, "its shape", pattern)
        self.findings[claim.name] = finding

    def _try_cotangents(self, gradient: Derivative) -> None:
        """`jax.grad` starts from a cotangent of 1, for which a rule that ignores it is right."""
        for at in gradient.rescaled:
            same = (np.array_equal(at(p), gradient.at(p), True) for p in self.probes.points)
            if self._verdict(gradient) == Verdict.WRONG or all(same):
                continue
            trial = Trial(gradient._replace(at=at), Autodiff(gradient), self.probes, None)
            if trial.verdict == Verdict.WRONG:
                self.findings[gradient.name] = dataclasses.replace(
                    summarise(trial, self.subject, None),
                    witness="scaling its cotangent",
                    pattern=_IGNORED_COTANGENT,
                )

    def _settle(self, autodiff: Derivative, claim: Derivative) -> None:
        """Where differences are too blunt, a formula by hand is the independent evidence."""
        if self._verdict(autodiff) == Verdict.UNDECIDED:
            self.findings[autodiff.name] = dataclasses.replace(
                self.findings[claim.name],
                name=autodiff.name,
                witness=claim.name,
                note="Finite differences are too blunt to confirm this, and do not contradict it.",
            )

    def _verdict(self, derivative: Derivative | None) -> Verdict:
        return self.findings[derivative.name].verdict if derivative else Verdict.UNDECIDED
