"""A sweep of step sizes, against optax runs that each compile.

python -m experiments.sweep
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxreg
from experiments.report import describe_setup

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
    print(describe_setup("optax"), race_sweep(jaxreg.suite.regressions()[0].f), sep="\n")


if __name__ == "__main__":
    main()
