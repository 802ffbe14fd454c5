"""`compare` and `sweep`: several optimizers on one problem, from one start, under one clock."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxreg.comparison.clock import compilations, without_compiling
from jaxreg.comparison.contest import Contest, Entrant
from jaxreg.comparison.results import Comparison, Sweep, TimedResult
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.descent import GradientDescent
from jaxreg.runtime.checks import require_count
from jaxreg.solving.result import Result

_MOST_SCORING_STEPS = 200


def compare(
    problem: Callable[..., Any] | Problem,
    optimizers: Mapping[str, Entrant],
    *,
    repeats: int = 1,
    seeds: Sequence[int] | None = None,
    **options: Any,
) -> Comparison:
    """Run each named optimizer, and measure it against a separate, tighter solve.

    Args:
        optimizers: names and optimizers, `SciPy` methods, or None for the default method.
        repeats: how often to time each run.
        seeds: run each optimizer that has a `seed` once for each of these.
        options: those of `minimize`, with `x0` and `args`.
    """
    if not isinstance(optimizers, Mapping) or not optimizers:
        raise TypeError("optimizers must map names to optimizers, as in {'newton': Newton()}.")
    contest = Contest(problem, **options)
    return Comparison(contest, _run_all(contest, optimizers, repeats, seeds))


def sweep(
    problem: Callable[..., Any] | Problem,
    build: Callable[[float], Optimizer],
    values: Iterable[float],
    *,
    setting: str = "step size",
    repeats: int = 1,
    seeds: Sequence[int] | None = None,
    **options: Any,
) -> Sweep:
    """Compare `build(value)` for each of `values`, such as `GradientDescent` over step sizes.

    Numbers are not compiled in, so the whole sweep compiles once. Takes the options of `compare`.
    """
    numbers = list(dict.fromkeys(map(float, values)))
    if not numbers:
        raise ValueError("values is empty: there is nothing to sweep.")
    names = [f"{number:.4g}" for number in numbers]
    names = names if len(set(names)) == len(names) else list(map(repr, numbers))
    optimizers = dict(zip(names, map(build, numbers), strict=True))
    contest = Contest(problem, **options)
    return Sweep(contest, _run_all(contest, optimizers, repeats, seeds), setting, numbers)


def _run_all(
    contest: Contest, optimizers: Mapping[str, Entrant], repeats: int, seeds: Sequence[int] | None
) -> dict[str, list[TimedResult]]:
    require_count("repeats", repeats, least=1)
    for seed in () if seeds is None else seeds:
        require_count("Each of seeds", seed)
    entrants = {name: _with_seeds(entrant, seeds) for name, entrant in optimizers.items()}
    compiling = {name: sum(_warm_up(contest, e) for e in entrants[name]) for name in entrants}
    runs: dict[str, list[tuple[Entrant, Result]]] = {name: [] for name in entrants}
    # Taking turns spreads any drift in the machine's speed evenly over the entrants.
    for _ in range(repeats):
        for name in entrants:
            for entrant in entrants[name]:
                result, lost = without_compiling(name, functools.partial(contest.run, entrant))
                compiling[name] += lost
                runs[name].append((entrant, _without_scoring(contest, entrant, result)))
    return {
        name: [
            TimedResult(**vars(result), optimizer=entrant, compile_seconds=compiling[name])
            for entrant, result in runs[name]
        ]
        for name in runs
    }


def _warm_up(contest: Contest, entrant: Entrant) -> float:
    """Compile what a first step needs, which is usually all, and return the time that took."""
    began = time.perf_counter()
    with compilations() as compiled:
        result = contest.run(entrant, max_steps=1)
    return time.perf_counter() - began - result.check_seconds if compiled else 0.0


def _with_seeds(entrant: Entrant, seeds: Sequence[int] | None) -> list[Entrant]:
    if (
        seeds is None
        or not len(seeds)
        or not isinstance(entrant, Optimizer)
        or not hasattr(entrant, "seed")
    ):
        return [entrant]
    return [entrant.replace(seed=int(seed)) for seed in seeds]


def _without_scoring(contest: Contest, entrant: Entrant, result: Result) -> Result:
    """Take off the clock the full evaluations that a stochastic method makes only to be scored."""
    if not (isinstance(entrant, Optimizer) and result.steps and contest.only_scores(entrant)):
        return result
    # A gradient step too small to matter costs one full evaluation and nothing else.
    idle = GradientDescent(np.finfo(np.float32).tiny)
    contest.run(idle, max_steps=1)
    scored = contest.run(idle, max_steps=min(result.steps, _MOST_SCORING_STEPS), stop=None)
    assert result.history is not None
    assert scored.history is not None
    each = min(np.diff(scored.history.seconds), default=0)  # the least has the least overhead in it
    step_times = np.maximum(np.diff(result.history.seconds, prepend=0) - each, 0)
    history = result.history._replace(seconds=np.cumsum(step_times))
    return dataclasses.replace(result, seconds=float(step_times.sum()), history=history)
