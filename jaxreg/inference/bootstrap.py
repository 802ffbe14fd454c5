"""Refits on rows drawn with replacement. A draw is a vector of weights, so X is never copied."""

import warnings
from typing import Any

import numpy as np

from jaxreg.models.inputs import Inputs
from jaxreg.runtime.checks import require_count
from jaxreg.solving.batch import solve_each
from jaxreg.solving.request import Request
from jaxreg.solving.result import ConvergenceWarning, Solved
from jaxreg.wording import words

_MOST_FAILED = 0.1
_WEIGHTS_AT_ONCE = 2**22


def bootstrap_params(
    inputs: Inputs, found: Solved, bounds: Any, clusters: Any, draws: int, seed: int
) -> np.ndarray:
    """The flat parameters of each draw that has a unique minimum."""
    require_count("draws", draws, least=2)
    problem, are_counts = inputs.problem, inputs.weight_kind == "counts"
    generator, data = np.random.default_rng(seed), problem.data.on_host()
    weights = np.ones(data.rows) if data.weights is None else data.weights.astype(float)
    if clusters is None and not are_counts:  # a row is drawn whole, with its weight
        clusters = np.arange(data.rows)

    start = found.result.params
    at_once, kept = max(_WEIGHTS_AT_ONCE // data.rows, 1), []
    for first in range(0, int(draws), at_once):
        drawn = _drawn(generator, weights, clusters, min(at_once, int(draws) - first))
        refits = solve_each(problem, {"weights": drawn}, Request(), start, bounds)
        # A draw may lose a rare column.
        is_unique = (not problem.free_columns().any()) | (refits.rank >= (found.rank or -1))
        kept += list(refits.params[refits.converged & is_unique])
    failed = f"{draws - len(kept)} of {draws} bootstrap draws have no unique minimum"
    if len(kept) < (1 - _MOST_FAILED) * draws:
        raise ValueError(
            f"{failed}, as a class or category is too rare; use {words().option('kind', 'HC3')}."
        )
    if len(kept) < draws:
        warnings.warn(f"{failed}, and are left out.", ConvergenceWarning, stacklevel=2)
    return np.array(kept)


def _drawn(
    generator: np.random.Generator, weights: np.ndarray, clusters: Any, draws: int
) -> np.ndarray:
    if clusters is None:
        return generator.multinomial(round(weights.sum()), weights / weights.sum(), draws)
    counted = np.bincount(clusters, weights) > 0
    return (
        weights * generator.multinomial(counted.sum(), counted / counted.sum(), draws)[:, clusters]
    )
