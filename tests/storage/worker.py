"""One of two processes. Given only a folder for their answers, it starts both."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ADDRESS = "127.0.0.1:7654"
HEARTBEAT_SECONDS = 15
SPLIT = 6007


def start_both(folder):
    command = [sys.executable, "-m", "tests.storage.worker", folder]
    workers = [subprocess.Popen([*command, str(index)], stdout=sys.stderr) for index in range(2)]
    print(json.dumps({"codes": [worker.wait() for worker in workers], "ended": time.time()}))


def work(folder, index):
    import jax
    import numpy as np
    from jax.experimental import multihost_utils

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
    Path(folder, f"{index}.json").write_text(json.dumps(said | {"at": time.time()}))
    multihost_utils.sync_global_devices("all is said")
    if index == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    jaxreg.minimize(problem, optimizer=OPTIMIZERS["newton"])


if __name__ == "__main__":
    start_both(sys.argv[1]) if len(sys.argv) == 2 else work(sys.argv[1], int(sys.argv[2]))
