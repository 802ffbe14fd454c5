"""scikit-learn estimators. Those named as in scikit-learn keep its parameters and their scaling."""

from jaxreg.estimators.classifiers import Classifier, LogisticRegression, LogisticRegressionCV
from jaxreg.estimators.families import (
    GammaRegressor,
    PoissonRegressor,
    QuantileRegressor,
    TweedieRegressor,
)
from jaxreg.estimators.lasso_cv import ElasticNetCV, LassoCV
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
    "ElasticNetCV",
    "GammaRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "QuantileRegressor",
    "Regressor",
    "Ridge",
    "RidgeCV",
    "TweedieRegressor",
]
