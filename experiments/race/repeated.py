"""Many fits at once, and the work that follows a fit."""

import functools
import importlib

import numpy as np

import jaxreg
from experiments.inputs import Input
from experiments.race.timing import MAX_ITERATIONS, Contest, Row


def logistic_cv(case: Input, seed: int) -> Contest:
    """Every one of the 100 fits must close the gap."""
    from sklearn.model_selection import StratifiedKFold

    (X, y), Cs = case.generate(seed), np.geomspace(1e-4, 1e4, 20)
    folds = list(StratifiedKFold(5).split(X, y))

    def estimator(module: str, **options):
        def run(tol):
            model = importlib.import_module(module).LogisticRegressionCV(
                Cs=Cs, cv=folds, scoring="accuracy", tol=tol, max_iter=MAX_ITERATIONS, **options
            )
            return np.reshape(model.fit(X, y).coefs_paths_, (5, 20, -1))

        return run

    def objective(paths):
        values = []
        for (rows, _), params in zip(folds, paths, strict=True):
            z = X[rows] @ params[:, :-1].T + params[:, -1]
            values.append(
                np.logaddexp(0, z).sum(axis=0)
                - y[rows] @ z
                + np.sum(params[:, :-1] ** 2, axis=1) / Cs / 2
            )
        return np.array(values)

    peers = {
        f"scikit-learn {s}": estimator("sklearn.linear_model", solver=s)
        for s in ("newton-cholesky", "lbfgs")
    }
    return Contest(
        {"estimator": estimator("jaxreg.estimators")},
        peers,
        objective,
        lambda: peers["scikit-learn newton-cholesky"](1e-12),
        lambda: X @ X[0],
    )


def bootstrap(seed: int, draws: int = 1000) -> Contest:
    """Both draw the same rows. The answer is the covariance, to agree within 1e-4."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.linear_model import LogisticRegression

    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def loop(solver: str):
        def run(tol):
            counts = np.random.default_rng(seed).multinomial(
                len(y), np.full(len(y), 1 / len(y)), draws
            )
            model = LogisticRegression(solver=solver, tol=tol, max_iter=MAX_ITERATIONS)
            fits = (model.fit(X[c > 0], y[c > 0], c[c > 0]) for c in counts)
            return np.cov([np.append(fit.coef_, fit.intercept_) for fit in fits], rowvar=False)

        return run

    def ours(tol):
        return jaxreg.fit(jaxreg.losses.logistic, X, y, l2=1, tol=tol).covariance(
            "bootstrap", draws=draws, seed=seed
        )

    peers = {"scikit-learn newton-cholesky": loop("newton-cholesky")}
    return agreeing(
        {"covariance": ours},
        peers,
        functools.cache(lambda: peers["scikit-learn newton-cholesky"](1e-10)),
    )


def agreeing(ours: dict, peers: dict, exact) -> Contest:
    """A contest for answers that minimise nothing: the gap is the squared relative error."""
    return Contest(
        ours,
        peers,
        lambda answer: 1 + (np.abs(answer - exact()).max() / np.abs(exact()).max()) ** 2,
        exact,
    )


def curve_fits(seed: int, curves: int = 1000) -> Contest:
    from scipy.optimize import leastsq

    generator, x, start = (
        np.random.default_rng(seed),
        np.linspace(0, 4, 30),
        np.array([1.0, 1.0, 0.0]),
    )
    truth = generator.uniform([1, 0.5, -1], [4, 2, 1], (curves, 3))

    def decay(p, x, library=np):
        return p[0] * library.exp(-p[1] * x) + p[2]

    Y = decay(truth.T[..., None], x) + 0.05 * generator.standard_normal((curves, len(x)))

    def loop(tol):
        return np.array(
            [leastsq(lambda p, y: decay(p, x) - y, start, (y,), ftol=tol, xtol=tol)[0] for y in Y]
        )

    def ours(tol):
        import jax.numpy as jnp

        model = functools.partial(decay, library=jnp)
        return jaxreg.fit_each(jaxreg.losses.squared, x, Y, model=model, init=start, tol=tol).params

    return Contest(
        {"fit_each": ours},
        {"SciPy": loop},
        lambda p: np.sum((decay(p.T[..., None], x) - Y) ** 2, axis=1),
        lambda: loop(1e-14),
    )


def predicting(rows: int, seed: int) -> Contest:
    from sklearn.linear_model import LogisticRegression

    X, y = Input("independent", max(rows, 1000), 30).generate(seed)
    fit = jaxreg.fit(jaxreg.losses.logistic, X[:1000], y[:1000], l2=1)
    estimator = jaxreg.estimators.LogisticRegression().fit(X[:1000], y[:1000])
    peer, X = (
        LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X[:1000], y[:1000]),
        X[:rows],
    )
    ours = {
        "fit": lambda _: fit.predict(X),
        "estimator": lambda _: estimator.predict_proba(X)[:, 1],
    }
    peers = {"scikit-learn": lambda _: peer.predict_proba(X)[:, 1]}
    return agreeing(ours, peers, functools.cache(lambda: peers["scikit-learn"](None)))


def hessian(case: Input, seed: int) -> Contest:
    """Both have their data in place."""
    import jax

    from experiments.race.likelihoods import users_logistic

    X, y = case.generate(seed)
    problem, params = jaxreg.Problem(users_logistic, X, y), np.full(X.shape[1] + 1, 0.01)
    autodiff = jax.jit(jax.hessian(lambda p, X, y: users_logistic(X @ p[:-1] + p[-1], y).sum()))
    with jax.enable_x64(True):
        data = jax.device_put((X, y))

    def peer(_):
        with jax.enable_x64(True):
            return np.asarray(autodiff(params, *data))

    contest = agreeing(
        {"Problem": lambda _: problem.hessian(params)},
        {"jax.hessian": peer},
        functools.cache(lambda: peer(None)),
    )
    return contest._replace(one_pass=lambda: X @ X[0])


LARGE = Input("correlated", 512_000, 100)
ROWS = [
    *(
        Row("logistic, 20 values × 5 folds", str(case), 5, functools.partial(logistic_cv, case))
        for case in (Input("correlated", 700, 20), Input("correlated", 60_000, 50))
    ),
    Row("1,000 bootstrap refits", "breast cancer 569×30", 10, bootstrap),
    Row("1,000 curve fits", "30 points, 3 parameters", 10, curve_fits),
    Row("predicting", "one row of 30", 1, functools.partial(predicting, 1)),
    Row("predicting", "1,000,000×30", 1, functools.partial(predicting, 1_000_000)),
    Row("Hessian", str(LARGE), 5, functools.partial(hessian, LARGE)),
]
