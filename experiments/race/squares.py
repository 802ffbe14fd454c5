"""Least squares, ridge and lasso."""

import functools
import importlib

import numpy as np

import jaxreg
from experiments.inputs import Input
from experiments.race.likelihoods import params_of
from experiments.race.timing import Contest, Row


def noisy(case: Input, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, z, generator = case.predictor(seed)
    return X, z + generator.standard_normal(len(z))


def direct(name: str, case: Input, seed: int) -> Contest:
    (X, y), l2 = noisy(case, seed), float(name == "Ridge")

    def estimator(module: str):
        return lambda _: params_of(getattr(importlib.import_module(module), name)().fit(X, y))

    def objective(params):
        # Wide least squares fits exactly, so count the size of the coefficients too.
        residuals = X @ params[:-1] + params[-1] - y
        return residuals @ residuals + (l2 or X.shape[1] > len(X)) * params[:-1] @ params[:-1]

    ours = {
        "fit": lambda _: jaxreg.fit(jaxreg.losses.squared, X, y, l2=l2).params,
        "estimator": estimator("jaxreg.estimators"),
    }
    peers = {
        "scikit-learn": estimator("sklearn.linear_model"),
        "intelex": estimator("sklearnex.linear_model"),
    }
    if case == WIDE:
        del peers["intelex"]  # it forms XᵀX, which takes minutes
    return Contest(ours, peers, objective, lambda: peers["scikit-learn"](None), lambda: X @ X[0])


def ridge_cv(case: Input, folds: int | None, seed: int) -> Contest:
    """The answer is the best score."""
    (X, y), alphas = noisy(case, seed), np.geomspace(1e4, 1e-4, 20)

    def estimator(module: str):
        return lambda _: (
            importlib.import_module(module).RidgeCV(alphas, cv=folds).fit(X, y).best_score_
        )

    peer = estimator("sklearn.linear_model")
    return Contest(
        {"estimator": estimator("jaxreg.estimators")},
        {"scikit-learn": peer},
        np.negative,
        lambda: peer(None),
        lambda: X @ X[0],
    )


def lasso_path(case: Input, ratio: float, seed: int) -> Contest:
    """100 penalties, on centred data with a tenth of the coefficients, or 20, not zero."""
    X, _, generator = case.predictor(seed)
    X, (rows, columns) = X - X.mean(axis=0), X.shape
    z = X[:, generator.choice(columns, min(columns // 10 + 2, 20), replace=False)].sum(axis=1)
    y = z + 0.5 * z.std() * generator.standard_normal(rows)
    y -= y.mean()
    alphas = (
        np.abs(y @ X).max() / rows / ratio * np.geomspace(1, 1e-2 if columns > rows else 1e-3, 100)
    )
    l1, l2 = ratio * rows * alphas, (1 - ratio) * rows * alphas

    def scikit_learn(tol):
        from sklearn.linear_model import enet_path

        return enet_path(X, y, l1_ratio=ratio, alphas=alphas, tol=tol, max_iter=10**5)[1].T

    def glum(tol):
        from glum import GeneralizedLinearRegressor

        options = {"l1_ratio": ratio, "fit_intercept": False, "gradient_tol": tol}
        return (
            GeneralizedLinearRegressor(alpha=list(alphas), alpha_search=True, **options)
            .fit(X, y)
            .coef_path_
        )

    def skglm(tol):
        from skglm import ElasticNet

        return (
            ElasticNet(l1_ratio=ratio, fit_intercept=False, tol=tol)
            .path(np.asfortranarray(X), y, alphas)[1]
            .T
        )

    def objective(coef):
        return (
            0.5 * np.sum((coef @ X.T - y) ** 2, axis=1)
            + l1 * np.abs(coef).sum(axis=1)
            + l2 / 2 * np.sum(coef**2, axis=1)
        )

    ours = {
        "path": lambda tol: (
            jaxreg.path(jaxreg.losses.squared, X, y, l1=l1, l2=l2, intercept=False, tol=tol).coef
        )
    }
    peers = {"scikit-learn": scikit_learn, "skglm": skglm} | (
        {"glum": glum} if columns < rows else {}
    )
    return Contest(ours, peers, objective, lambda: scikit_learn(1e-11), lambda: X @ X[0])


SMALL, TALL, WIDE = (
    Input("correlated", *shape) for shape in ((450, 10), (512_000, 100), (500, 20_000))
)
MEDIUM = Input("correlated", 50_000, 100)
ROWS = [
    *(
        Row(work, str(case), 2, functools.partial(direct, name, case))
        for work, name in (("least squares", "LinearRegression"), ("ridge", "Ridge"))
        for case in (SMALL, TALL, WIDE)
    ),
    *(
        Row("ridge, 20 values × 5 folds", str(case), 5, functools.partial(ridge_cv, case, 5))
        for case in (SMALL, MEDIUM)
    ),
    *(
        Row(
            "ridge, 20 values, leave-one-out", str(case), 5, functools.partial(ridge_cv, case, None)
        )
        for case in (SMALL, Input("correlated", 200_000, 100))
    ),
    *(
        Row(work, str(case), 2, functools.partial(lasso_path, case, ratio))
        for work, ratio in (("lasso path", 1.0), ("elastic-net path", 0.5))
        for case in (MEDIUM, Input("correlated", 300, 3000))
    ),
]
