"""Logistic regression, written by the user as a bare loss, against the fastest peers.

env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE python -m experiments.race [--intelex PYTHON]
"""

import argparse
import json
import resource
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from experiments import inputs, peers
from experiments.report import describe_setup, markdown_table

GROUPS = {
    "headline": inputs.HEADLINE,
    "awkward": inputs.AWKWARD,
    "small": inputs.SMALL,
    "independent": inputs.HEADLINE[:1],
}
# A peer is dropped once it takes this many times as long as the best one so far.
PATIENCE = 1.5


def logistic(z, y):
    return jnp.logaddexp(0.0, z) - y * z


def jaxreg_fit(X, y, tol):
    return jaxreg.fit(logistic, X, y, l2=1.0, tol=tol).params


def race_on(case: inputs.Input, seed: int, names: list[str], intelex: str | None) -> dict[str, str]:
    X, y = case.generate(seed)
    exact = peers.PEERS["scikit-learn newton-cholesky"](X, y, 1e-13)
    minimum = peers.objective(X, y, exact)
    timings, give_up = {}, np.inf
    for name in names:
        timings[name] = peers.race(peers.PEERS[name], X, y, minimum, give_up)
        give_up = PATIENCE * min(filter(None, timings.values())).seconds
    if intelex:
        request = json.dumps([case, seed, minimum, give_up])
        answer = json.loads(subprocess.check_output([intelex, "-m", "experiments.peers", request]))
        timings["intelex"] = answer and peers.Timing(*answer)
    fastest = min(filter(None, timings.values())).seconds

    jax.clear_caches()  # so that the first call compiles
    ours = peers.race(jaxreg_fit, X, y, minimum, np.inf)
    default = peers.best_time(jaxreg_fit, X, y, None, minimum)
    error = np.abs(jaxreg_fit(X, y, None) / exact - 1).max()
    return {
        **{name: f"{timing.seconds:.3g}" if timing else "–" for name, timing in timings.items()},
        "**jaxreg**": f"**{ours.seconds:.3g}**",
        "**speed-up over the fastest peer**": f"**{fastest / ours.seconds:.1f}x**",
        "jaxreg, default `tol`": f"{default.seconds:.3g}",
        "speed-up at default `tol`": f"{fastest / default.seconds:.1f}x",
        "worst coefficient's relative error at default `tol`": f"{error:.0e}",
        "jaxreg, first call": f"{ours.first_seconds:.2g}",
    }


def extra_memory() -> str:
    """Growth of the peak resident memory over a first fit, compilation included."""
    case = inputs.HEADLINE[0]
    jaxreg_fit(*inputs.SMALL[0].generate(0), None)  # load JAX and its compiler
    X, y = case.generate(0)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    jaxreg_fit(X, y, None)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    grown *= 1 if sys.platform == "darwin" else 1024
    return f"Extra memory on {case}: {grown / 1e6:.0f} MB, {grown / X.nbytes:.0%} of X."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", default=list(GROUPS)[:3], help=f"any of {list(GROUPS)}"
    )
    parser.add_argument("--intelex", metavar="PYTHON", help="a Python with scikit-learn-intelex")
    parser.add_argument("--peers", nargs="+", choices=peers.PEERS, default=list(peers.PEERS))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    print(describe_setup("scikit-learn", "glum", "optax"))
    print(extra_memory(), flush=True)
    for group in options.groups:
        columns = [
            race_on(case, options.seed, options.peers, options.intelex) for case in GROUPS[group]
        ]
        rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
        print("\n" + markdown_table(["seconds", *map(str, GROUPS[group])], rows), flush=True)


if __name__ == "__main__":
    main()
