"""Refits on rows drawn with replacement. A draw is a vector of weights, so X is never copied."""

import warnings
from typing import Any

import numpy as np

from jaxreg.objectives.problem import Problem
from jaxreg.runtime.checks import require_count
from jaxreg.solving.minimize import solve
from jaxreg.solving.request import Request
from jaxreg.solving.result import ConvergenceWarning
from jaxreg.solving.task import Task

_MOST_FAILED = 0.1


def bootstrap_params(
    problem: Problem, params: np.ndarray, bounds: Any, clusters: Any, draws: int, seed: int
) -> np.ndarray:
    """The flat parameters of each draw that has a unique minimum."""
    require_count("draws", draws, least=2)
    generator, data = np.random.default_rng(seed), problem.data
    weights = np.ones(data.rows) if data.weights is None else data.weights.astype(float)

    start = None if problem.loss.quadratic and not problem.model else params

    def refit(weights: np.ndarray) -> tuple[np.ndarray, Any]:
        task = Task.of(problem.varied(weights=weights), start, (), bounds, pad=True)
        result, rank = solve(task, Request(), with_rank=True)
        return problem.vector("params", result.params), (result.converged, rank)

    usual = refit(weights)[1]
    refits = [refit(_drawn(generator, weights, clusters)) for _ in range(int(draws))]
    kept = [found for found, outcome in refits if outcome == usual]
    failed = f"{draws - len(kept)} of {draws} bootstrap draws have no unique minimum"
    if len(kept) < (1 - _MOST_FAILED) * draws:
        raise ValueError(f"{failed}, as a class or category is too rare; use kind='sandwich'.")
    if len(kept) < draws:
        warnings.warn(f"{failed}, and are left out.", ConvergenceWarning, stacklevel=2)
    return np.array(kept)


def _drawn(generator: np.random.Generator, weights: np.ndarray, clusters: Any) -> np.ndarray:
    if clusters is None:
        return generator.multinomial(round(weights.sum()), weights / weights.sum()).astype(float)
    counted = np.bincount(clusters, weights) > 0
    return weights * generator.multinomial(counted.sum(), counted / counted.sum())[clusters]
