"""What compiling costs, and how time and memory grow with the rows.

python -m experiments.first_call

Each figure comes from a process of its own.
"""

import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from experiments.inputs import Input, sparse_words
from experiments.report import describe_setup, markdown_table


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def seconds_to_fit(X, y, loss=None) -> float:
    fit, began = jaxreg.fit, time.perf_counter()
    fit(loss or (lambda z, y: jnp.logaddexp(0.0, z) - y * z), X, y, l2=1)
    return time.perf_counter() - began


def first_small_fit() -> float:
    return seconds_to_fit(*Input("correlated", 569, 30).generate(0))


def fifty_tables() -> int:
    events = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event)
    )
    for rows in np.linspace(100, 1000, 50, dtype=int):
        seconds_to_fit(*Input("correlated", rows, 10).generate(0))
    return sum(event.endswith("backend_compile_duration") for event in events)


def lambdas_written_again() -> float:
    data, peaks = Input("correlated", 200, 5).generate(0), []
    for _ in range(2):
        for _ in range(1000):
            seconds_to_fit(*data)
        peaks.append(peak_megabytes())
    return peaks[1] - peaks[0]


def growth(kind: str, rows: int) -> list[str]:
    first_small_fit()  # loads JAX and its compiler
    sparse = kind == "sparse logistic"
    X, y = (
        sparse_words(rows, 50_000, 25, 0) if sparse else Input("correlated", rows, 100).generate(0)
    )
    loss, before = jaxreg.losses.squared if kind == "ridge" else None, peak_megabytes()
    seconds = min(seconds_to_fit(X, y, loss) for _ in range(3))
    stored = (X.data.nbytes + X.indices.nbytes if sparse else X.nbytes) / 1e6
    return [
        kind,
        f"{rows:,}",
        f"{stored:,.0f}",
        f"{seconds:.2f}",
        f"{peak_megabytes() - before:,.0f}",
    ]


def main() -> None:
    print(describe_setup(), end="\n\n")
    first = statistics.median(in_new_process(first_small_fit) for _ in range(5))
    print(f"The first fit of 569×30 takes {first:.2f} s (median of 5).")
    print(f"50 tables of 100 to 1,000 rows compile {in_new_process(fifty_tables)} programs.")
    print(f"A second 1,000 identical lambdas add {in_new_process(lambdas_written_again):.1f} MB.\n")
    usual = {"logistic": 512_000, "ridge": 512_000, "sparse logistic": 200_000}
    rows = [
        in_new_process(growth, kind, times * n) for kind, n in usual.items() for times in (1, 10)
    ]
    print(markdown_table(["work", "rows", "X, MB", "seconds", "growth of the peak, MB"], rows))


if __name__ == "__main__":
    main()
