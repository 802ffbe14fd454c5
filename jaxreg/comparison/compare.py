"""`compare` and `sweep`: several optimizers on one problem, from one start, under one clock."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxreg.comparison.clock import without_compiling
from jaxreg.comparison.contest import Contest, Entrant
from jaxreg.comparison.results import Comparison, Sweep, TimedResult
from jaxreg.comparison.tuning import Tuned
from jaxreg.comparison.warming import warm_up
from jaxreg.objectives.problem import Problem
from jaxreg.objectives.proximal import Penalty
from jaxreg.optimizers.base import Optimizer
from jaxreg.optimizers.descent import GradientDescent
from jaxreg.optimizers.momentum import FISTA
from jaxreg.runtime.checks import require_count
from jaxreg.runtime.options import checking_options, passing_options_to
from jaxreg.solving.progress import Stop
from jaxreg.solving.request import Request
from jaxreg.solving.result import Metrics, Result

_MOST_SCORING_STEPS = 200


@checking_options
def compare(
    problem: Callable[..., Any] | Problem,
    optimizers: Mapping[str, Entrant | Tuned],
    *,
    x0: Any = None,
    args: tuple[Any, ...] = (),
    repeats: int = 1,
    seeds: Sequence[int] | None = None,
    metrics: Mapping[str, Callable[[Any], Any]] | None = None,
    max_passes: float | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
    stop: Stop | None = None,
    bounds: tuple[Any, Any] | None = None,
    projection: Callable[[Any], Any] | None = None,
    penalty: Penalty | None = None,
    has_aux: bool = False,
    history: bool = True,
) -> Comparison:
    """Run each named optimizer, and measure it against a separate, tighter solve.

    The options that are not listed here are `minimize`'s. A history is always kept.

    Args:
        problem: A `Problem`, or a function with its `x0` and `args`.
        optimizers: By name: optimizers, `Tuned` ones, `SciPy` methods, or None for the default.
        repeats: How often to time each run.
        seeds: Each optimizer that has a `seed` runs once for each of these.
        metrics: By name, functions of the parameters, such as a held-out loss. Every step is
            scored by them, off the clock, into `history.metrics[name]`.
        max_passes: An equal budget of passes over the data, which no run exceeds.

    Returns:
        Each name's run, with a table, plots and a report of them all.

    Example:
        >>> entrants = {"newton": jaxreg.Newton(), "descent": jaxreg.GradientDescent(0.1)}
        >>> runs = jaxreg.compare(jnp.cosh, entrants, x0=1.0, max_passes=50)
        >>> {name: run.status.label for name, run in runs.items()}
        {'newton': 'converged', 'descent': 'max steps'}
    """
    if not isinstance(optimizers, Mapping) or not optimizers:
        raise TypeError("optimizers must map names to optimizers, as in {'newton': Newton()}.")
    require_count("repeats", repeats, least=1)
    for seed in () if seeds is None else seeds:
        require_count("Each of seeds", seed)
    request = Request(None, tol, max_steps, stop, history=True, max_passes=max_passes)
    terms = {"bounds": bounds, "projection": projection, "penalty": penalty}
    contest = Contest(problem, x0, args, has_aux, terms, request, metrics or {})

    def runs_of(optimizer: Optimizer) -> list[Result]:
        return [contest.run(each, metrics=Metrics()) for each in _with_seeds(optimizer, seeds)]

    sweeps = {name: each for name, each in optimizers.items() if isinstance(each, Tuned)}
    firsts = {
        name: each.factory(each.values[0]) if isinstance(each, Tuned) else each
        for name, each in optimizers.items()
    }
    compiling = warm_up(contest, firsts)
    winners = {name: tuned.best(runs_of) for name, tuned in sweeps.items()}
    entrants = {
        name: _with_seeds(each.factory(winners[name]) if isinstance(each, Tuned) else each, seeds)
        for name, each in optimizers.items()
    }
    grids = {name: tuned.values for name, tuned in sweeps.items()}
    return Comparison(contest, _run_all(contest, entrants, repeats, compiling), winners, grids)


@passing_options_to(compare)
def sweep(
    problem: Callable[..., Any] | Problem,
    build: Callable[[float], Optimizer],
    values: Iterable[float],
    *,
    setting: str = "step size",
    **options: Any,
) -> Sweep:
    """Compare `build(value)` for each of `values`. It compiles once for them all.

    Args:
        problem: A `Problem`, or a function with its `x0` and `args`.
        build: Makes an optimizer from one number.
        values: The numbers to try.
        setting: What the numbers are, for the table and the plot.
        **options: Those of `compare`.

    Returns:
        A comparison, whose plot shows the last gap and the cost against the setting.

    Example:
        >>> runs = jaxreg.sweep(jnp.cosh, jaxreg.GradientDescent, [0.5, 5], x0=1.0)
        >>> {name: run.status.label for name, run in runs.items()}
        {'0.5': 'converged', '5': 'diverged'}
    """
    numbers = list(dict.fromkeys(map(float, values)))
    if not numbers:
        raise ValueError("values is empty: there is nothing to sweep.")
    names = [f"{number:.4g}" for number in numbers]
    names = names if len(set(names)) == len(names) else list(map(repr, numbers))
    optimizers = dict(zip(names, map(build, numbers), strict=True))
    return Sweep(compare(problem, optimizers, **options), setting, numbers)


def _run_all(
    contest: Contest,
    entrants: Mapping[str, list[Entrant]],
    repeats: int,
    compiling: dict[str, float],
) -> dict[str, list[TimedResult]]:
    """`compiling` has the seconds that each entrant has spent on that so far."""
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


def _with_seeds(entrant: Entrant, seeds: Sequence[int] | None) -> list[Entrant]:
    has_seed = isinstance(entrant, Optimizer) and hasattr(entrant, "seed")
    if seeds is None or not (len(seeds) and has_seed):
        return [entrant]
    return [entrant.replace(seed=int(seed)) for seed in seeds]  # type: ignore[union-attr]


def _without_scoring(contest: Contest, entrant: Entrant, result: Result) -> Result:
    """Take off the clock the full evaluations that a stochastic method makes only to be scored."""
    if not (isinstance(entrant, Optimizer) and result.steps and contest.only_scores(entrant)):
        return result
    # A gradient step too small to matter costs a full evaluation, and nothing else.
    is_smooth, tiny = contest.task.is_smooth, float(np.finfo(np.float32).tiny)
    idle = GradientDescent(tiny) if is_smooth else FISTA(tiny)
    plain: dict[str, Any] = {"stop": None, "max_passes": None, "metrics": Metrics()}
    contest.run(idle, max_steps=1, **plain)
    scored = contest.run(idle, max_steps=min(result.steps, _MOST_SCORING_STEPS), **plain).history
    assert result.history is not None
    assert scored is not None
    # The least has the least overhead in it.
    each = min(np.diff(scored.seconds) / np.diff(scored.passes), default=0)
    start, steps = result.history.seconds[0], np.diff(result.history.seconds)
    step_times = np.append(start, np.maximum(steps - each, 0))
    history = result.history._replace(seconds=np.cumsum(step_times))
    return dataclasses.replace(result, seconds=float(step_times.sum()), history=history)
