"""Rows that are kept out of a fit, and how well it predicts them."""

from typing import Any

import jax
import numpy as np
import polars as pl

from jaxreg.cli.datasets import Dataset
from jaxreg.cli.predicting import gives_chances
from jaxreg.cli.targets import Target
from jaxreg.regression.answers import Fit
from jaxreg.runtime.precision import full_precision


def held_out_rows(dataset: Dataset, target: Target, share: float | None, seed: int) -> np.ndarray:
    """A mask of whole clusters. A row of each class and category stays, so the fit knows all."""
    frame = dataset.table.frame
    if share is None:
        return np.zeros(frame.height, bool)
    units = np.arange(frame.height) if dataset.clusters is None else dataset.clusters
    units = np.unique(units, return_inverse=True)[1]
    shuffled = np.random.default_rng(seed).permutation(units.max() + 1)
    # Each unit's turn; those whose turns come last are held out, unless they are needed.
    turns = np.argsort(shuffled)[units]
    order = np.argsort(turns, kind="stable")
    groups = [frame[name] for name in dataset.categories]
    is_free = np.ones(len(shuffled), bool)
    for column in groups + [pl.Series(target.y)] * bool(target.classes):
        is_free[turns[order][column.gather(order).is_first_distinct().to_numpy()]] = False
    held = np.isin(turns, np.flatnonzero(is_free)[::-1][: round(share * len(shuffled))])
    if held.all() or not held.any():
        whole = ", as it takes whole clusters" * (dataset.clusters is not None)
        raise ValueError(f"--holdout {share:g} leaves no rows to fit, or none to score{whole}.")
    return held


def scores(
    fit: Fit, X: Any, y: np.ndarray, weights: np.ndarray | None, classes: list[str] | None
) -> dict[str, float]:
    counts = np.ones(len(y)) if weights is None else weights
    if not counts.any():
        raise ValueError("Every held-out row has a weight of zero; raise --holdout.")

    def mean(values: np.ndarray) -> float:
        return float(np.average(values[counts > 0], weights=counts[counts > 0]))

    if classes is None:
        spread = mean((y - mean(y)) ** 2)
        found = {"r2": 1 - mean((y - fit.predict(X)) ** 2) / spread if spread else np.nan}
        if not (fit.loss.likelihood or fit.row_shape or fit.extra is not None):
            # R² judges a prediction of the mean, and a quantile is none.
            found["mean_loss"] = mean(_row_losses(fit, X, y))
        return found
    labels, losses = np.array(classes)[y], fit.class_losses(X)
    own = np.where(labels[:, None] == fit.classes, losses, np.inf).min(axis=1)
    log_loss = own + np.logaddexp.reduce(-losses, axis=1)
    other = {"log_loss": mean(log_loss)} if gives_chances(fit) else {"mean_loss": mean(own)}
    return {"accuracy": mean(fit.predict_class(X) == labels), **other}


def _row_losses(fit: Fit, X: Any, y: np.ndarray) -> np.ndarray:
    z = fit.linear_predictor(X)
    with full_precision():
        return np.asarray(jax.vmap(fit.loss.function)(z, y.astype(z.dtype)))
