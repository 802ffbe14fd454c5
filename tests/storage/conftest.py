import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from tests.storage.common import table

ROOT = Path(__file__).parents[2]
# JAX's CPU collectives listen at the host name's address, so they get a network of loopback alone.
# The processes get their own numbers too, so that none outlives the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--uts", "--pid", "--kill-child"]
RAISE_LOOPBACK = """
import fcntl, socket, struct, subprocess, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
socket.sethostname("localhost")
sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))
"""


@pytest.fixture(scope="session")
def data():
    return table()


@pytest.fixture(scope="session")
def cpus():
    return jax.devices("cpu")


@pytest.fixture
def fetched(monkeypatch):
    """The shapes of the arrays that JAX copies from a GPU, or from several devices, to NumPy."""
    shapes, kind = [], type(jax.numpy.zeros(1))
    to_numpy = kind.__array__

    def fetch(array, *arguments, **options):
        shapes.append(array.shape)
        return to_numpy(array, *arguments, **options)

    monkeypatch.setattr(kind, "__array__", fetch)
    return shapes


@pytest.fixture(scope="session")
def isolated():
    """Runs Python with no network but loopback, and returns what it printed."""
    if not shutil.which("unshare") or subprocess.call([*ISOLATED, "true"]):
        pytest.skip("this system cannot make a network namespace")
    local = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}

    def run(*arguments):
        command = [*ISOLATED, sys.executable, "-c", RAISE_LOOPBACK, *map(str, arguments)]
        env = local | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT)}
        return subprocess.check_output(command, cwd=ROOT, env=env, text=True, timeout=240)

    return run
