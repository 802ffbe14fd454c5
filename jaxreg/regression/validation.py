"""Choosing a penalty by the loss on held-out rows. A fold is a vector of weights."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.losses.facts import RowLoss
from jaxreg.models.clusters import numbered
from jaxreg.models.inputs import Inputs
from jaxreg.objectives.problem import Problem
from jaxreg.regression.fit import Fit, fitted, warned
from jaxreg.regression.leave_one_out import left_out_losses
from jaxreg.regression.paths import Penalties, follow_each, warn_of_failures
from jaxreg.runtime.checks import require_count
from jaxreg.runtime.options import checking_options
from jaxreg.solving.batch import losses_at
from jaxreg.solving.request import Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, eq=False)
class Validation:
    """What `cross_validate` returns. Each array has an entry for each pair of penalties.

    Example:
        >>> X, y = [[0], [1], [2]], [1, 3, 5]
        >>> jaxreg.cross_validate(jaxreg.losses.squared, X, y, l2=[0, 0.5], cv="loo").loss.round(6)
        array([0.  , 0.75])
    """

    l2: np.ndarray
    l1: np.ndarray
    #: The mean loss of a held-out row, NaN if a fit failed; and its standard error over the folds.
    loss: np.ndarray
    standard_error: np.ndarray
    #: The fit to all the rows at the best penalties, which are its `l2` and `l1`.
    fit: Fit

    def plot(self) -> "Figure":
        """The held-out loss against the penalty.

        Returns:
            A matplotlib figure.

        Example:
            >>> X, y = np.arange(6).reshape(-1, 1), [1, 2, 2, 5, 4, 6]
            >>> figure = jaxreg.cross_validate(jaxreg.losses.squared, X, y, cv="loo").plot()
            >>> len(figure.axes)
            1
        """
        from jaxreg.regression.plots import validation_figure  # matplotlib is slow to import

        name, values = Penalties(self.l2, self.l1).varied()
        best = getattr(self.fit, name)
        return validation_figure(name, values, self.loss, self.standard_error, best)


@checking_options
def cross_validate(
    loss: RowLoss,
    X: Any,
    y: Any = None,
    *,
    l2: Any = None,
    l1: Any = 0.0,
    cv: Any = 5,
    groups: Any = None,
    clusters: Any = None,
    penalty_weights: Any = None,
    standardize: bool = False,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    outputs: int | None = None,
    extra: Any = None,
    model: Callable[[Any, Any], Any] | None = None,
    init: Any = None,
    dtype: Any = None,
    formula: str | None = None,
    missing: str = "error",
    weight_kind: str | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
) -> Validation:
    """Find the penalties with the lowest held-out loss, and fit all the rows with them.

    The options that are not listed here are those of `fit`.

    Args:
        loss: `loss(z, y)` for one row.
        X: the features, as for `fit`.
        y: the targets, as for `fit`.
        l2: a number, a sequence or "auto". Given no penalty, it is "auto".
        l1: a number, a sequence or "auto". Two sequences go in pairs.
        cv: a number of shuffled folds; a scikit-learn splitter; pairs of training and test rows;
            or "loo", to leave out each row by one Newton step, which is exact for ridge.
        groups: each row's group, to be kept within one fold.
        clusters: each row's cluster, to be kept within one fold and allowed for in the final fit.

    Returns:
        A `Validation`, with each penalty's held-out `loss`, and the best `fit`.

    Example:
        >>> X, y = np.arange(6).reshape(-1, 1), [1, 2, 2, 5, 4, 6]
        >>> jaxreg.cross_validate(jaxreg.losses.squared, X, y, l2=[0.1, 100], cv="loo").fit.l2
        0.1
    """
    if l2 is None:
        l2 = "auto" if np.isscalar(l1) and l1 == 0 else 0.0
    inputs = Inputs.of(
        loss,
        X,
        y,
        groups=groups,
        clusters=clusters,
        penalty_weights=penalty_weights,
        standardize=standardize,
        weights=weights,
        offset=offset,
        intercept=intercept,
        outputs=outputs,
        extra=extra,
        model=model,
        init=init,
        dtype=dtype,
        formula=formula,
        missing=missing,
        weight_kind=weight_kind,
    )
    return validated(inputs, l2, l1, cv, Request(tol=tol, max_steps=max_steps))


def validated(inputs: Inputs, l2: Any, l1: Any, cv: Any, request: Request) -> Validation:
    problem = inputs.problem.on_host()
    groups, clusters = (
        None if labels is None else numbered(inputs, name, labels)
        for name, labels in (("groups", inputs.groups), ("clusters", inputs.clusters))
    )
    groups = clusters if groups is None else groups
    penalties = Penalties.of(problem, l2, l1)
    if isinstance(cv, str) and cv == "loo":
        if groups is not None or penalties.l1.any():
            raise ValueError("cv='loo' takes no l1, no groups and no clusters.")
        losses, weights = _row_by_row(problem, penalties.l2, request)
    else:
        splits = _splits(problem, groups, cv)
        if clusters is not None:
            splits = _keeping_whole(problem, clusters, splits)
        losses, weights = _fold_by_fold(problem, penalties, splits, request)
    mean = np.average(losses, axis=0, weights=weights)
    if np.isnan(mean).all():
        raise ValueError(
            "At every penalty some fold could not be fitted: a warning says why, or else one row "
            "alone determines a coefficient."
        )
    variance = np.average((losses - mean) ** 2, axis=0, weights=weights) / max(len(losses) - 1, 1)
    order = penalties.strongest_first()
    best = order[np.nanargmin(mean[order])]
    chosen = inputs.varied(l2=penalties.l2[best], l1=penalties.l1[best])
    return Validation(*penalties, mean, np.sqrt(variance), warned(fitted(chosen, request)))


def fold_weights(problem: Problem, rows: Any) -> np.ndarray:
    """The problem's weights, with those of all other rows set to zero."""
    counts = np.bincount(np.arange(problem.data.rows)[rows], minlength=problem.data.rows)
    return counts if problem.data.weights is None else counts * problem.data.weights


def _fold_by_fold(
    problem: Problem, penalties: Penalties, splits: Iterator[Any], request: Request
) -> tuple[np.ndarray, np.ndarray]:
    folds = [[fold_weights(problem, rows) for rows in split] for split in splits]
    folds = [fold for fold in folds if fold[1].any()]
    if not folds:
        raise ValueError("cv gave no folds.")
    training, tests = zip(*folds, strict=True)
    found = follow_each(problem, list(training), penalties, request)
    warn_of_failures(found)
    paths = found.params.reshape(len(tests), -1, problem.size)
    held_out = (problem.varied(weights=test / test.sum()) for test in tests)
    losses = np.array([losses_at(on, path) for on, path in zip(held_out, paths, strict=True)])
    return np.where(found.converged.reshape(losses.shape), losses, np.nan), np.sum(tests, axis=1)


def _row_by_row(
    problem: Problem, l2: np.ndarray, request: Request
) -> tuple[np.ndarray, np.ndarray]:
    data, losses = problem.data, left_out_losses(problem, l2, request)
    weights = np.ones(data.rows) if data.weights is None else data.weights
    return losses[weights > 0], weights[weights > 0]


def _keeping_whole(problem: Problem, clusters: np.ndarray, splits: Iterator[Any]) -> Iterator[Any]:
    for split in splits:
        training, test = (np.bincount(clusters, fold_weights(problem, rows)) > 0 for rows in split)
        if np.any(training & test):
            raise ValueError(
                "A fold both trains and tests on one of the clusters. Give cv a number or a "
                "splitter such as GroupKFold, and let each cluster lie within one of any groups."
            )
        yield split


def _splits(problem: Problem, groups: Any, cv: Any) -> Iterator[Any]:
    from sklearn import model_selection  # slow to import

    data, loss = problem.data, problem.loss
    if isinstance(cv, str):
        raise ValueError(f"cv must be a number of folds, a splitter or 'loo', not {cv!r}.")
    if np.isscalar(cv):
        require_count("cv", cv, least=2)
        has_classes = loss.classes or (
            data.y.ndim == 1 and len(np.unique(data.y)) == 2 and not np.any(data.y % 1)
        )
        folds = model_selection.StratifiedKFold if has_classes else model_selection.KFold
        folds = folds if groups is None else model_selection.GroupKFold
        cv = folds(int(cv), shuffle=True, random_state=0)  # type: ignore[arg-type]
    return model_selection.check_cv(cv).split(data.X, data.y, groups)
