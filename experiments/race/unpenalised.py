"""The statistician's models. Answers are the coefficients, the intercept, then any extras."""

from functools import partial

import numpy as np
import scipy

from experiments.inputs import Input, labels
from experiments.race.likelihoods import (
    LARGE,
    SMALL,
    TIGHT,
    logistic_losses,
    our_estimator,
    our_fit,
    params_of,
    scikit_learn,
)
from experiments.race.timing import MAX_ITERATIONS, Contest, Entrant, Row

_TOLERANCE_NAMES = {"newton": "tol", "bfgs": "gtol"}


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([X, np.ones(len(X))])


def statsmodels(name: str, build, read, methods=("newton", "bfgs")) -> dict[str, Entrant]:
    """`build` makes the model from what `name` imports, and `read` the answer from its results."""

    def run(method, model, tol):
        options = {_TOLERANCE_NAMES[method]: tol, "maxiter": MAX_ITERATIONS, "disp": 0}
        return read(build(model).fit(method=method, **options))

    return {f"statsmodels {m}": Entrant(f"statsmodels.{name}", partial(run, m)) for m in methods}


def contest(estimator: str, loss, X, y, peers: dict, row_losses) -> Contest:
    """`row_losses` takes z and the extra parameters."""

    def objective(params):
        coef, intercept, extra = np.split(params, [X.shape[1], X.shape[1] + 1])
        return row_losses(X @ coef + intercept, extra).sum()

    ours = {"fit": our_fit(loss, X, y), "estimator": our_estimator(estimator, X, y, loss, l2=0)}
    return Contest(ours, peers, objective, partial(next(iter(peers.values())), TIGHT))


def probit(X, y) -> Contest:
    def row_losses(z, _):
        return -scipy.special.log_ndtr((2 * y - 1) * z)

    peers = statsmodels("api:Probit", lambda model: model(y, with_ones(X)), lambda fit: fit.params)
    return contest("Classifier", lambda losses: losses.probit, X, y, peers, row_losses)


def negative_binomial(X, y) -> Contest:
    def row_losses(z, log_alpha):
        return -scipy.stats.nbinom.logpmf(y, np.exp(-log_alpha), 1 / (1 + np.exp(z + log_alpha)))

    peers = statsmodels(
        "api:NegativeBinomial",
        lambda model: model(y, with_ones(X)),
        lambda fit: np.append(fit.params[:-1], np.log(fit.params[-1])),
        ["bfgs", "newton"],
    )
    return contest("Regressor", lambda losses: losses.negative_binomial, X, y, peers, row_losses)


def ordinal(X, y) -> Contest:
    def row_losses(z, log_gaps):
        edges = np.r_[-np.inf, 0, np.cumsum(np.exp(log_gaps)), np.inf]
        return -np.log(scipy.special.expit(edges[y + 1] - z) - scipy.special.expit(edges[y] - z))

    peers = statsmodels(
        "miscmodels.ordinal_model:OrderedModel",
        lambda model: model(y, X, distr="logit"),
        # Its first threshold is minus the intercept.
        lambda fit: np.where(np.arange(len(fit.params)) == X.shape[1], -fit.params, fit.params),
        ["bfgs", "newton"],
    )
    return contest("Classifier", lambda losses: losses.ordinal, X, y, peers, row_losses)


def huber(X, y, delta: float) -> Contest:
    def reweighted(api, tol):
        model = api.RLM(y, with_ones(X), api.robust.norms.HuberT(delta))
        return model.fit(
            MAX_ITERATIONS, tol, conv="coefs", update_scale=False, start_scale=1
        ).params

    def row_losses(z, _):
        return scipy.special.huber(delta, z - y)

    peers = {
        "statsmodels": Entrant("statsmodels.api", reweighted),
        "scikit-learn": scikit_learn("HuberRegressor", X, y, alpha=0),
    }
    return contest("Regressor", lambda losses: losses.huber(delta), X, y, peers, row_losses)


def quantile(X, y) -> Contest:
    def reweighted(model, tol):
        return model(y, with_ones(X)).fit(0.9, p_tol=tol, max_iter=10 * MAX_ITERATIONS).params

    def row_losses(z, _):
        return np.maximum(0.9 * (y - z), 0.1 * (z - y))

    peers = {"statsmodels": Entrant("statsmodels.api:QuantReg", reweighted)}
    return contest("Regressor", lambda losses: losses.quantile(0.9), X, y, peers, row_losses)


def marginal_effects(X, y) -> Contest:
    """Logistic regression, and each column's average effect with its standard error."""

    def ours(fit, losses, _):
        found = fit(losses.logistic, X, y)
        return found.params, found.marginal_effects().std_error

    peers = statsmodels(
        "api:Logit",
        lambda model: model(y, with_ones(X)),
        lambda fit: (fit.params, fit.get_margeff().margeff_se),
    )
    return Contest(
        {"fit": Entrant("jaxreg:fit jaxreg:losses", ours)},
        peers,
        lambda answer: logistic_losses(with_ones(X) @ answer[0], y).sum(),
        partial(peers["statsmodels newton"], TIGHT),
    )


def student_t(X, y) -> Contest:
    """With standard errors. The last parameter is the log of the scale."""

    def mean_loss(p, X, y, library=np):
        residuals = (y - X @ p[:-2] - p[-2]) / library.exp(p[-1])
        return p[-1] + 2.5 * library.mean(library.log1p(residuals**2 / 4))

    def ours(fit, losses, _):
        found = fit(losses.student_t(4), X, y)
        return found.params, found.covariance()

    def prepare(_, jax, rivals):
        jax.config.update("jax_enable_x64", True)
        f = partial(mean_loss, library=jax.numpy)
        solve = rivals.optimistix_minimiser(f, "BFGS", MAX_ITERATIONS)
        return jax.device_put, solve, jax.jit(jax.hessian(f))

    def optimistix(prepared, tol):
        put, solve, hessian = prepared
        params = solve(np.zeros(X.shape[1] + 2), data := put((X, y)), tol)[0]
        return np.asarray(params), np.linalg.inv(hessian(params, *data))

    peer = Entrant("optimistix jax experiments.rivals", optimistix, prepare)
    peers = {"optimistix BFGS": peer} | statsmodels(
        "miscmodels.tmodel:TLinearModel",
        lambda model: model(y, with_ones(X), fix_df=4),
        lambda fit: (np.append(fit.params[:-1], np.log(abs(fit.params[-1]))), fit.bse),
        ["bfgs"],
    )
    return Contest(
        {"fit": Entrant("jaxreg:fit jaxreg:losses", ours)},
        peers,
        lambda answer: mean_loss(answer[0], X, y),
        partial(peer, 1e-13),
    )


def summary(frame) -> Contest:
    """Logistic regression on a frame with categories, and its table of tests as text."""
    features = list(frame.columns.drop("y"))

    def ours(fit, losses, _):
        found = fit(losses.logistic, frame, "y")
        return found.params, str(found.summary())

    def glum(estimator, tol):
        model = estimator(family="binomial", alpha=0, drop_first=True, gradient_tol=tol)
        model.fit(X := frame[features], frame.y)
        return params_of(model), str(model.coef_table(X, frame.y, robust=False))

    def objective(answer):
        z = with_ones(encoded(frame[features])) @ answer[0]
        return logistic_losses(z, frame.y.to_numpy()).sum()

    peers = {"glum": Entrant("glum:GeneralizedLinearRegressor", glum)} | statsmodels(
        "formula.api:logit",
        lambda model: model(f"y ~ {' + '.join(features)}", frame),
        lambda fit: (np.roll(fit.params, -1), str(fit.summary())),
        ["newton"],
    )
    entrant = Entrant("jaxreg:fit jaxreg:losses", ours)
    return Contest({"fit": entrant}, peers, objective, partial(peers["glum"], TIGHT))


def encoded(frame) -> np.ndarray:
    """The categories, which come first in the frame, as indicators; then the numbers."""
    import pandas as pd

    indicators = pd.get_dummies(frame.select_dtypes("category"), drop_first=True, dtype=float)
    return np.column_stack([indicators, frame.select_dtypes("number")])


def with_categories(case: Input, seed: int) -> tuple:
    import pandas as pd

    X, z, rng = case._replace(kind="correlated", columns=case.columns - 3).predictor(seed)
    columns = {}
    for levels in (40, 12, 4):
        codes = rng.integers(levels, size=case.rows)
        columns[f"c{levels}"] = pd.Categorical.from_codes(codes, [f"v{k}" for k in range(levels)])
        z += rng.normal(0, 0.5, levels)[codes]
    columns |= {f"x{j}": column for j, column in enumerate(X.T)}
    return (pd.DataFrame(columns).assign(y=labels(z, rng)),)


def drawn(draw, case: Input, seed: int) -> tuple:
    X, z, rng = case.predictor(seed)
    return X, draw(z, rng)


def heavy_tailed(z, rng):
    return z + rng.standard_t(4, len(z))


def overdispersed(z, rng):
    return rng.poisson(rng.gamma(2, np.exp(z / 4 + 1) / 2)).astype(float)


def graded(z, rng):
    return np.digitize(z + rng.logistic(size=len(z)), [-2, -0.5, 0.5, 2])


def with_delta(case: Input, seed: int) -> tuple:
    """scikit-learn fits its own threshold. Given the same, the others have the same minimum."""
    from sklearn.linear_model import HuberRegressor

    X, y = drawn(heavy_tailed, case, seed)
    model = HuberRegressor(alpha=0, tol=TIGHT, max_iter=MAX_ITERATIONS).fit(X, y)
    return X, y, float(model.epsilon * model.scale_)


MEDIUM = Input("correlated", 50_000, 20)
ROWS = [
    Row(
        "logistic with its summary",
        Input("frame, 3 categories", 100_000, 11),
        with_categories,
        summary,
    ),
    Row("probit", MEDIUM, Input.generate, probit),
    Row("negative binomial", MEDIUM, partial(drawn, overdispersed), negative_binomial),
    Row("ordinal, 5 grades", Input("correlated", 10_000, 10), partial(drawn, graded), ordinal),
    Row("Huber", MEDIUM, with_delta, huber),
    Row(
        "quantile 0.9",
        Input("correlated", 100_000, 20),
        partial(drawn, heavy_tailed),
        quantile,
        kind="fivefold",
    ),
    Row(
        "logistic with marginal effects",
        Input("correlated", 500_000, 30),
        Input.generate,
        marginal_effects,
        kind="fivefold",
    ),
    *(
        Row("Student-t with standard errors", case, partial(drawn, heavy_tailed), student_t)
        for case in (SMALL, LARGE)
    ),
]
