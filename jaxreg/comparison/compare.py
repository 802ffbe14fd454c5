"""`compare`: several optimizers on one problem, from one start, under one clock."""

import dataclasses
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxreg.comparison.results import Comparison, TimedResult
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.descent import Newton
from jaxreg.solving.convergence import DENSE_SIZE
from jaxreg.solving.minimize import minimize
from jaxreg.solving.result import Result

_REFERENCE_TOL = 1e-12


def compare(
    problem: Callable[..., Any] | Problem,
    optimizers: Mapping[str, Optimizer | None],
    *,
    x0: Any = None,
    args: tuple[Any, ...] = (),
    **options: Any,
) -> Comparison:
    """Run each named optimizer, and measure it against a separate, tighter solve.

    Takes the options of `minimize`. An optimizer of None is the default method.
    """
    if not isinstance(optimizers, Mapping) or not optimizers:
        raise TypeError("optimizers must map names to optimizers, as in {'newton': Newton()}.")
    solve = functools.partial(minimize, problem, args=args)
    options["history"] = True
    runs = {
        name: _timed(functools.partial(solve, x0, optimizer=optimizer, **options))
        for name, optimizer in optimizers.items()
    }
    return Comparison(runs, _reference(solve, list(runs.values())))


def _timed(solve: Callable[..., Result]) -> TimedResult:
    # The budget is not compiled in, so one step compiles all that the whole run needs.
    began = time.perf_counter()
    warm_up = solve(max_steps=1)
    compile_seconds = time.perf_counter() - began - warm_up.check_seconds
    return TimedResult(**vars(solve()), compile_seconds=compile_seconds)


def _reference(solve: Callable[..., Result], runs: list[TimedResult]) -> Result:
    """Go on from the lowest point that any run found, until rounding is all that is left."""
    best = min(runs, key=lambda run: run.value if np.isfinite(run.value) else np.inf)
    size = sum(map(np.size, jax.tree.leaves(best.params)))
    optimizer = Newton() if size <= DENSE_SIZE else None
    # With the history on, an entrant's compiled Newton serves here too.
    reference = solve(best.params, optimizer=optimizer, tol=_REFERENCE_TOL, history=True)
    if not reference.converged:
        reference = solve(reference.params)
    return dataclasses.replace(reference, history=None)
