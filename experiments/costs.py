"""The cost model of docs/scaling-up.md, against what a gradient and a Hessian really take.

python -m experiments.costs
"""

import tempfile
import timeit
from pathlib import Path

import jax
import numpy as np

import jaxreg
from experiments.inputs import Input
from experiments.report import describe_setup, markdown_table
from experiments.streaming import plain_read
from tests.studies.exchanges import exchanged_bytes

HEADER = ["X", "gradient, ms", "model", "Hessian, ms", "model", "bytes exchanged", "model"]
CASES = Input("independent", 2_000_000, 100), Input("independent", 200_000, 1000)


def seconds(work) -> float:
    return min(timeit.repeat(lambda: jax.block_until_ready(work()), number=1, repeat=4))


def measure(case: Input, folder: Path, flops: float) -> list[list[str]]:
    (X, y), loss = case.generate(0), jaxreg.losses.logistic
    np.save(folder / "X.npy", X)
    point, slopes = np.full(case.columns + 1, 0.01), jax.jit(jax.vmap(jax.value_and_grad(loss)))
    z, targets = jax.device_put((X[:, 0], y))
    memory, file = seconds(lambda: X @ point[:-1]), seconds(lambda: plain_read(folder / "X.npy"))
    losses = seconds(lambda: slopes(z, targets))
    print(
        f"{case}: memory gives {X.nbytes / memory / 1e9:.0f} GB/s and the cached file "
        f"{X.nbytes / file / 1e9:.0f} GB/s; a row's loss takes {1e9 * losses / case.rows:.0f} ns."
    )
    rows = []
    for name, place in ("in memory", np.asarray), ("sharded", jaxreg.shard), ("streamed", None):
        problem = jaxreg.Problem(loss, place(X) if place else jaxreg.stream(folder / "X.npy"), y)
        gradient = 2 * memory + losses + (0 if place else file)
        hessian = gradient + 4 / 3 * case.rows * case.columns**2 / flops
        found = [seconds(lambda f=f: f(point)) for f in (problem.grad, problem.hessian)]
        times = (f"{1e3 * t:,.0f}" for t in (found[0], gradient, found[1], hessian))
        program = jax.jit(lambda on, p: on.at(p)).lower(problem.objective(to_compile=True), point)
        sent = exchanged_bytes(program.compile().as_text())
        rows.append([f"{case}, {name}", *times, sent, 8 * (len(point) + 3) * (name == "sharded")])
    return rows


def main() -> None:
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_enable_x64", True)
    square = jax.numpy.ones((2000, 2000))
    flops = 2 * 2000**3 / seconds(lambda: square @ square)
    print(f"{describe_setup()}; {flops / 1e9:.0f} GFLOP/s")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for case in CASES for row in measure(case, Path(folder), flops)]
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
