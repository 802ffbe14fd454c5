"""One of two processes. With no arguments it starts both, and prints what they said as JSON."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

ADDRESS = "127.0.0.1:7654"
HEARTBEAT_SECONDS = 10
SPLIT = 6007


def start_both():
    command = [sys.executable, "-m", "tests.storage.worker", sys.argv[1]]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    workers = [subprocess.Popen([*command, str(index)], **pipes) for index in range(2)]
    outputs = [worker.communicate()[0] for worker in workers]
    codes = [worker.returncode for worker in workers]
    print(json.dumps({"outputs": outputs, "codes": codes, "ended": time.time()}))


def work(folder, index):
    import jax
    import numpy as np

    import jaxreg
    from tests.storage.common import OPTIMIZERS, answer, table

    options = {"coordinator_bind_address": ADDRESS, "heartbeat_timeout_seconds": HEARTBEAT_SECONDS}
    jax.distributed.initialize(ADDRESS, 2, index, cluster_detection_method="deactivate", **options)
    X, y = (np.split(array, [SPLIT])[index] for array in table())
    sharded = jaxreg.shard(X)
    said = {name: answer(sharded, y, name) for name in OPTIMIZERS}

    # The second process names a file that does not exist, as if on another machine.
    options = {"optimizer": OPTIMIZERS["newton"], "checkpoint": f"{folder}/{index}.npz"}
    jaxreg.minimize(jaxreg.Problem(jaxreg.losses.logistic, sharded, y), max_steps=2, **options)
    fit = jaxreg.fit(jaxreg.losses.logistic, sharded, y, **options)
    said["resumed"], said["predicted"] = fit.params.tolist(), fit.predict(sharded).tolist()
    try:
        jaxreg.Problem(jaxreg.losses.logistic, sharded, y[index:])
    except ValueError as error:
        said["error"] = str(error)

    problem = jaxreg.Problem(jaxreg.losses.logistic, sharded, y)
    with contextlib.redirect_stdout(sys.stderr):
        print("SAID", json.dumps(said | {"at": time.time()}), flush=True)
    if index == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    jaxreg.minimize(problem, optimizer=OPTIMIZERS["newton"])


if __name__ == "__main__":
    start_both() if len(sys.argv) == 2 else work(sys.argv[1], int(sys.argv[2]))
