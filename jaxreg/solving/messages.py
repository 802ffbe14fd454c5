"""How a run ended, and what to do about it, in words."""

from jaxreg.solving.convergence import Verdict
from jaxreg.solving.result import CONVERGED_MESSAGE, Status
from jaxreg.wording import words

_ENDINGS = {
    Status.CONVERGED: CONVERGED_MESSAGE,
    Status.MAX_STEPS: "Not converged: the budget of steps is spent.",
    Status.STOPPED: "The stop rule ended the run short of convergence.",
    Status.STALLED: "Not converged: the parameters stopped changing.",
    Status.SEARCH_FAILED: "Not converged: the search found no lower point.",
    Status.DIVERGED: "Diverged: the value or gradient has grown past any limit.",
    Status.NOT_FINITE: "The value or gradient is not finite at the start.",
}
_ADVICE = {
    Status.MAX_STEPS: "Raise {budget}, scale the problem, or try another optimizer.",
    Status.STALLED: "The step size may be too small.",
    Status.SEARCH_FAILED: "The function may be noisy, badly scaled, unbounded or not smooth here.",
    Status.DIVERGED: "The step size is too large, or the function has no minimum.",
}


def describe(
    status: Status, verdict: Verdict | None, often_rose: bool = False, by_differences: bool = False
) -> str:
    ending, advice = _ENDINGS[status], _ADVICE.get(status)
    if by_differences and verdict:
        ending += " JAX has no second derivative here, so the test took differences of gradients."
    if advice is None:
        return ending
    if verdict and verdict.status == Status.STALLED:
        advice = "The function is flat here, but on a plateau or an inflection, not at a minimum."
    elif status == Status.MAX_STEPS and often_rose:
        advice = "The value often rose, so the step size is probably too large."
    elif status in (Status.STALLED, Status.SEARCH_FAILED) and verdict and verdict.newton.saddle:
        advice = "The function curves downward here: this is a saddle point or a maximum."
    elif verdict and verdict.blurred:
        advice = "Rounding hides the last digits: some rows' terms dwarf the others'."
    return f"{ending} {advice.format(budget=words().option('max_steps'))}"
