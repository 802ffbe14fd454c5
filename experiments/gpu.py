"""Logistic regression on a GPU, against optax and optimistix there and scikit-learn on its host.

python -m experiments.gpu [--small]
"""

import argparse
import functools
import sys
import timeit

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import LogisticRegression

import jaxreg
from experiments import rivals
from experiments.inputs import Input
from experiments.race.likelihoods import params_of, users_logistic
from experiments.race.timing import MAX_ITERATIONS, TARGET_GAP, Clock, Contest
from experiments.report import describe_setup, markdown_table
from jaxreg.runtime.devices import describe_device

HEADER = ["ms", "jaxreg", "default `tol`", "optax", "optimistix", "scikit-learn", "speed-up"]
HEADER += ["first call, s"]
PATIENCE_SECONDS = 5


@functools.partial(jax.jit, static_argnums=(0, 1))
def generate(case: Input, targets: int, seed: int) -> tuple[jax.Array, jax.Array]:
    """As `Input.generate` does, on the device, with several sets of labels."""
    keys, lags = jax.random.split(jax.random.key(seed), 3), np.arange(case.columns)
    X = jax.random.normal(keys[0], (case.rows, case.columns))
    if case.kind == "correlated":
        X = X @ np.linalg.cholesky(0.9 ** np.abs(lags - lags[:, None])).T
    z = jax.random.normal(keys[1], (targets, case.columns)) @ X.T
    chances = jax.nn.sigmoid(2 * z / z.std(axis=1, keepdims=True))
    return X, jax.random.bernoulli(keys[2], chances).astype(float)


def mean_loss(params, X, y, l2):
    z = X @ params[:-1] + params[-1]
    return (jnp.sum(users_logistic(z, y)) + 0.5 * l2 * params[:-1] @ params[:-1]) / len(X)


@jax.jit
def by_newton(X, y, l2):
    """The reference, from the textbook's formulas."""
    A, penalty = jnp.column_stack([X, jnp.ones(len(X))]), jnp.append(jnp.full(X.shape[1], l2), 0)

    def step(_, params):
        p = jax.nn.sigmoid(A @ params)
        hessian = (A.T * (p * (1 - p))) @ A + jnp.diag(penalty)
        return params - jnp.linalg.solve(hessian, (p - y) @ A + penalty * params)

    return jax.lax.fori_loop(0, 12, step, jnp.zeros(A.shape[1]))


def contest(X, y, l2, ours, solver: str) -> Contest:
    """One fit; or one for each row of `y`, or for each of `l2`, which the peers do by `vmap`."""
    axes = None, 0 if y.ndim > 1 else None, 0 if np.ndim(l2) else None
    many, data = axes != (None,) * 3, jax.device_put((X, y, l2))

    def peer(solve):
        solve = jax.jit(jax.vmap(solve, (None, axes, None))) if many else solve
        return lambda tol: np.asarray(solve(np.zeros(X.shape[1] + 1), data, tol)[0])

    def scikit_learn(tol):
        model, rows = LogisticRegression(solver=solver, tol=tol, warm_start=y.ndim == 1), on_host()
        fits = zip(*np.broadcast_arrays(np.arange(len(rows[1])), 1 / l2 + np.zeros(1)), strict=True)
        return np.squeeze(
            [params_of(model.set_params(C=C).fit(rows[0], rows[1][i])) for i, C in fits]
        )

    @functools.cache
    def on_host():
        return np.asarray(X), np.atleast_2d(y)

    value = jax.jit(jax.vmap(mean_loss, (0, *axes)) if many else mean_loss)
    peers = {
        "optax": peer(rivals.optax_lbfgs(mean_loss, MAX_ITERATIONS)),
        "optimistix": peer(rivals.optimistix_minimiser(mean_loss, "LBFGS", 3 * MAX_ITERATIONS)),
        "scikit-learn": scikit_learn,
    }
    exact = functools.partial(jax.vmap(by_newton, axes) if many else by_newton, *data)
    return Contest({"jaxreg": ours}, peers, lambda p: np.asarray(value(p, *data)), exact, on_host)


def one_fit(case: Input, seed: int) -> Contest:
    X, (y,) = generate(case, 1, seed)
    print(gradient_rate(case, X, y), file=sys.stderr)
    solver = "lbfgs" if case.kind == "independent" else "newton-cholesky"
    return contest(
        X, y, 1.0, lambda tol: jaxreg.fit(users_logistic, X, y, l2=1, tol=tol).params, solver
    )


def sweep(case: Input, count: int, seed: int) -> Contest:
    (X, (y,)), l2 = jax.device_get(generate(case, 1, seed)), np.geomspace(1e4, 1e-3, count)
    return contest(
        X,
        y,
        l2,
        lambda tol: jaxreg.path(users_logistic, X, y, l2=l2, tol=tol).params,
        "newton-cholesky",
    )


def small_fits(case: Input, count: int, seed: int) -> Contest:
    X, Y = jax.device_get(generate(case, count, seed))
    return contest(
        X,
        Y,
        1.0,
        lambda tol: jaxreg.fit_each(users_logistic, X, Y, l2=1, tol=tol).params,
        "newton-cholesky",
    )


def gradient_rate(case: Input, X: jax.Array, y: jax.Array) -> str:
    problem, total = jaxreg.Problem(users_logistic, X, y), jax.jit(jnp.sum)
    gradient, read = (
        min(timeit.repeat(work, number=1, repeat=10))
        for work in (lambda: problem.grad(np.full(problem.size, 0.01)), lambda: float(total(X)))
    )
    return (
        f"{case}: a gradient takes {1e3 * gradient:.2f} ms, and a sum of X {1e3 * read:.2f} "
        f"ms ({X.nbytes / read / 1e9:,.0f} GB/s)."
    )


def measure(contest: Contest, with_host: bool) -> list[str]:
    clock, ours = (
        Clock(contest.objective, contest.objective(contest.exact())),
        contest.ours["jaxreg"],
    )
    raced, default = clock.race(ours), clock.best(ours, None)
    assert raced, "jaxreg did not close the gap"
    assert default.gap < TARGET_GAP
    *on_device, on_host = contest.peers.values()
    timings = [clock.race(peer, PATIENCE_SECONDS) for peer in on_device]
    if with_host:
        contest.one_pass()  # the copy to the host is not timed
    # One run at its default tolerance, since a search for the loosest would take minutes.
    timings.append(clock.once(on_host, 1e-4) if with_host else None)
    seconds = min(raced.seconds, default.seconds)
    cells = [f"{'>' * (t.gap > TARGET_GAP)}{1e3 * t.seconds:,.0f}" if t else "–" for t in timings]
    speed_up = min((t.seconds for t in timings if t), default=np.nan) / seconds
    ours = [f"{1e3 * seconds:,.1f}", f"{1e3 * default.seconds:,.1f}"]
    return [*ours, *cells, f"**{speed_up:.1f}x**", f"{raced.first_seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a hundredth of the size, for a CPU")
    parser.add_argument("--no-host", action="store_true", help="leave out scikit-learn")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)  # for the peers
    share = 100 if options.small else 1
    large = ("independent", 10**7, 100), ("correlated", 10**7, 100), ("correlated", 10**6, 1000)
    cases = [Input(kind, rows // share, columns) for kind, rows, columns in large]
    works = {str(case): functools.partial(one_fit, case) for case in cases}
    for label, work, case, count in [
        ("values of `l2`", sweep, Input("correlated", 5000, 30), 1000 // share),
        ("small fits", small_fits, Input("correlated", 200, 10), 10_000 // share),
    ]:
        works[f"{count:,} {label}, {case}"] = functools.partial(work, case, count)
    setup = describe_setup("optax", "optimistix", "scikit-learn")
    print(f"{describe_device()}; {setup}", markdown_table(HEADER, []), sep="\n\n")
    for name, work in works.items():
        cells = measure(work(options.seed), not options.no_host)
        print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
