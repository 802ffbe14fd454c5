"""Many fits at once, and the work that follows a fit."""

from functools import partial

import numpy as np

from experiments.inputs import BREAST_CANCER, Input
from experiments.race.likelihoods import SOLVERS, TIGHT, generated, logistic_losses, params_of
from experiments.race.timing import MAX_ITERATIONS, Contest, Entrant, Row

#: For answers that minimise nothing. An error of this size makes a gap of its square.
AGREEMENT = 1e-4


def logistic_cv(X, y) -> Contest:
    """Every one of the 100 fits must close the gap."""
    Cs, fold_of = np.geomspace(1e-4, 1e4, 20), np.arange(len(y)) % 5
    folds = [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(5)]

    def paths(estimator, **options):
        model = estimator(Cs=Cs, cv=folds, scoring="accuracy", **options)
        return np.reshape(model.fit(X, y).coefs_paths_, (5, 20, -1))

    def scikit_learn(solver, estimator, tol):
        return paths(estimator, solver=solver, tol=tol, max_iter=MAX_ITERATIONS)

    def on_fold(fold, params):
        coef, (rows, _) = params[:, :-1], fold
        losses = logistic_losses(coef @ X[rows].T + params[:, -1:], y[rows])
        return losses.sum(axis=1) + np.sum(coef**2, axis=1) / Cs / 2

    name = "sklearn.linear_model:LogisticRegressionCV"
    peers = {f"scikit-learn {s}": Entrant(name, partial(scikit_learn, s)) for s in SOLVERS[:2]}
    return Contest(
        {"estimator": Entrant("jaxreg.estimators:LogisticRegressionCV", lambda m, _: paths(m))},
        peers,
        lambda answer: np.array([*map(on_fold, folds, answer)]),
        partial(peers["scikit-learn newton-cholesky"], TIGHT),
    )


def bootstrap(X, y, draws: int = 1000) -> Contest:
    """Both draw the same rows. The answer is the covariance, whose standard errors must agree."""

    def ours(fit, losses, _):
        return fit(losses.logistic, X, y, l2=1).covariance("bootstrap", draws=draws, seed=0)

    def loop(estimator, tol):
        counts = np.random.default_rng(0).multinomial(len(y), np.full(len(y), 1 / len(y)), draws)
        model = estimator(solver="newton-cholesky", tol=tol, max_iter=MAX_ITERATIONS)
        return np.cov(
            [params_of(model.fit(X[c > 0], y[c > 0], c[c > 0])) for c in counts], rowvar=0
        )

    peer = Entrant("sklearn.linear_model:LogisticRegression", loop)
    return Contest(
        {"covariance": Entrant("jaxreg:fit jaxreg:losses", ours)},
        {"scikit-learn newton-cholesky": peer},
        lambda covariance: np.sqrt(np.diag(covariance)),
        partial(peer, TIGHT),
        target_gap=AGREEMENT,
    )


def decay(p, x, library=np):
    return p[0] * library.exp(-p[1] * x) + p[2]


def curves(case: Input, seed: int) -> tuple:
    rng, x = np.random.default_rng(seed), np.linspace(0, 4, case.columns)
    truth = rng.uniform([1, 0.5, -1], [4, 2, 1], (case.rows, 3))
    return decay(truth.T[..., None], x) + 0.05 * rng.standard_normal(case[1:]), x


def curve_fits(Y, x) -> Contest:
    start = np.array([1.0, 1.0, 0.0])

    def ours(fit_each, losses, jnp, _):
        return fit_each(losses.squared, x, Y, model=partial(decay, library=jnp), init=start).params

    def loop(leastsq, tol):
        fits = (leastsq(lambda p, y: decay(p, x) - y, start, (y,), ftol=tol, xtol=tol) for y in Y)
        return np.array([params for params, _ in fits])

    peer = Entrant("scipy.optimize:leastsq", loop)
    return Contest(
        {"fit_each": Entrant("jaxreg:fit_each jaxreg:losses jax.numpy", ours)},
        {"SciPy": peer},
        lambda p: np.sum((decay(p.T[..., None], x) - Y) ** 2, axis=1),
        partial(peer, 1e-14),
    )


def new_rows(case: Input, seed: int) -> tuple:
    """The rows to predict, and then the training data."""
    X, y = case._replace(rows=case.rows + 1000).generate(seed)
    return X[1000:], X[:1000], y[:1000]


def predicting(new, X, y) -> Contest:
    """The model is fitted beforehand, which counts among the imports."""

    def estimator(module: str, **options) -> Entrant:
        return Entrant(
            f"{module}:LogisticRegression",
            lambda model, _: model.predict_proba(new)[:, 1],
            lambda estimator: estimator(**options).fit(X, y),
            iterative=False,
        )

    ours = Entrant(
        "jaxreg:fit jaxreg:losses",
        lambda model, _: model.predict(new),
        lambda fit, losses: fit(losses.logistic, X, y, l2=1),
    )
    peer = estimator("sklearn.linear_model", solver="newton-cholesky", tol=TIGHT)
    return Contest(
        {"fit": ours, "estimator": estimator("jaxreg.estimators")},
        {"scikit-learn": peer},
        lambda chances: chances[::1000],
        partial(peer, None),
        target_gap=AGREEMENT,
    )


ROWS = [
    *(
        Row("logistic, 20 values × 5 folds", Input("correlated", *shape), generated, logistic_cv)
        for shape in ((700, 20), (60_000, 50))
    ),
    Row("1,000 bootstrap refits", BREAST_CANCER, generated, bootstrap),
    Row("curve fits of 3 parameters", Input("curves by points", 1000, 30), curves, curve_fits),
    *(Row("predicting", Input("independent", n, 30), new_rows, predicting) for n in (1, 10**6)),
]
