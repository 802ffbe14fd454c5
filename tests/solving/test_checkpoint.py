import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxreg
from jaxreg.solving import loop
from tests.storage.common import table

logistic = jaxreg.losses.logistic
# The process kills itself once two steps of the default method are in the file.
KILLED = """
import os, signal, sys
import jaxreg
from jaxreg.solving import checkpoint, driver
from tests.storage.common import table

driver._BURST_MULTIPLICATIONS, driver._BURST_SECONDS, checkpoint._WRITING_SHARE = 0, 0, 1e9
advance = driver.Run._advance

def advance_or_die(run):
    if run._checkpoint and run.steps == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    advance(run)

driver.Run._advance = advance_or_die
jaxreg.fit(jaxreg.losses.logistic, *table(), checkpoint=sys.argv[1])
"""


@pytest.fixture
def steps_taken(monkeypatch):
    taken, advance = [], loop.advance

    def counting(objective, optimizer, before, *others):
        after = advance(objective, optimizer, before, *others)
        taken.append(int(after[0].steps - before.steps))
        return after

    monkeypatch.setattr(loop, "advance", counting)
    return taken


def test_a_killed_fit_resumes_and_ends_at_the_same_answer(tmp_path, steps_taken):
    path = tmp_path / "fit.npz"
    killed = subprocess.run([sys.executable, "-c", KILLED, path], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    whole, all_steps = jaxreg.fit(logistic, *table()), sum(steps_taken)
    steps_taken.clear()
    resumed = jaxreg.fit(logistic, *table(), checkpoint=path)
    assert resumed.converged
    assert (resumed.steps, sum(steps_taken)) == (whole.steps, all_steps - 2)
    np.testing.assert_allclose(resumed.params, whole.params, rtol=1e-12)


def valley(x, steepness):
    return steepness * (x[1] - x[0] ** 2) ** 2 + jnp.log1p((1 - x[0]) ** 2)


def test_memory_and_history_go_on_under_a_larger_budget(tmp_path, steps_taken):
    options = {"x0": [-1.2, 1.0], "args": (100.0,), "optimizer": jaxreg.LBFGS(), "history": True}
    whole = jaxreg.minimize(valley, **options)
    steps_taken.clear()
    for budget in 3, 11, None, None:
        resumed = jaxreg.minimize(valley, max_steps=budget, checkpoint=tmp_path / "c", **options)
    assert resumed.converged
    assert sum(steps_taken) == whole.steps
    assert_array_equal(resumed.history.params, whole.history.params)


def test_a_checkpoint_of_version_1_resumes(tmp_path, steps_taken):
    path = shutil.copy(Path(__file__).with_name("version_1.checkpoint"), tmp_path)
    options = {"optimizer": jaxreg.LBFGS(), "history": True, "checkpoint": path}
    result = jaxreg.minimize(valley, [-1.2, 1.0], (100.0,), **options)
    assert sum(steps_taken) == result.steps - 3
    np.testing.assert_allclose(result.params, 1, rtol=1e-6)


def squared_up_to_two(z, y):
    return 0.5 * (z - y) ** 2 + jnp.maximum(z - 2, 0) ** 3


@pytest.mark.parametrize("change", ["X", "y", "l2", "x0", "optimizer", "loss"])
def test_a_different_problem_is_refused(cancer, tmp_path, change):
    X, y = cancer[0], 9.0 * cancer[1]
    call = {"loss": jaxreg.losses.squared, "X": X, "y": y, "optimizer": jaxreg.Newton()}
    jaxreg.fit(**call, checkpoint=tmp_path / "c")
    before, last_row = (tmp_path / "c").read_bytes(), np.arange(len(y)) == len(y) - 1
    changes = {"X": X + 1e-3 * last_row[:, None], "y": y + 1e-3 * last_row, "l2": 1e-9}
    changes |= {"x0": np.ones(31), "optimizer": jaxreg.Newton(0.5), "loss": squared_up_to_two}
    with pytest.raises(ValueError, match="checkpoint of a different problem"):
        jaxreg.fit(**call | {change: changes[change]}, checkpoint=tmp_path / "c")
    assert (tmp_path / "c").read_bytes() == before


def test_other_files_are_refused_and_left_whole(cancer, tmp_path):
    path, problem = tmp_path / "c.npz", jaxreg.Problem(jaxreg.losses.squared, *cancer)
    jaxreg.minimize(problem, checkpoint=path)
    for content in path.read_bytes()[:-30], b"a,b\n1,2\n":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is damaged, or is no checkpoint"):
            jaxreg.minimize(problem, checkpoint=path)
        assert path.read_bytes() == content
    np.savez(path, jaxreg_checkpoint=2)
    with pytest.raises(ValueError, match="from a newer jaxreg"):
        jaxreg.minimize(problem, checkpoint=path)
