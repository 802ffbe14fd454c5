"""Features and a target for the command, from a table or from scikit-learn's bundled data."""

from typing import NamedTuple

import numpy as np

from jaxreg.cli.tables import Table


class Dataset(NamedTuple):
    source: str
    X: np.ndarray
    y: np.ndarray
    #: The features' names, then the target's.
    names: list[str]
    #: The labels that y = 0 and y = 1 stand for, if there are just two.
    classes: list[str] | None
    #: Constant columns, left out because the intercept does their work.
    constant: list[str]


def breast_cancer() -> Dataset:
    from sklearn.datasets import load_breast_cancer  # slow to import

    data = load_breast_cancer()
    names, classes = [*map(str, data.feature_names), "diagnosis"], list(map(str, data.target_names))
    return Dataset("scikit-learn's breast-cancer data", data.data, data.target, names, classes, [])


def from_table(table: Table) -> Dataset:
    """The last column is the target."""
    *names, target = table.names
    X = np.column_stack([table.numbers(column) for column in range(len(names))])
    y, classes = _target(table, len(names))
    varies = np.ptp(X, axis=0) > 0
    if not varies.any():
        raise ValueError(f"{table.path}: every feature is constant, so there is nothing to fit.")
    kept, constant = ([n for n, v in zip(names, varies, strict=True) if v == k] for k in (1, 0))
    return Dataset(str(table.path), X[:, varies], y, [*kept, target], classes, constant)


def _target(table: Table, column: int) -> tuple[np.ndarray, list[str] | None]:
    numeric = table.is_numeric(column)
    values = table.numbers(column) if numeric else np.char.lower(table.texts(column))
    levels, codes = np.unique(values, return_inverse=True)
    labels = [f"{level:g}" if numeric else str(level) for level in levels[:5]]
    subject = f"{table.path}: the last column"
    if len(levels) == 1:
        raise ValueError(
            f"{subject} holds only one value, {labels[0]}, so there is nothing to fit."
        )
    if len(levels) == 2:
        return codes, labels
    if not numeric:
        raise ValueError(
            f"{subject} must hold numbers or two labels, but has {len(levels)} labels: {labels}."
        )
    return values, None
