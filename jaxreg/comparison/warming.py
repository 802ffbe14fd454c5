"""Compiling for the entrants before any of them is timed."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import jax

from jaxreg.comparison.clock import compilations
from jaxreg.comparison.contest import Contest, Entrant
from jaxreg.optimizers.base import Optimizer
from jaxreg.runtime.precision import full_precision
from jaxreg.runtime.threads import in_shares


def warm_up(contest: Contest, entrants: Mapping[str, Entrant]) -> dict[str, float]:
    """Compile what first steps need, which is usually all. Returns each name's seconds."""
    seconds = _compile_loops(contest, entrants)
    for name, entrant in entrants.items():
        began = time.perf_counter()
        with compilations() as compiled:
            result = contest.run(entrant, max_steps=1)
        seconds[name] += bool(compiled) * (time.perf_counter() - began - result.check_seconds)
    return seconds


@full_precision()
def _compile_loops(contest: Contest, entrants: Mapping[str, Entrant]) -> dict[str, float]:
    """Users' code is traced in this thread alone. XLA then compiles on all the cores."""
    seconds, jobs = dict.fromkeys(entrants, 0.0), dict[Any, tuple[str, Callable[[], Any]]]()
    task = contest.task._replace(start_is_given=False)  # so that setting out takes no step
    for name, entrant in entrants.items():
        began = time.perf_counter()
        if not isinstance(entrant, Optimizer):
            continue
        if (program := jax.tree.structure(task.keyed(entrant))) not in jobs:
            with compilations() as compiled:
                jobs[program] = name, contest.request.begin(task, entrant).compilation()
            seconds[name] = bool(compiled) * (time.perf_counter() - began)

    def finish(first: int, end: int) -> None:
        for name, compile_loop in list(jobs.values())[first:end]:
            began = time.perf_counter()
            compile_loop()
            seconds[name] += time.perf_counter() - began

    in_shares(finish, len(jobs))
    return seconds
