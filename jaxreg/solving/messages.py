"""How a run ended, and what to do about it, in words."""

from jaxreg.solving.convergence import Verdict
from jaxreg.solving.progress import Progress
from jaxreg.solving.result import CONVERGED_MESSAGE, Status

_ENDINGS = {
    Status.CONVERGED: CONVERGED_MESSAGE,
    Status.MAX_STEPS: "Not converged: the budget of steps is spent.",
    Status.STOPPED: "The stop rule ended the run short of convergence.",
    Status.STALLED: "Not converged: the parameters stopped changing.",
    Status.SEARCH_FAILED: "Not converged: the search found no lower point.",
    Status.DIVERGED: "Diverged: the value or gradient is no longer finite.",
    Status.NOT_FINITE: "The value or gradient is not finite at the start; choose another x0.",
}
_ADVICE = {
    Status.MAX_STEPS: "Raise max_steps, scale the problem, or try another optimizer.",
    Status.STALLED: "The step size may be too small.",
    Status.SEARCH_FAILED: "The function may be noisy, badly scaled, unbounded or not smooth here.",
    Status.DIVERGED: "The step size is too large, or the function has no minimum.",
}


def describe(status: Status, progress: Progress, verdict: Verdict | None, plateau: bool) -> str:
    ending, advice = _ENDINGS[status], _ADVICE.get(status)
    if advice is None:
        return ending
    if plateau:
        advice = "The function is flat here, but on a plateau or inflection and not at a minimum."
    elif status == Status.MAX_STEPS and int(progress.rises) > 0.2 * int(progress.steps):
        advice = "The value often rose, so the step size is probably too large."
    elif status in (Status.STALLED, Status.SEARCH_FAILED) and verdict and verdict.saddle:
        advice = "The function curves downward here: this is a saddle point or a maximum."
    return f"{ending} {advice}"
