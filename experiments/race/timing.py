"""What a contest is, and how an entrant is timed."""

import functools
import os
import pkgutil
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments.inputs import Input, Real

TARGET_GAP = 1e-8
MAX_ITERATIONS = 1000
_REPEAT_SECONDS = 0.15
# Tolerances are 10 ** (-notch / 2). The search starts at the one that most peers need.
_FIRST_NOTCH, _LAST_NOTCH = 8, 40


@dataclass
class Entrant:
    """From a tolerance to an answer in NumPy. jaxreg's entrants ignore the tolerance."""

    #: Names such as "jaxreg:fit", with spaces between. The first decides the interpreter.
    imports: str
    #: Takes what was imported, and then the tolerance.
    run: Callable[..., Any]
    #: Untimed work, which turns what was imported into `run`'s first argument.
    prepare: Callable[..., Any] | None = None
    #: False if it has no tolerance to search for.
    iterative: bool = True

    @property
    def package(self) -> str:
        return re.split("[.: ]", self.imports)[0]

    @functools.cached_property
    def loaded(self) -> Callable[[float | None], Any]:
        found = map(pkgutil.resolve_name, self.imports.split())
        return functools.partial(self.run, *([self.prepare(*found)] if self.prepare else found))

    def __call__(self, tol: float | None) -> Any:
        return self.loaded(tol)


class Contest(NamedTuple):
    """One job on one input. The first of `ours` is judged. The likeliest winner leads `peers`."""

    ours: dict[str, Entrant]
    peers: dict[str, Entrant]
    #: What an answer should bring within `target_gap` of its least, relatively: one value or many.
    objective: Callable[[Any], Any]
    #: A peer's answer at a far tighter tolerance. It runs in the first peer's interpreter.
    exact: Callable[[], Any]
    #: For the GPU race: brings the data to the host.
    one_pass: Callable[[], Any] | None = None
    target_gap: float = TARGET_GAP


class Row(NamedTuple):
    work: str
    input: Input | Real
    #: From the input and a seed to the arguments of `contest`.
    data: Callable[[Any, int], tuple]
    contest: Callable[..., Contest]
    #: Which of the targets in `table.py` applies.
    kind: str = "other"

    def __str__(self) -> str:
        return f"{self.work}: {self.input}"


class Timing(NamedTuple):
    seconds: float
    first_seconds: float
    gap: float
    tol: float | None


def timed(entrant: Callable, tol: float | None) -> tuple[float, Any]:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        began = time.perf_counter()
        answer = entrant(tol)
        return time.perf_counter() - began, answer


def fastest_repeat(entrant: Callable, tol: float | None) -> float:
    times, ends = [], time.perf_counter() + _REPEAT_SECONDS
    while not times or time.perf_counter() < ends:
        times.append(timed(entrant, tol)[0])
    return min(times)


class Clock(NamedTuple):
    objective: Callable[[Any], Any]
    least: Any
    target_gap: float = TARGET_GAP

    def gap(self, answer: Any) -> float:
        return float(np.max(np.abs(self.objective(answer) / np.asarray(self.least) - 1)))

    def once(self, entrant: Callable, tol: float | None) -> Timing:
        seconds, answer = timed(entrant, tol)
        return Timing(seconds, seconds, self.gap(answer), tol)

    def best(self, entrant: Callable, tol: float | None) -> Timing:
        return self.once(entrant, tol)._replace(seconds=fastest_repeat(entrant, tol))

    def race(
        self, entrant: Callable, give_up: float = np.inf, starts_slowly: bool = True
    ) -> Timing | None:
        """The warm time at the loosest tolerance that closes the gap, unless that is too slow."""
        cold = _FIRST_NOTCH if starts_slowly else None
        failed, passed, notch, attempts = 0, _LAST_NOTCH + 1, _FIRST_NOTCH, {}
        while failed + 1 < passed:
            attempt = attempts[notch] = self.once(entrant, 10 ** (-notch / 2))
            if attempt.gap < self.target_gap:
                passed = notch
            elif notch != cold and attempt.seconds > give_up:
                break
            else:
                failed = notch
            # A notch moves the gap about tenfold, so skip some while it is far off.
            off = np.nan_to_num(np.log10(attempt.gap / self.target_gap + 1e-4), nan=4).clip(max=4)
            notch = int(np.clip(notch + int(off), failed + 1, passed - 1))
        if not (found := attempts.get(passed)):
            return None
        if found.seconds < _REPEAT_SECONDS or passed == cold:
            found = found._replace(seconds=fastest_repeat(entrant, found.tol))
        return found._replace(first_seconds=attempts[_FIRST_NOTCH].seconds)


def megabytes(field: str = "VmHWM") -> float:
    """This process's peak memory, or with "VmRSS" its present one. Needs Linux."""
    # `getrusage` would count the parent's peak too.
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6


def forget_settings() -> None:
    """Give new processes a user's environment: Python's bytecode, and no other cache or tuning."""
    settings = "OPENBLAS_", "XLA_", "JAX_", "PYTHONDONTWRITEBYTECODE"
    for name in [name for name in os.environ if name.startswith(settings)]:
        del os.environ[name]
