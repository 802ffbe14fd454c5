"""One fit of a likelihood with l2 = 1. Answers are the coefficients, then the intercepts."""

import contextlib
import functools
import importlib

import numpy as np
import scipy.sparse
from scipy.special import expit, gammaln, logsumexp

import jaxreg
from experiments import inputs
from experiments.inputs import Input
from experiments.race.timing import MAX_ITERATIONS, Contest, Row


def params_of(model) -> np.ndarray:
    return np.append(model.coef_, model.intercept_)


def scikit_learn(name: str, X, y, package: str = "sklearn", **options):
    def run(tol):
        estimator = getattr(importlib.import_module(f"{package}.linear_model"), name)
        return params_of(estimator(tol=tol, max_iter=MAX_ITERATIONS, **options).fit(X, y))

    return run


def glum(family: str, X, y):
    def run(tol):
        from glum import GeneralizedLinearRegressor

        link = "log" if family == "gamma" else "auto"
        options = {"alpha": 1 / len(y), "l1_ratio": 0, "max_iter": MAX_ITERATIONS, "link": link}
        return params_of(
            GeneralizedLinearRegressor(family=family, gradient_tol=tol, **options).fit(X, y)
        )

    return run


def optax_lbfgs(X, y):
    @functools.cache
    def solver():
        import jax.numpy as jnp

        from experiments import rivals

        def mean_loss(params, X, y):
            z = X @ params[:-1] + params[-1]
            return (jnp.sum(users_logistic(z, y)) + 0.5 * params[:-1] @ params[:-1]) / len(X)

        return rivals.optax_lbfgs(mean_loss, MAX_ITERATIONS)

    def run(tol):
        import jax

        with jax.enable_x64(True):
            return np.asarray(solver()(np.zeros(X.shape[1] + 1), (X, y), tol)[0])

    return run


def users_logistic(z, y):
    import jax.numpy as jnp

    return jnp.logaddexp(0.0, z) - y * z


def penalised(row_losses, X, y, outputs: int = 1):
    def objective(params):
        coef, intercept = params[:-outputs], params[-outputs:]
        z = X @ coef.reshape(outputs, -1).T + intercept
        return np.sum(row_losses(z[:, 0] if outputs == 1 else z, y)) + 0.5 * coef @ coef

    return objective


def logistic_on(X, y, solvers: list[str], others: dict, frame=None) -> Contest:
    peers = {
        f"scikit-learn {s}": scikit_learn("LogisticRegression", X, y, solver=s) for s in solvers
    }
    ours = {
        "fit": lambda tol: (
            jaxreg.fit(users_logistic, X if frame is None else frame, y, l2=1.0, tol=tol).params
        ),
        "estimator": lambda tol: params_of(jaxreg.estimators.LogisticRegression(tol=tol).fit(X, y)),
    }
    objective = penalised(lambda z, y: np.logaddexp(0, z) - y * z, X, y)
    exact = functools.partial(peers[f"scikit-learn {solvers[0]}"], 1e-12)
    return Contest(ours, peers | others, objective, exact, lambda: X @ np.ones(X.shape[1]))


def dense_logistic(case: Input, seed: int) -> Contest:
    X, y = case.generate(seed)
    intelex = {
        f"intelex {s}": scikit_learn("LogisticRegression", X, y, "sklearnex", solver=s)
        for s in ("lbfgs", "newton-cg")
    }
    others = intelex | {"glum": glum("binomial", X, y), "optax L-BFGS": optax_lbfgs(X, y)}
    return logistic_on(X, y, ["newton-cholesky", "lbfgs", "newton-cg"], others)


def breast_cancer(_: int) -> Contest:
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    return logistic_on(
        (X - X.mean(axis=0)) / X.std(axis=0), y, ["newton-cholesky", "lbfgs", "newton-cg"], {}
    )


def sparse_logistic(seed: int) -> Contest:
    X, y = inputs.sparse_words(200_000, 50_000, 25, seed)
    return logistic_on(X, y, ["newton-cg", "lbfgs"], {})


def many_levels(seed: int) -> Contest:
    import pandas as pd

    generator, rows, levels = np.random.default_rng(seed), 200_000, (2000, 500, 50, 12)
    codes = [generator.permutation(np.arange(rows) % count) for count in levels]
    frame = pd.DataFrame({f"c{j}": pd.Categorical(column) for j, column in enumerate(codes)})
    X = scipy.sparse.hstack(
        [
            scipy.sparse.eye_array(n, format="csr")[c][:, 1:]
            for c, n in zip(codes, levels, strict=True)
        ],
        "csr",
    )
    y = (generator.random(rows) < expit(X @ generator.normal(0, 0.7, X.shape[1]))).astype(float)
    return logistic_on(X, y, ["newton-cg", "lbfgs"], {"glum": glum("binomial", X, y)}, frame)


def log_link(family: str, case: Input, seed: int) -> Contest:
    X, z, generator = case.predictor(seed)
    if family == "poisson":
        y, row_losses = (
            generator.poisson(np.exp(z / 4 + 1)).astype(float),
            lambda z, y: np.exp(z) - y * z + gammaln(y + 1),
        )
    else:
        y, row_losses = generator.gamma(3, np.exp(z / 4 + 1) / 3), lambda z, y: z + y * np.exp(-z)
    name, loss = f"{family.title()}Regressor", lambda: getattr(jaxreg.losses, family)
    peers = {
        f"scikit-learn {s}": scikit_learn(name, X, y, alpha=1 / len(y), solver=s)
        for s in ("newton-cholesky", "lbfgs")
    }
    ours = {
        "fit": lambda tol: jaxreg.fit(loss(), X, y, l2=1.0, tol=tol).params,
        "estimator": lambda tol: params_of(
            jaxreg.estimators.Regressor(loss(), l2=1.0, tol=tol).fit(X, y)
        ),
    }
    exact = functools.partial(peers["scikit-learn newton-cholesky"], 1e-12)
    return Contest(
        ours,
        peers | {"glum": glum(family, X, y)},
        penalised(row_losses, X, y),
        exact,
        lambda: X @ X[0],
    )


def multinomial(case: Input, seed: int, classes: int = 5) -> Contest:
    X, _, generator = case.predictor(seed)
    z = X @ generator.standard_normal((X.shape[1], classes))
    y = np.argmax(2 * z / z.std() + generator.gumbel(size=z.shape), axis=1)
    peers = {
        f"scikit-learn {s}": scikit_learn("LogisticRegression", X, y, solver=s)
        for s in ("newton-cholesky", "lbfgs", "newton-cg")
    }
    ours = {
        "fit": lambda tol: jaxreg.fit(jaxreg.losses.multinomial, X, y, l2=1.0, tol=tol).params,
        "estimator": lambda tol: params_of(jaxreg.estimators.LogisticRegression(tol=tol).fit(X, y)),
    }
    objective = penalised(
        lambda z, y: logsumexp(z, axis=1) - z[np.arange(len(y)), y], X, y, classes
    )
    return Contest(
        ours,
        peers,
        objective,
        functools.partial(peers["scikit-learn newton-cholesky"], 1e-12),
        lambda: X @ X[0],
    )


def student_t(case: Input, seed: int) -> Contest:
    """With standard errors, and no penalty. The last parameter is the log of the scale."""
    X, z, generator = case.predictor(seed)
    y, A = z + generator.standard_t(4, len(z)), np.column_stack([X, np.ones(len(X))])

    def mean_loss(p, A, y, library=np):
        return p[-1] + 2.5 * library.mean(
            library.log1p(((y - A @ p[:-1]) / library.exp(p[-1])) ** 2 / 4)
        )

    def ours(tol):
        fit = jaxreg.fit(jaxreg.losses.student_t(4), X, y, tol=tol)
        return fit.params, fit.covariance()

    def statsmodels(tol):
        from statsmodels.miscmodels.tmodel import TLinearModel

        with contextlib.redirect_stdout(None):
            model = TLinearModel(y, A, fix_df=4)
            found = model.fit(method="bfgs", gtol=tol, maxiter=MAX_ITERATIONS, disp=0)
        return np.append(found.params[:-1], np.log(abs(found.params[-1]))), found.bse

    @functools.cache
    def compiled():
        import jax

        from experiments import rivals

        f = functools.partial(mean_loss, library=jax.numpy)
        return rivals.optimistix_minimiser(f, "BFGS", 10 * MAX_ITERATIONS), jax.jit(jax.hessian(f))

    def optimistix(tol):
        import jax

        with jax.enable_x64(True):
            (solve, hessian), data = compiled(), jax.device_put((A, y))
            params = solve(np.zeros(A.shape[1] + 1), data, tol)[0]
            return np.asarray(params), np.linalg.inv(hessian(params, *data))

    peers = {"optimistix BFGS": optimistix} | (
        {"statsmodels": statsmodels} if len(y) < 10_000 else {}
    )
    return Contest(
        {"fit": ours},
        peers,
        lambda answer: mean_loss(answer[0], A, y),
        lambda: optimistix(1e-13),
        lambda: X @ X[0],
    )


SMALL, LARGE = Input("correlated", 1100, 12), Input("correlated", 300_000, 60)
ROWS = [
    *(
        Row("logistic", str(case), 2, functools.partial(dense_logistic, case))
        for case in inputs.HEADLINE
    ),
    Row("small logistic", "breast cancer 569×30", 2, breast_cancer),
    *(
        Row(family, str(case), 3, functools.partial(log_link, family, case))
        for family in ("poisson", "gamma")
        for case in (SMALL, LARGE)
    ),
    *(
        Row("multinomial, 5 classes", str(case), 3, functools.partial(multinomial, case))
        for case in (SMALL, Input("correlated", 150_000, 40))
    ),
    *(
        Row("Student-t with standard errors", str(case), 5, functools.partial(student_t, case))
        for case in (SMALL, LARGE)
    ),
    Row("sparse logistic", "200,000×50,000, 5 million nonzeros", 2, sparse_logistic),
    Row("sparse logistic", "200,000 rows, 2,562 levels", 2, many_levels),
]
AWKWARD = [
    Row("awkward logistic", str(case), 2, functools.partial(dense_logistic, case))
    for case in inputs.AWKWARD
]
