"""Named optimizers against optax and optimistix, for the same number of steps.

    python -m experiments.optimizers

Each entrant runs in a new process with no cache on disk, on logistic regression with `l2=1`. The
peers are one compiled loop, whose data is already in JAX. So is that of jaxreg's plain function.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import time
import timeit

import numpy as np

from experiments.inputs import Input
from experiments.race.table import rounded
from experiments.race.timing import forget_settings
from experiments.report import describe_setup, markdown_table, verdict

#: Each input, with a number of steps that is too few for any entrant to converge in.
STEPS = {"breast cancer": 30, "digits": 60, "90,000×110": 30}
FORMS, PEERS = ("function", "Problem"), ("optax", "optimistix")
#: The first-order methods take this many times as many steps on the small inputs.
LONGER = 10


def data(name: str) -> tuple[np.ndarray, np.ndarray]:
    from sklearn import datasets

    if name not in ("breast cancer", "digits"):
        return Input("correlated", 90_000, 110).generate(5)
    load = datasets.load_digits if name == "digits" else datasets.load_breast_cancer
    X, y = load(return_X_y=True)
    X = X[:, X.std(axis=0) > 0]
    return (X - X.mean(axis=0)) / X.std(axis=0), y % 2.0


def measure(name: str, method: str, entrant: str) -> dict[str, float]:
    """In seconds."""
    import jax
    import jax.numpy as jnp
    import optax
    import optimistix  # noqa: F401 (imports are not timed)

    import jaxreg
    from experiments import rivals

    jax.config.update("jax_enable_x64", True)
    (X, y), minimize, problem = data(name), jaxreg.minimize, jaxreg.Problem
    start, args = np.zeros(X.shape[1] + 1), jax.block_until_ready(jax.device_put((X, y)))
    steps = STEPS[name] * (LONGER if method != "L-BFGS" and len(X) < 10**4 else 1)
    rate = 1 / X.size

    def f(params, X, y):
        z = X @ params[:-1] + params[-1]
        return jnp.sum(jnp.logaddexp(0.0, z) - y * z) + 0.5 * params[:-1] @ params[:-1]

    def loss(z, y):
        return jnp.logaddexp(0.0, z) - y * z

    def best(work) -> float:
        return min(timeit.repeat(lambda: jax.block_until_ready(work()), number=1, repeat=15))

    def first_and_repeat(work) -> dict[str, float]:
        began = time.perf_counter()
        jax.block_until_ready(work())
        return {"first": time.perf_counter() - began, "repeat": best(work)}

    if entrant in PEERS:
        if method != "L-BFGS":
            solve = rivals.optax_steps(
                f, (optax.adam if method == "Adam" else optax.sgd)(rate), steps
            )
        elif entrant == "optax":
            solve = rivals.optax_lbfgs(f, steps)
        else:
            solve = rivals.optimistix_minimiser(f, "LBFGS", steps)
        found = first_and_repeat(lambda: solve(start, args, 0.0))
        if entrant == "optimistix":  # whose budget also counts the tries that its search rejects
            found["repeat"] *= steps / int(solve(start, args, 0.0)[3])
        hessian = jax.jit(jax.hessian(f))
        return found | {
            "step": found["repeat"] / steps,
            "Hessian": best(lambda: hessian(start, *args)),
        }

    optimizer = {
        "L-BFGS": jaxreg.LBFGS(),
        "gradient descent": jaxreg.GradientDescent(rate),
        "Adam": jaxreg.Optax(optax.adam, learning_rate=rate),
    }[method]

    def task(X, y, args) -> tuple:
        return (problem(loss, X, y, l2=1),) if entrant == "Problem" else (f, start, args)

    def run(X, y, args, steps):
        return minimize(*task(X, y, args), optimizer=optimizer, max_steps=steps).params

    found = first_and_repeat(lambda: run(X, y, args, steps))
    subject, *given = task(X, y, args)
    options = dict(zip(("x0", "args"), given, strict=False))
    runs = jaxreg.compare(subject, {method: optimizer}, max_steps=steps, repeats=9, **options)
    assert runs[method].steps == steps
    # The difference of two budgets leaves out the test for convergence, as the clock does.
    traced = jax.jit(lambda args, steps: run(*args, args, steps))
    short, long = (best(lambda n=n: traced(args, n)) for n in (1, steps))
    clock = min(run.seconds for run in runs.trials[method])
    return found | {"step": clock / steps, "traced step": (long - short) / (steps - 1)}


def in_new_processes(processes: int, *job: str) -> dict[str, float]:
    line = [sys.executable, "-m", "experiments.optimizers", "--measure", *job]
    runs = [json.loads(subprocess.check_output(line)) for _ in range(processes)]
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def rows(name: str, method: str, processes: int) -> list[list[str]]:
    peers = [
        in_new_processes(processes, name, method, peer)
        for peer in PEERS[: 1 + (method == "L-BFGS")]
    ]
    least = {key: min(peer[key] for peer in peers) for key in peers[0]}
    table = []
    for form in FORMS:
        ours = in_new_processes(processes, name, method, form)
        speed_ups = [least["step"] / ours[key] for key in ("step", "traced step")]
        needed = 1.5 if form == "Problem" and "×" in name else 1
        targets = {f"step {needed}x": min(speed_ups) >= needed}
        if method == "L-BFGS":
            targets["first"] = ours["first"] <= min(peers[0]["first"] / 2, peers[1]["first"])
            targets["repeat"] = ours["repeat"] <= least["repeat"] + least["Hessian"] + 5e-4
        missed = [target for target, is_met in targets.items() if not is_met]
        table.append(
            [
                f"{method}, {name}, {form}",
                " / ".join(rounded(each["first"], 2) for each in (*peers, ours)),
                " / ".join(
                    rounded(1e3 * t) for t in (least["repeat"], least["Hessian"], ours["repeat"])
                ),
                rounded(1e6 * least["step"]),
                ", ".join(f"{rounded(ratio, 2)}x" for ratio in speed_ups),
                f"{verdict(False)}: {', '.join(missed)}" if missed else verdict(True),
            ]
        )
        print(*table[-1], sep=" | ", file=sys.stderr)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=3, help="how many to take the median of")
    parser.add_argument("--methods", nargs="+", default=["L-BFGS", "gradient descent", "Adam"])
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure)))
        return
    forget_settings()
    header = ["method, input, given as", "first call, s: optax / optimistix / jaxreg"]
    header += ["repeat, ms: peer / its Hessian / jaxreg", "peer's step, µs"]
    header += ["speed-up of a step: on the clock, under `jit`", "target"]
    jobs = itertools.product(options.methods, STEPS)
    found = [row for method, name in jobs for row in rows(name, method, options.processes)]
    print(describe_setup(*PEERS), markdown_table(header, found), sep="\n")


if __name__ == "__main__":
    main()
