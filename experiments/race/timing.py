"""What a contest is, and how an entrant is timed."""

import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

#: From a tolerance to an answer. jaxreg's entrants take None for their default.
Entrant = Callable[[float | None], Any]

TARGET_GAP = 1e-8
MAX_ITERATIONS = 300
_REPEAT_SECONDS = 2
_TOLERANCES = [10 ** (-k / 2) for k in range(1, 27)]


class Contest(NamedTuple):
    """One job on one input. Peers whose names begin with "intelex" run in their own process."""

    ours: dict[str, Entrant]
    peers: dict[str, Entrant]
    #: What an answer should bring within `TARGET_GAP` of its least, relatively: one value or many.
    objective: Callable[[Any], Any]
    #: A peer's answer at the tightest tolerance, or else the least values of the objective.
    exact: Callable[[], Any]
    #: A function that makes one pass over X, as the limit to compare with.
    one_pass: Callable[[], Any] | None = None


class Row(NamedTuple):
    work: str
    input: str
    target: float
    #: From a seed to the contest.
    make: Callable[[int], Contest]


class Timing(NamedTuple):
    seconds: float
    first_seconds: float
    gap: float


class Clock(NamedTuple):
    objective: Callable[[Any], Any]
    least: Any

    def once(self, entrant: Entrant, tol: float | None) -> Timing:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            began = time.perf_counter()
            answer = entrant(tol)
            seconds = time.perf_counter() - began
            gap = np.max((self.objective(answer) - self.least) / np.abs(self.least))
        if seconds > 0.03:
            time.sleep(0.15)  # BLAS threads go on spinning, and would slow the next entrant
        return Timing(seconds, seconds, float(gap))

    def best(self, entrant: Entrant, tol: float | None) -> Timing:
        first = self.once(entrant, tol)
        # Short runs suffer most from a busy neighbour, and are cheap to repeat.
        repeats = int(
            np.clip(_REPEAT_SECONDS / (first.seconds + 0.15 * (first.seconds > 0.03)), 2, 50)
        )
        return min(first, *(self.once(entrant, tol) for _ in range(repeats - 1)))

    def race(self, entrant: Entrant, give_up: float = np.inf) -> Timing | None:
        """The time at the loosest tolerance that closes the gap, or None if that takes too long."""
        first = attempt = self.once(entrant, _TOLERANCES[0])
        failed, index = -1, 0
        while not attempt.gap < TARGET_GAP:
            if index == len(_TOLERANCES) - 1 or (index and attempt.seconds > give_up):
                return None
            # Each notch shrinks the gap about tenfold, so skip some while it is far off.
            notches = np.nan_to_num(np.log10(attempt.gap / TARGET_GAP) / 2, nan=3).clip(1, 3)
            failed, index = index, min(index + int(notches), len(_TOLERANCES) - 1)
            attempt = self.once(entrant, _TOLERANCES[index])
        for looser in range(index - 1, failed, -1):
            trial = self.once(entrant, _TOLERANCES[looser])
            if not trial.gap < TARGET_GAP:
                break
            index, attempt = looser, trial
        if not index or attempt.seconds < give_up:
            attempt = min(attempt, self.best(entrant, _TOLERANCES[index]))
        return attempt._replace(first_seconds=first.seconds)
