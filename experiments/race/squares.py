"""Least squares and ridge, and paths of lasso penalties."""

import os
from functools import partial

import numpy as np

from experiments.inputs import Input, labels
from experiments.race.likelihoods import adelie, logistic_losses, our_fit, params_of
from experiments.race.timing import Contest, Entrant, Row


def direct(name: str, X, y) -> Contest:
    l2, is_wide = float(name == "Ridge"), X.shape[1] > len(X)

    def estimator(module: str) -> Entrant:
        return Entrant(f"{module}:{name}", lambda m, _: params_of(m().fit(X, y)), iterative=False)

    def objective(params):
        # Wide least squares fits exactly, so count the size of the coefficients too.
        residuals = X @ params[:-1] + params[-1] - y
        return residuals @ residuals + (l2 or is_wide) * params[:-1] @ params[:-1]

    ours = {
        "fit": our_fit(lambda losses: losses.squared, X, y, l2=l2),
        "estimator": estimator("jaxreg.estimators"),
    }
    peers = {"scikit-learn": estimator("sklearn.linear_model")}
    if not is_wide:  # intelex would form XᵀX, which takes minutes
        peers["intelex"] = estimator("sklearnex.linear_model")
    return Contest(ours, peers, objective, partial(peers["scikit-learn"], None))


def ridge_cv(folds: int | None, X, y) -> Contest:
    """The answer is the best score."""

    def run(estimator, _):
        return estimator(np.geomspace(1e4, 1e-4, 20), cv=folds).fit(X, y).best_score_

    ours = {"estimator": Entrant("jaxreg.estimators:RidgeCV", run)}
    peer = Entrant("sklearn.linear_model:RidgeCV", run, iterative=False)
    return Contest(ours, {"scikit-learn": peer}, np.negative, partial(peer, None))


def squared_path(ratio: float, X, y, largest: float) -> Contest:
    """With no intercept. Answers have a row of coefficients for each penalty."""
    alphas = penalties(X, largest / ratio)
    l1, l2 = ratio * len(y) * alphas, (1 - ratio) * len(y) * alphas

    def ours(path, losses, _):
        return path(losses.squared, X, y, l1=l1, l2=l2, intercept=False).coef

    def scikit_learn(path, tol):
        return path(X, y, l1_ratio=ratio, alphas=alphas, tol=tol, max_iter=10**5)[1].T

    def glum(estimator, tol):
        options = {"l1_ratio": ratio, "fit_intercept": False, "gradient_tol": tol}
        return estimator(alpha=list(alphas), alpha_search=True, **options).fit(X, y).coef_path_

    def skglm(estimator, tol):
        model = estimator(l1_ratio=ratio, fit_intercept=False, tol=tol)
        return model.path(np.asfortranarray(X), y, alphas)[1].T

    def adelie_gram(solve, tol):
        gram, moments = np.asfortranarray(X.T @ X / len(y)), y @ X / len(y)
        options = {"alpha": ratio, "tol": tol, "early_exit": False, "progress_bar": False}
        return solve(gram, moments, lmda_path=alphas, max_iters=10**7, **options).betas.toarray()

    def objective(answer):
        coef = answer[:, : X.shape[1]]
        penalty = l1 * np.abs(coef).sum(axis=1) + l2 / 2 * np.sum(coef**2, axis=1)
        return 0.5 * np.sum((coef @ X.T - y) ** 2, axis=1) + penalty

    peers = {"scikit-learn": Entrant("sklearn.linear_model:enet_path", scikit_learn)}
    if len(X) > X.shape[1]:
        peers["glum"] = Entrant("glum:GeneralizedLinearRegressor", glum)
        peers["adelie"] = Entrant("adelie:gaussian_cov", adelie_gram)
    else:
        peers["adelie"] = adelie("gaussian", X, y, alphas, alpha=ratio, intercept=False)
        peers["skglm"] = Entrant("skglm:ElasticNet", skglm)
    entrant = Entrant("jaxreg:path jaxreg:losses", ours)
    return Contest({"path": entrant}, peers, objective, partial(peers["scikit-learn"], 1e-10))


def logistic_path(X, y, largest: float) -> Contest:
    alphas = penalties(X, largest)

    def ours(path, losses, _):
        return path(losses.logistic, X, y, l1=len(y) * alphas).params

    def objective(params):
        z = params[:, :-1] @ X.T + params[:, -1:]
        return logistic_losses(z, y).mean(axis=1) + alphas * np.abs(params[:, :-1]).sum(axis=1)

    entrant, peer = Entrant("jaxreg:path jaxreg:losses", ours), adelie("binomial", X, y, alphas)
    threaded = adelie("binomial", X, y, alphas, n_threads=os.cpu_count())
    peers = {"adelie": peer, "adelie, threaded": threaded}
    return Contest({"path": entrant}, peers, objective, partial(peer, 1e-16))


def penalties(X, largest: float) -> np.ndarray:
    return largest * np.geomspace(1, 1e-2 if X.shape[1] > len(X) else 1e-3, 100)


def noisy(case: Input, seed: int) -> tuple:
    X, z, rng = case.predictor(seed)
    return X, z + rng.standard_normal(len(z))


def few_effects(binary: bool, case: Input, seed: int) -> tuple:
    """Centred X, of which a tenth of the columns, or 20, matter; y; and the largest penalty."""
    X, _, rng = case.predictor(seed)
    X -= X.mean(axis=0)
    z = X[:, rng.choice(case.columns, min(case.columns // 10 + 2, 20), replace=False)].sum(axis=1)
    noise = 0.5 * z.std() * rng.standard_normal(case.rows)
    y = labels(2 * z / z.std(), rng) if binary else z + noise - noise.mean()
    return X, y, float(np.abs(y @ X).max() / case.rows)


SMALL, TALL, WIDE, MEDIUM = (
    Input("correlated", *shape)
    for shape in ((450, 10), (512_000, 100), (500, 20_000), (50_000, 100))
)
ROWS = [
    *(
        Row(work, case, noisy, partial(direct, name), "tall" if case == TALL else "other")
        for work, name in (("least squares", "LinearRegression"), ("ridge", "Ridge"))
        for case in (SMALL, TALL, WIDE)
    ),
    *(
        Row("ridge, 20 values × 5 folds", case, noisy, partial(ridge_cv, 5))
        for case in (SMALL, MEDIUM)
    ),
    *(
        Row("ridge, 20 values, leave-one-out", case, noisy, partial(ridge_cv, None))
        for case in (SMALL, Input("correlated", 200_000, 100))
    ),
    *(
        Row(work, case, partial(few_effects, contest is logistic_path), contest)
        for work, contest in (
            ("lasso path", partial(squared_path, 1.0)),
            ("elastic-net path", partial(squared_path, 0.5)),
            ("logistic lasso path", logistic_path),
        )
        for case in (MEDIUM, Input("correlated", 300, 3000))
    ),
]
