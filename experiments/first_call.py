"""What compiles after the first call, and how time and memory grow with the rows.

python -m experiments.first_call

Each figure comes from a process of its own. Needs Linux.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp

import jaxreg
from experiments.inputs import Input, sparse_words
from experiments.race.timing import forget_settings, megabytes
from experiments.report import describe_setup, markdown_table, verdict


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def seconds_to_fit(X, y, loss=None) -> float:
    fit, began = jaxreg.fit, time.perf_counter()
    fit(loss or (lambda z, y: jnp.logaddexp(0.0, z) - y * z), X, y, l2=1)
    return time.perf_counter() - began


def new_sizes() -> int:
    events = []
    first, *others = (Input("correlated", 100 + 20 * k, 10 + k % 7).generate(0) for k in range(50))
    seconds_to_fit(*first)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event)
    )
    for data in others:
        seconds_to_fit(*data)
    return sum(event.endswith("backend_compile_duration") for event in events)


def lambdas_written_again() -> float:
    data, peaks = Input("correlated", 200, 5).generate(0), []
    for _ in range(2):
        for _ in range(1000):
            seconds_to_fit(*data)
        peaks.append(megabytes())
    return peaks[1] - peaks[0]


def growth(kind: str, rows: int) -> list[str]:
    seconds_to_fit(*Input("correlated", 569, 30).generate(0))  # loads JAX and its compiler
    sparse = kind == "sparse logistic"
    X, y = (
        sparse_words(rows, 50_000, 25, 0) if sparse else Input("correlated", rows, 100).generate(0)
    )
    loss, before = jaxreg.losses.squared if kind == "ridge" else None, megabytes("VmRSS")
    seconds = min(seconds_to_fit(X, y, loss) for _ in range(3))
    stored = (X.data.nbytes + X.indices.nbytes if sparse else X.nbytes) / 1e6
    beyond = megabytes() - before
    target = "" if sparse else verdict(beyond < stored / 3)
    return [kind, f"{rows:,}", f"{stored:,.0f}", f"{seconds:.2f}", f"{beyond:,.0f}", target]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=float, nargs="+", default=[1, 10], help="the usual rows")
    options = parser.parse_args()
    forget_settings()
    print(describe_setup(), end="\n\n")
    print(
        f"After the first, 49 tables of other sizes compile {in_new_process(new_sizes)} programs."
    )
    print(f"A second 1,000 identical lambdas add {in_new_process(lambdas_written_again):.1f} MB.\n")
    usual = {"logistic": 512_000, "ridge": 512_000, "sparse logistic": 200_000}
    rows = [
        in_new_process(growth, kind, round(times * n))
        for kind, n in usual.items()
        for times in options.times
    ]
    header = "work", "rows", "X, MB", "seconds", "peak beyond X, MB", "under a third of X"
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
