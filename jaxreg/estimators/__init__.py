"""scikit-learn estimators. Those named as in scikit-learn keep its parameters and their scaling."""

from jaxreg.estimators.classifiers import Classifier, LogisticRegression, LogisticRegressionCV
from jaxreg.estimators.regressors import (
    ElasticNet,
    Lasso,
    LinearRegression,
    Regressor,
    Ridge,
    RidgeCV,
)

__all__ = [
    "Classifier",
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Regressor",
    "Ridge",
    "RidgeCV",
]
