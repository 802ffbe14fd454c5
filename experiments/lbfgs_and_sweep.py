"""L-BFGS against optax's and optimistix's, and a sweep of step sizes against optax runs.

python -m experiments.lbfgs_and_sweep
"""

import time
import timeit

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxreg
from experiments import rivals
from experiments.inputs import Input
from experiments.report import describe_setup, markdown_table

TARGET_GAP = 1e-8
MAX_STEPS = 2000
LARGE = Input("independent", 100_000, 100)
SWEPT_STEPS, SWEPT_RATES = 1000, np.geomspace(1e-5, 1e-1, 64)


def as_function(problem: jaxreg.Problem):
    """The problem as a plain JAX function with its data, as the peers take it."""

    def objective(params, X, y):
        z = X @ params[:-1] + params[-1]
        return problem.loss(z, y).sum() + 0.5 * problem.l2 * params[:-1] @ params[:-1]

    return objective, (jnp.asarray(problem.data.X), jnp.asarray(problem.data.y, float))


def seconds(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def first_and_warm(solve, problem: jaxreg.Problem, minimum: float) -> tuple[float, float]:
    """The first call's time, and the best time at the loosest tolerance that closes the gap."""
    first = seconds(lambda: solve(0.5))
    for tol in 10 ** np.arange(-0.5, -12, -0.25):
        if problem.value(solve(float(tol))) / minimum - 1 < TARGET_GAP:
            return first, min(timeit.repeat(lambda t=float(tol): solve(t), number=1, repeat=20))
    return first, np.inf


def race_lbfgs(name: str, problem: jaxreg.Problem) -> list[str]:
    start, minimum = np.zeros(problem.size), jaxreg.minimize(problem, tol=1e-12).value
    f, data = as_function(problem)
    by_optax = rivals.optax_lbfgs(f, MAX_STEPS)
    by_optimistix = rivals.optimistix_minimiser(f, "LBFGS", MAX_STEPS)

    def ours(tol):
        return jaxreg.minimize(problem, optimizer=jaxreg.LBFGS(), tol=tol).params

    under_jit = jax.jit(ours)
    solvers = [
        ours,
        lambda tol: np.asarray(under_jit(tol)),
        lambda tol: np.asarray(by_optax(start, data, tol)[0]),
        lambda tol: np.asarray(by_optimistix(start, data, tol)[0]),
    ]
    jax.clear_caches()
    first, warm = np.array([first_and_warm(solve, problem, minimum) for solve in solvers]).T
    cells = [f"{1e3 * w:.3g} ({f:.1f})" for w, f in zip(warm, first, strict=True)]
    return [
        f"{name} {'×'.join(map(str, problem.data.X.shape))}",
        *cells,
        f"{warm[2:].min() / warm[0]:.2f}x",
    ]


def race_sweep(problem: jaxreg.Problem) -> str:
    f, data = as_function(problem)

    def optax_run(rate):
        solver = optax.sgd(rate)

        @jax.jit
        def run(params, data):
            def step(carry, _):
                value, grad = jax.value_and_grad(f)(carry[0], *data)
                move, state = solver.update(grad, carry[1])
                return (carry[0] + move, state), value

            return jax.lax.scan(step, (params, solver.init(params)), length=SWEPT_STEPS)[1]

        return np.asarray(run(np.zeros(problem.size), data))

    def sweep():
        jaxreg.sweep(problem, jaxreg.GradientDescent, SWEPT_RATES, max_steps=SWEPT_STEPS)

    jax.clear_caches()
    cold, warm = seconds(sweep), seconds(sweep)
    peer = seconds(lambda: [optax_run(float(rate)) for rate in SWEPT_RATES])
    return (
        f"{len(SWEPT_RATES)} step sizes, {SWEPT_STEPS:,} steps each: optax {peer:.1f} s; jaxreg "
        f"{cold:.1f} s with compiling ({peer / cold:.1f}x), {warm:.2f} s warm ({peer / warm:.0f}x)."
    )


def main() -> None:
    jax.config.update("jax_enable_x64", True)  # for the peers
    cases = jaxreg.suite.regressions()
    problems = {case.name: case.f for case in cases}
    problems["generated"] = jaxreg.Problem(jaxreg.losses.logistic, *LARGE.generate(0), l2=1)
    header = [
        "warm ms (first call, s)",
        "jaxreg",
        "jaxreg under `jit`",
        "optax",
        "optimistix",
        "speed-up",
    ]
    print(describe_setup("optax", "optimistix"))
    print(markdown_table(header, [race_lbfgs(*item) for item in problems.items()]), flush=True)
    print(race_sweep(cases[0].f))


if __name__ == "__main__":
    main()
