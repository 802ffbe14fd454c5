"""Regressions on the data that comes with scikit-learn."""

import numpy as np

from jaxreg import losses
from jaxreg.objectives.problem import Problem
from jaxreg.suite.case import Case


def regressions() -> list[Case]:
    """Regressions on scikit-learn's bundled data. Each has standardised columns and `l2=1`.

    Returns:
        Four logistic regressions and one ridge regression.

    Example:
        >>> [case.name for case in jaxreg.suite.regressions()]
        ['breast-cancer', 'digits-parity', 'wine', 'iris', 'diabetes']
    """
    from sklearn import datasets  # slow to import

    tasks = {
        "breast-cancer": (datasets.load_breast_cancer, losses.logistic, lambda y: y),
        "digits-parity": (datasets.load_digits, losses.logistic, lambda y: y % 2),
        "wine": (datasets.load_wine, losses.logistic, lambda y: y == 1),
        "iris": (datasets.load_iris, losses.logistic, lambda y: y == 2),
        "diabetes": (datasets.load_diabetes, losses.squared, lambda y: y),
    }
    cases = []
    for name, (load, loss, target) in tasks.items():
        X, y = load(return_X_y=True)
        X = X[:, np.ptp(X, axis=0) > 0]
        cases.append(
            Case(name, Problem(loss, (X - X.mean(axis=0)) / X.std(axis=0), target(y), l2=1))
        )
    return cases
