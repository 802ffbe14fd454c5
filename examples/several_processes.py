"""One fit, on rows that are spread over several processes.

On one machine:  python examples/several_processes.py --local 2
Under Slurm:     srun python examples/several_processes.py
"""

import argparse
import socket
import subprocess
import sys

import jax
import numpy as np

import jaxreg


def load_part(process: int) -> tuple[np.ndarray, np.ndarray]:
    """Put your own reading here. The parts may be of any lengths."""
    generator = np.random.default_rng(process)
    X = generator.standard_normal((3000 + 1234 * process, 3))
    return X, generator.random(len(X)) < 1 / (1 + np.exp(-X @ [1.0, -2.0, 0.5]))


def work() -> None:
    X, y = load_part(jax.process_index())
    fit = jaxreg.fit(jaxreg.losses.logistic, jaxreg.shard(X), y)
    summary = fit.summary()  # every process must take part, even if only one prints
    if jax.process_index() == 0:
        print(summary)


def start_local(count: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, __file__, "--local", str(count), "--address", address]
    workers = [subprocess.Popen([*command, "--process", str(index)]) for index in range(count)]
    sys.exit(any([worker.wait() for worker in workers]))  # noqa: C419 (wait for all)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", type=int, help="how many processes to start on this machine")
    parser.add_argument("--address", help=argparse.SUPPRESS)
    parser.add_argument("--process", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.local and not options.address:
        start_local(options.local)
    if options.local:
        jax.config.update("jax_platforms", "cpu")
        jax.distributed.initialize(
            options.address,
            options.local,
            options.process,
            cluster_detection_method="deactivate",
            coordinator_bind_address=options.address,
            heartbeat_timeout_seconds=30,
        )
    else:
        jax.distributed.initialize(heartbeat_timeout_seconds=30)
    work()


if __name__ == "__main__":
    main()
