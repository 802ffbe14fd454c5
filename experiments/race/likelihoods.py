"""One penalised fit of a likelihood. Answers are the coefficients, then the intercepts."""

from functools import partial

import numpy as np
import scipy

from experiments import inputs
from experiments.inputs import Input
from experiments.race.timing import MAX_ITERATIONS, Contest, Entrant, Row

TIGHT = 1e-10
SOLVERS = "newton-cholesky", "lbfgs", "newton-cg"


def params_of(model) -> np.ndarray:
    return np.append(model.coef_, model.intercept_)


def users_logistic(z, y):
    import jax.numpy as jnp

    return jnp.logaddexp(0.0, z) - y * z


def logistic_losses(z, y):
    return np.logaddexp(0, z) - y * z


def penalised(row_losses, X, y, outputs: int = 1, l2: float = 1, l1: float = 0):
    def objective(params):
        coef, intercept = params[:-outputs], params[-outputs:]
        z = X @ coef.reshape(outputs, -1).T + intercept
        penalty = l2 / 2 * coef @ coef + l1 * np.abs(coef).sum()
        return np.sum(row_losses(z[:, 0] if outputs == 1 else z, y)) + penalty

    return objective


def our_fit(loss, X, y, **options) -> Entrant:
    """`loss` picks the loss, given `jaxreg.losses`."""
    return Entrant(
        "jaxreg:fit jaxreg:losses", lambda fit, losses, _: fit(loss(losses), X, y, **options).params
    )


def our_estimator(name: str, X, y, loss=None, **options) -> Entrant:
    def run(estimator, losses, _):
        return estimator(*[loss(losses)] if loss else [], **options).fit(X, y).fit_.params

    return Entrant(f"jaxreg.estimators:{name} jaxreg:losses", run)


def scikit_learn(name: str, X, y, package: str = "sklearn", **options) -> Entrant:
    def run(estimator, tol):
        return params_of(estimator(tol=tol, max_iter=MAX_ITERATIONS, **options).fit(X, y))

    return Entrant(f"{package}.linear_model:{name}", run)


def each_solver(name: str, X, y, solvers, **options) -> dict[str, Entrant]:
    return {f"scikit-learn {s}": scikit_learn(name, X, y, solver=s, **options) for s in solvers}


def glum(family: str, X, y, penalty: float = 1, l1_ratio: float = 0) -> Entrant:
    def run(estimator, tol):
        link = "log" if family == "gamma" else "auto"
        options = {"alpha": penalty / len(y), "l1_ratio": l1_ratio, "max_iter": MAX_ITERATIONS}
        return params_of(estimator(family=family, link=link, gradient_tol=tol, **options).fit(X, y))

    return Entrant("glum:GeneralizedLinearRegressor", run)


def adelie(family: str, X, y, alphas, **options) -> Entrant:
    """Answers with a row of parameters for each penalty in `alphas`."""

    def run(adelie, tol):
        found = adelie.grpnet(
            np.asfortranarray(X),
            getattr(adelie.glm, family)(y),
            **{"lmda_path": alphas, "tol": tol, "irls_tol": tol, "max_iters": 10**7},
            **{"early_exit": False, "progress_bar": False, **options},
        )
        return np.column_stack([found.betas.toarray(), found.intercepts]).squeeze()

    return Entrant("adelie", run)


def optax_lbfgs(X, y) -> Entrant:
    def mean_loss(params, X, y):
        z = X @ params[:-1] + params[-1]
        return (users_logistic(z, y).sum() + 0.5 * params[:-1] @ params[:-1]) / len(X)

    def prepare(_, jax, rivals):
        jax.config.update("jax_enable_x64", True)
        return rivals.optax_lbfgs(mean_loss, MAX_ITERATIONS)

    def run(solve, tol):
        return np.asarray(solve(np.zeros(X.shape[1] + 1), (X, y), tol)[0])

    return Entrant("optax jax experiments.rivals", run, prepare)


def logistic(X, y, frame=None) -> Contest:
    """jaxreg's `fit` gets a bare function, as a user would write it, and the frame if any."""
    ours = {
        "fit": our_fit(lambda _: users_logistic, X if frame is None else frame, y, l2=1.0),
        "estimator": our_estimator("LogisticRegression", X, y),
    }
    is_dense = isinstance(X, np.ndarray)
    peers = each_solver("LogisticRegression", X, y, SOLVERS if is_dense else SOLVERS[:0:-1])
    exact = partial(next(iter(peers.values())), TIGHT)
    if is_dense or frame is not None:
        peers["glum"] = glum("binomial", X, y)
    if is_dense:
        optax = {"optax L-BFGS": optax_lbfgs(X, y)}
        peers = optax | peers if X.shape[1] > 500 else peers | optax
        for s in SOLVERS[1:]:
            peers[f"intelex {s}"] = scikit_learn("LogisticRegression", X, y, "sklearnex", solver=s)
    return Contest(ours, peers, penalised(logistic_losses, X, y), exact)


def l1_logistic(X, y) -> Contest:
    l1 = np.abs((y - y.mean()) @ X).max() / 100
    options = {"C": 1 / l1, "l1_ratio": 1}
    ours = {
        "fit": our_fit(lambda losses: losses.logistic, X, y, l1=l1),
        "estimator": our_estimator("LogisticRegression", X, y, **options),
    }
    peers = {
        "glum": glum("binomial", X, y, l1, 1),
        # liblinear penalises the intercept, but at this scaling by less than the gap.
        **each_solver("LogisticRegression", X, y, ["liblinear"], intercept_scaling=1e3, **options),
        **each_solver("LogisticRegression", X, y, ["saga"], **options),
        "adelie": adelie("binomial", X, y, [l1 / len(y)]),
    }
    objective = penalised(logistic_losses, X, y, l2=0, l1=l1)
    return Contest(ours, peers, objective, partial(peers["glum"], TIGHT))


def sparse_lasso(X, y) -> Contest:
    """A penalty so light that thousands of words stay."""
    l1, alpha = 1.0, 1.0 / len(y)
    ours = {
        "fit": our_fit(lambda losses: losses.squared, X, y, l1=l1),
        "estimator": our_estimator("Lasso", X, y, alpha=alpha),
    }
    peers = {"scikit-learn": scikit_learn("Lasso", X, y, alpha=alpha)}
    objective = penalised(lambda z, y: (z - y) ** 2 / 2, X, y, l2=0, l1=l1)
    return Contest(ours, peers, objective, partial(peers["scikit-learn"], TIGHT))


def log_link(family: str, X, y) -> Contest:
    def loss(losses):
        return getattr(losses, family)

    def row_losses(z, y):
        if family == "gamma":
            return z + y * np.exp(-z)
        return np.exp(z) - y * z + scipy.special.gammaln(y + 1)

    ours = {
        "fit": our_fit(loss, X, y, l2=1.0),
        "estimator": our_estimator("Regressor", X, y, loss, l2=1.0),
    }
    peers = each_solver(f"{family.title()}Regressor", X, y, SOLVERS[:2], alpha=1 / len(y))
    exact = partial(peers["scikit-learn newton-cholesky"], TIGHT)
    return Contest(ours, peers | {"glum": glum(family, X, y)}, penalised(row_losses, X, y), exact)


def multinomial(X, y, solvers=SOLVERS) -> Contest:
    def row_losses(z, y):
        return scipy.special.logsumexp(z, axis=1) - z[np.arange(len(y)), y]

    ours = {
        "fit": our_fit(lambda losses: losses.multinomial, X, y, l2=1.0),
        "estimator": our_estimator("LogisticRegression", X, y),
    }
    peers = each_solver("LogisticRegression", X, y, solvers)
    exact = partial(peers[f"scikit-learn {solvers[0]}"], TIGHT)
    return Contest(ours, peers, penalised(row_losses, X, y, y.max() + 1), exact)


def generated(case, seed: int) -> tuple:
    return case.generate(seed)


def words(case: Input, seed: int) -> tuple:
    return inputs.sparse_words(case.rows, case.columns, 25, seed)


def many_levels(case: Input, seed: int) -> tuple:
    """Four categories: encoded, then the labels, then as a frame."""
    import pandas as pd

    rng, levels = np.random.default_rng(seed), np.array([2000, 500, 50, 12])
    levels = np.maximum(levels * case.columns // levels.sum(), 2)
    codes = [rng.permutation(np.arange(case.rows) % count) for count in levels]
    frame = pd.DataFrame({f"c{j}": pd.Categorical(column) for j, column in enumerate(codes)})
    blocks = [scipy.sparse.eye_array(c.max() + 1, format="csr")[c][:, 1:] for c in codes]
    X = scipy.sparse.hstack(blocks, "csr")
    return X, inputs.labels(X @ rng.normal(0, 0.7, X.shape[1]), rng), frame


def positive(family: str, case: Input, seed: int) -> tuple:
    X, z, rng = case.predictor(seed)
    mean = np.exp(z / 4 + 1)
    y = rng.poisson(mean) if family == "poisson" else rng.gamma(3, mean / 3)
    return X, y.astype(float)


def classes(count: int, spread: float, case: Input, seed: int) -> tuple:
    (X, _, rng), count = case.predictor(seed), min(count, case.rows // 10)
    z = X @ rng.standard_normal((case.columns, count))
    y = np.argmax(spread * z / z.std() + rng.gumbel(size=z.shape), axis=1)
    y[:count] = np.arange(count)  # so that none is empty
    return X, y


SMALL, LARGE = Input("correlated", 1100, 12), Input("correlated", 300_000, 60)
ROWS = [
    *(Row("large logistic", case, generated, logistic, "large") for case in inputs.HEADLINE),
    *(Row("awkward logistic", case, generated, logistic, "awkward") for case in inputs.AWKWARD),
    Row("medium logistic", Input("correlated", 30_000, 40), generated, logistic),
    Row("small logistic", inputs.BREAST_CANCER, generated, logistic),
    Row("l1 logistic", Input("correlated", 100_000, 100), generated, l1_logistic),
    Row("sparse logistic", Input("25 words a row", 200_000, 50_000), words, logistic),
    Row("sparse logistic", Input("4 categories", 200_000, 2562), many_levels, logistic),
    Row("sparse logistic", inputs.DOCSTRINGS, generated, logistic),
    Row("sparse lasso", Input("25 words a row", 50_000, 50_000), words, sparse_lasso),
    *(
        Row(family, case, partial(positive, family), partial(log_link, family))
        for family in ("poisson", "gamma")
        for case in (SMALL, LARGE)
    ),
    *(
        Row("multinomial, 5 classes", case, partial(classes, 5, 2), multinomial)
        for case in (SMALL, Input("correlated", 150_000, 40))
    ),
    Row("multinomial", inputs.DIGITS, generated, multinomial),
    Row(
        "sparse multinomial, 10 classes",
        inputs.TOPICS,
        generated,
        partial(multinomial, solvers=SOLVERS[:0:-1]),
    ),
    Row(
        "multinomial, 1,000 classes",
        Input("independent", 20_000, 2),
        partial(classes, 1000, 1),
        partial(multinomial, solvers=SOLVERS[:0:-1]),
        "classes",
    ),
]
