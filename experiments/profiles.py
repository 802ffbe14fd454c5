"""The suite from near, far and badly scaled starts, beside SciPy, optax and optimistix.

python -m experiments.profiles [--out FOLDER]
"""

import collections
import warnings
from typing import NamedTuple

import jax
import numpy as np
import scipy.optimize

import jaxreg
from experiments import rivals
from experiments.report import describe_setup, markdown_table, output_folder
from experiments.sweep import as_function, seconds
from jaxreg.comparison.plots import profile_figure
from jaxreg.comparison.profiles import as_ratios

MAX_STEPS = 10_000
PEER_TOL = 1e-8


class Outcome(NamedTuple):
    x: np.ndarray
    claimed: bool
    evaluations: float


def entrants(f):
    """Each maps a start and arguments to an `Outcome`. A Hessian counts as 2d evaluations."""
    value_and_grad, hessian = jax.jit(jax.value_and_grad(f)), jax.jit(jax.hessian(f))
    by_optax = rivals.optax_lbfgs(f, MAX_STEPS)
    by_optimistix = rivals.optimistix_minimiser(f, "BFGS", MAX_STEPS)

    def default(x0, args):
        result = jaxreg.minimize(f, x0, args)
        return Outcome(result.params, result.converged, result.passes + result.check_passes)

    def by_scipy(method, **extra):
        def solve(x0, args):
            options = {"jac": True, "tol": PEER_TOL, "options": {"maxiter": MAX_STEPS}, **extra}
            try:
                r = scipy.optimize.minimize(value_and_grad, x0, args, method, **options)
            except ValueError:  # trust-exact raises on meeting an infinity
                return Outcome(x0, False, np.inf)
            return Outcome(r.x, r.success, r.nfev + 2 * len(x0) * r.get("nhev", 0))

        return solve

    def optax_lbfgs(x0, args):
        x, evaluations = by_optax(x0, args, PEER_TOL)
        return Outcome(
            np.array(x), np.abs(value_and_grad(x, *args)[1]).max() <= PEER_TOL, evaluations
        )

    def optimistix_bfgs(x0, args):
        x, evaluations, claimed, _ = by_optimistix(x0, args, PEER_TOL)
        return Outcome(np.array(x), claimed, evaluations)

    return {
        "jaxreg default": default,
        "SciPy BFGS": by_scipy("BFGS"),
        "SciPy L-BFGS-B": by_scipy("L-BFGS-B"),
        "SciPy trust-exact": by_scipy("trust-exact", hess=lambda *a: np.array(hessian(*a))),
        "optax L-BFGS": optax_lbfgs,
        "optimistix BFGS": optimistix_bfgs,
    }


def is_improvable(value_and_grad, x: np.ndarray) -> bool:
    """Whether SciPy, going on from x in the natural units with no tolerance, gets clearly lower."""
    value = float(value_and_grad(x)[0])
    lowest = scipy.optimize.minimize(value_and_grad, x, jac=True, method="BFGS", tol=0).fun
    return not lowest > value - max(1e-5 * abs(value), 1e-10)


def run_case(case: jaxreg.suite.Case, rng: np.random.Generator):
    """Yield (start, entrant, solved, false success, evaluations, seconds) for each run."""
    plain, data, x0 = case.f, case.args, case.x0
    if isinstance(case.f, jaxreg.Problem):
        (plain, data), x0 = as_function(case.f), np.zeros(case.f.size)
    natural = jax.jit(jax.value_and_grad(lambda x: plain(x, *data)))
    target = case.target(lambda: scipy.optimize.minimize(natural, x0, jac=True, tol=0).fun)
    same = np.ones_like(x0), np.float64(1)
    starts = {f"{k}×": (k * (x0 + (k > 1 and not x0.any())), *same) for k in (1, 10, 100)}
    starts["badly scaled"] = (
        x0,
        10 ** rng.uniform(-6, 6, len(x0)),
        10 ** np.float64(rng.uniform(-8, 8)),
    )

    solvers = entrants(lambda x, units, height, *data: height * plain(x / units, *data))
    for start, (x, units, height) in starts.items():
        for name, solve in solvers.items():
            arguments = x * units, (units, height, *data)
            outcome = solve(*arguments)
            solved = bool(natural(outcome.x / units)[0] <= target)
            false = (
                bool(outcome.claimed) and not solved and is_improvable(natural, outcome.x / units)
            )
            costs = (np.inf, np.inf)
            if solved:
                costs = float(outcome.evaluations), seconds(lambda s=solve, a=arguments: s(*a))
            yield start, name, solved, false, *costs


def main() -> None:
    folder = output_folder(__doc__)
    jax.config.update("jax_enable_x64", True)  # for the peers
    warnings.simplefilter("ignore")
    cases, rng = jaxreg.suite.standard(), np.random.default_rng(1)
    solved, false = (collections.defaultdict(collections.Counter) for _ in range(2))
    costs = {cost: collections.defaultdict(list) for cost in ("evaluations", "seconds")}
    for case in cases:
        for start, name, success, wrong, *spent in run_case(case, rng):
            solved[name][start] += success
            false[name][start] += wrong
            for by_name, amount in zip(costs.values(), spent, strict=True):
                by_name[name].append(amount)
            if name.startswith("jaxreg") and not success:
                print(
                    f"Not solved by jaxreg: {case.name}, {start}" + ", falsely" * wrong, flush=True
                )
        jax.clear_caches()

    print(describe_setup("scipy", "optax", "optimistix"))
    rows = [
        [name, *(f"{n} ({false[name][s]})" for s, n in row.items())] for name, row in solved.items()
    ]
    print(markdown_table([f"solved of {len(cases)} (false successes)", *solved[rows[0][0]]], rows))
    ratios = {cost: as_ratios(by_name) for cost, by_name in costs.items()}
    profile_figure(ratios).savefig(folder / "profiles.png")


if __name__ == "__main__":
    main()
