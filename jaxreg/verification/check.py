"""`check_derivatives`: which derivative is held against which witness."""

import contextlib
import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg.objectives.problem import Problem
from jaxreg.runtime.options import checking_options
from jaxreg.runtime.precision import full_precision, under_transformation
from jaxreg.verification.calling import Caller, Function, Space, WrongShape
from jaxreg.verification.findings import Finding, summarise
from jaxreg.verification.hearing import Hearing, Ruling
from jaxreg.verification.outputs import Outputs
from jaxreg.verification.probes import place_probes
from jaxreg.verification.report import DerivativeReport
from jaxreg.verification.subject import Derivative, Subject
from jaxreg.verification.witnesses import Autodiff, Differences, Witness

_NOTHING_TO_CHECK = (
    "JAX cannot differentiate f, so there is nothing to check; pass grad or jacobian."
)
_MIXED = "These are slopes of a random weighted sum of the outputs."
_TRANSPOSED = "a transposed Jacobian: it must have a row for each output"
_IGNORED_COTANGENT = (
    "a backward rule that is not linear in its cotangent. It is right for f alone, and wrong once "
    "f is scaled or composed; multiply by the cotangent"
)


@checking_options
def check_derivatives(
    f: Any,
    x: Any,
    args: tuple[Any, ...] = (),
    *,
    grad: Function | None = None,
    hessian: Function | None = None,
    hvp: Function | None = None,
    jacobian: Function | None = None,
) -> DerivativeReport:
    """Check derivatives of `f` at `x`, and at seeded points around it.

    Those given are checked against JAX's, and JAX's against finite differences: its gradient and
    Hessian or, if `f` returns arrays, its JVP and VJP. If JAX cannot differentiate `f`, differences
    alone decide. All functions may be written in NumPy or JAX.

    Args:
        f: A function of `x` that returns a number or a pytree of arrays; or a `Problem`.
        x: A number, an array or a pytree.
        args: Further arguments, which come last in every call to `f` and to a derivative.
        grad: Maps x to the gradient, shaped like x.
        hessian: Maps x to a dense or sparse matrix, or to blocks as from `jax.hessian`.
        hvp: Maps x and a vector shaped like it to the Hessian times that vector.
        jacobian: Maps x to a matrix with a row for each output, or to blocks as from
            `jax.jacobian`.

    Returns:
        A verdict on each derivative, with the entries that are wrong and the likely mistake.

    Example:
        >>> f, x = lambda x, power: jnp.sum(x**power), np.array([1.0, 2.0])
        >>> jaxreg.check_derivatives(f, x, (3,), grad=lambda x, p: p * x ** (p - 1)).ok
        True
    """
    if under_transformation():
        raise TypeError("check_derivatives needs a concrete x; call it outside jit, vmap and grad.")
    if inspect.isfunction(x) or inspect.isfunction(args):
        raise TypeError("A derivative goes by its name, as in check_derivatives(f, x, grad=…).")
    args = args if isinstance(args, tuple) else (args,)
    if args and isinstance(f, Problem):
        raise TypeError("args is for functions; a Problem already holds its data.")
    named = {"f": f, "grad": grad, "hessian": hessian, "hvp": hvp, "jacobian": jacobian}
    given = {name: _with_last(g, args) for name, g in named.items() if name == "f" or g is not None}
    f = given.pop("f")
    # Steps that leave the domain or overflow are expected, and are recognised by their NaN.
    with full_precision(), np.errstate(all="ignore"):
        if jacobian is not None and len(given) > 1:
            raise TypeError("jacobian goes alone: grad, hessian and hvp are for a scalar function.")
        if jacobian is not None or (not given and _returns_arrays(f, x)):
            return _of_arrays(f, x, given.get("jacobian")).report()
        subject = Subject.of(f, x)
        claims = [subject.users(*item) for item in given.items()]
        check = _Check(subject, claims)
        for order in range(1, max((claim.order for claim in claims), default=2) + 1):
            check.run(order, [claim for claim in claims if claim.order == order])
    return check.report()


def _with_last(function: Any, args: tuple[Any, ...]) -> Any:
    return (lambda *first: function(*first, *args)) if args and callable(function) else function


def _returns_arrays(f: Any, x: Any) -> bool:
    if isinstance(getattr(f, "__self__", f), Problem):
        return False
    result = Caller("f", f, Space(x)).at_x
    return isinstance(result, dict | list | tuple) or bool(np.ndim(result))


def _of_arrays(f: Function, x: Any, jacobian: Function | None) -> "_Check":
    outputs = Outputs(f, Space(x))

    def of_sum(weights: np.ndarray, matrix: Function | None) -> _Check:
        subject, claims = Subject.of(outputs.summed(weights), x), []
        if jacobian is not None and matrix is not None:
            claims = [subject.users("jacobian", jacobian, lambda found: weights @ matrix(found))]
        modes = subject.both_modes()
        check = _Check(subject._replace(autodiff={1: modes[0]} if modes else {}), claims)
        check.run(1, claims, modes[1:])
        return check

    check = of_sum(weights := outputs.random_weights(), outputs.matrix)
    for name, finding in check.findings.items():
        if finding.worst:
            check.findings[name] = dataclasses.replace(finding, note=_MIXED)
    mixed = check.findings.get("jacobian")
    if jacobian is None or not (mixed and mixed.verdict == Ruling.WRONG and mixed.worst):
        return check
    entry = mixed.worst[0]
    row = outputs.worst(jacobian, check.probes.points[entry.point], *entry.coordinates)
    alone = of_sum(1.0 * (np.arange(len(weights)) == row), outputs.matrix)
    if (found := alone.findings["jacobian"]).verdict == Ruling.WRONG:
        pattern, label = mixed.pattern or found.pattern, outputs.space.name(row)
        if len(weights) == check.subject.space.size:
            turned = of_sum(weights, lambda found: outputs.matrix(found).T).findings["jacobian"]
            pattern = _TRANSPOSED if turned.verdict == Ruling.RIGHT else pattern
        worst = tuple(each._replace(name=f"{label}, {each.name}") for each in found.worst)
        check.findings["jacobian"] = dataclasses.replace(found, pattern=pattern, worst=worst)
        check.probes = alone.probes  # which the entries refer to
    return check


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

    def run(self, order: int, claims: list[Derivative], others: Sequence[Derivative] = ()) -> None:
        """`others` are JAX's too, so only differences can vouch for them."""
        differences = Differences(self.subject.value, self.gradient)
        autodiff = self.subject.autodiff.get(order)
        if order == 2 and self._verdict(self.subject.autodiff.get(1)) == Ruling.WRONG:
            autodiff = None  # the derivative of a wrong gradient tells nothing new
        if autodiff:
            self._try(autodiff, differences)
            self._try_cotangents(autodiff)
        for other in others:
            self._try(other, differences)
        trusted = self._verdict(autodiff) <= Ruling.UNDECIDED
        for claim in claims:
            self._try(claim, Autodiff(autodiff) if autodiff and trusted else differences)
            if autodiff and self._verdict(claim) == Ruling.RIGHT:
                self._settle(autodiff, claim)
        if order == 1:
            usable = (d for d in [autodiff, *claims] if self._verdict(d) != Ruling.WRONG)
            self.gradient = next(filter(None, usable), None)

    def report(self) -> DerivativeReport:
        nothing = Finding("f's derivative", 1, Ruling.UNDECIDED, "JAX", note=_NOTHING_TO_CHECK)
        findings = sorted(self.findings.values(), key=lambda found: found.is_autodiff)
        points = [self.subject.space.layout.unflatten(point) for point in self.probes.points]
        return DerivativeReport({found.name: found for found in findings or [nothing]}, points)

    def _try(self, claim: Derivative, witness: Witness) -> None:
        try:
            hearing = Hearing(claim, witness, self.probes, self.gradient)
            finding = summarise(hearing, self.subject, self.gradient)
        except WrongShape as error:
            pattern = f"a wrong shape: {error}"
            finding = Finding(claim.name, claim.order, Ruling.WRONG, "its shape", pattern)
        self.findings[claim.name] = finding

    def _try_cotangents(self, gradient: Derivative) -> None:
        """`jax.grad` starts from a cotangent of 1, for which a rule that ignores it is right."""
        for at in gradient.rescaled:
            same = (np.array_equal(at(p), gradient.at(p), True) for p in self.probes.points)
            if self._verdict(gradient) == Ruling.WRONG or all(same):
                continue
            hearing = Hearing(gradient._replace(at=at), Autodiff(gradient), self.probes, None)
            if hearing.verdict == Ruling.WRONG:
                self.findings[gradient.name] = dataclasses.replace(
                    summarise(hearing, self.subject, None),
                    witness="scaling its cotangent",
                    pattern=_IGNORED_COTANGENT,
                )

    def _settle(self, autodiff: Derivative, claim: Derivative) -> None:
        """Where differences are too blunt, a formula by hand is the independent evidence."""
        if self._verdict(autodiff) == Ruling.UNDECIDED:
            self.findings[autodiff.name] = dataclasses.replace(
                self.findings[claim.name],
                name=autodiff.name,
                witness=claim.name,
                note="Finite differences are too blunt to confirm this, and do not contradict it.",
            )

    def _verdict(self, derivative: Derivative | None) -> Ruling:
        return self.findings[derivative.name].verdict if derivative else Ruling.UNDECIDED
